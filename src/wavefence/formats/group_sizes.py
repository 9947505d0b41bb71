"""How many work-items each kernel's group may have, from the metadata of a code object or a source.

Only two keys are wanted, so they are picked out in order, from MessagePack or from YAML.
"""

import re


def _by_kernel(symbols: list[str], sizes: list[int]) -> dict[str, int]:
    names = [symbol.removesuffix(".kd") for symbol in symbols]
    return dict(zip(names, sizes, strict=True)) if len(names) == len(sizes) else {}


def group_sizes_in_note(note: bytes) -> dict[str, int]:
    symbols = re.findall(rb"\xa7\.symbol(?:[\xa0-\xbf]|\xd9.|\xda..)([!-~]+?\.kd)", note, re.DOTALL)
    sizes = re.findall(rb"\.max_flat_workgroup_size(?:([\0-\x7f])|\xcc(.)|\xcd(..))", note, re.DOTALL)
    return _by_kernel(
        [symbol.decode("utf-8", "replace") for symbol in symbols],
        [int.from_bytes(b"".join(size), "big") for size in sizes],
    )


def group_sizes_in_text(text: str) -> dict[str, int]:
    sizes = re.findall(r"\.max_flat_workgroup_size: *([1-9]\d{0,3})\b", text)
    return _by_kernel(re.findall(r"""\.symbol: *['"]?([^\s'",}]+)""", text), [int(size) for size in sizes])
