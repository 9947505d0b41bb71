"""Edits to printed assembly, for figures that llc cannot be told through MIR.

Each raises LlvmError if the text is not as it expects, so that no figure stays wrong unnoticed.
"""

import re
from collections.abc import Callable

from wavefence.errors import LlvmError

Correction = Callable[[str], str]


def cannot_restore(what: str) -> LlvmError:
    return LlvmError(f"llc loses {what} when its pipeline is split, and here wavefence cannot put that back")


def add_to_each(what: str, before: str, amounts: list[int], optional: bool = False) -> Correction:
    """Add the n-th amount to the n-th number that follows the pattern `before`."""

    def correct(assembly: str) -> str:
        pattern = re.compile(rf"^({before})(0x[0-9a-f]+|\d+)$", re.MULTILINE)
        found = len(pattern.findall(assembly))
        if found != len(amounts) and (found or not optional):
            raise cannot_restore(what)
        remaining = iter(amounts)
        return pattern.sub(lambda match: match[1] + _plus(match[2], next(remaining)), assembly)

    return correct


def _plus(number: str, amount: int) -> str:
    total = int(number, 0) + amount
    return hex(total) if number.startswith("0x") and total else str(total)


def add_pal_key(what: str, stage: str, key: str, value: int) -> Correction:
    """Add a key to a hardware stage of the PAL metadata, whose keys are sorted."""

    def correct(assembly: str) -> str:
        match = re.search(
            rf"^  . \.hardware_stages:\n(?:      .*\n)*?      \.{stage}:\n((?: {{8}}.*\n)+)", assembly, re.M
        )
        if match is None:
            raise cannot_restore(what)
        entries = re.findall(r"^ {8}\..*\n(?: {9}.*\n)*", match[1], re.MULTILINE)
        lines = [entry for entry in entries if not entry.lstrip().startswith(key + ":")]
        lines.append(f"        {key}: {value:#x}\n")
        return assembly[: match.start(1)] + "".join(sorted(lines)) + assembly[match.end(1) :]

    return correct


def forget_kernel_names(symbols: list[str]) -> Correction:
    """HSA metadata names a kernel as its IR does, even where that is by no name."""

    def correct(assembly: str) -> str:
        for symbol in symbols:
            assembly = re.sub(rf"(?m)^(    \.name: +){symbol}$", r"\1!str ''", assembly)
            assembly = re.sub(rf"(?m)^(    \.symbol: +){symbol}\.kd$", r"\1.kd", assembly)
        return assembly

    return correct


def set_named_barriers(own_counts: list[int], most_in_a_callee: int) -> Correction:
    """Give each function its own count, and work out again the totals that llc folded into descriptors."""
    what = "the number of named barriers"

    def correct(assembly: str) -> str:
        pattern = re.compile(r'^(\t\.set (\S+\.num_named_barrier"?), (?:max\()?)0', re.MULTILINE)
        if len(pattern.findall(assembly)) != len(own_counts):
            raise cannot_restore(what)
        remaining = iter(own_counts)
        assembly = pattern.sub(lambda match: f"{match[1]}{next(remaining)}", assembly)
        assembly = add_to_each(what, r"\t\.set amdgpu\.max_num_named_barrier, ", [most_in_a_callee])(assembly)
        terms = dict(
            re.findall(r'^\t\.set (\S+num_named_barrier"?), (?:max\()?([^)\n]*)', assembly, re.MULTILINE)
        )

        def blocks_of_four(match: re.Match[str]) -> str:
            return f"{match[1]}{(_largest(match[3], terms) + 3) // 4}"

        # A kernel's descriptor comes just before its symbols.
        folded = r'(\.amdhsa_named_barrier_count )(0)(?=\n(?:.*\n)*?\t\.set (\S+\.num_named_barrier"?),)'
        return re.sub(folded, blocks_of_four, assembly)

    return correct


def _largest(symbol: str, terms: dict[str, str]) -> int:
    seen = {symbol}
    pending = [symbol]
    while pending:
        fresh = set(terms.get(pending.pop(), "0").split(", ")) - seen
        seen |= fresh
        pending += fresh
    return max([int(term) for term in seen if term.isdigit()], default=0)
