"""Measure the race check on real kernels: as they are, and with every barrier replaced by a nop."""

import argparse
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from inputs import llvm

import wavefence

_SUFFIXES = [".s", ".co", ".hsaco"]
_RULES = ("race-", "barrier-")
_NOP = 0xBF800000.to_bytes(4, "little")  # s_nop 0 on every GPU
_STATEMENT = r"(?m)^([ \t]*(?:[\w.$]+:[ \t]*)?)"
_BARRIER = re.compile(_STATEMENT + r"s_barrier(?:_signal|_signal_isfirst|_wait)?\b(?!:)[^;/\r\n]*")
_LDS_ACCESS = re.compile(
    _STATEMENT
    + r"(?:ds_(?!swizzle|b?permute|nop|gws)|(?:global|tensor|cluster)_\w+_lds|buffer_[^;/\n]*[ _]lds\b)"
)
_SOURCE_FUNCTION = re.compile(r"(?m)^\s*\.type\s+([\w.$]+)\s*,\s*@function")
_LABEL = re.compile(r"([\w.$]+):")
_LISTED_LABEL = re.compile(r"[0-9a-f]+ <(.+)>:")
_LISTED_SECTION = re.compile(r"Disassembly of section (.+):")
_LISTED_ENCODING = re.compile(r"// ([0-9A-F]+):((?: [0-9A-F]{8})+)")


@dataclass
class _Code:
    """A file's functions, and its content without barriers."""

    functions: dict[str, str]  # the text of each
    nopped: bytes


@dataclass
class _Tally:
    with_lds: int = 0
    with_barrier: int = 0
    errors: list[str] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def _functions(text: str, label: re.Pattern[str], names: set[str]) -> dict[str, str]:
    """A lone function has no name here, and takes in the whole file with its macros."""
    if len(names) < 2:
        return {"": text}
    lines: defaultdict[str, list[str]] = defaultdict(list)
    function = ""
    for line in text.splitlines():
        if (match := label.match(line)) and match[1] in names:
            function = match[1]
        lines[function].append(line)
    return {name: "\n".join(body) for name, body in lines.items() if name}


def _read_source(content: bytes) -> _Code:
    text = content.decode("latin-1")
    functions = _functions(text, _LABEL, set(_SOURCE_FUNCTION.findall(text)))
    return _Code(functions, _BARRIER.sub(r"\1s_nop 0 ", text).encode("latin-1"))


def _llvm_output(tool: str, *arguments: str | Path) -> str:
    return subprocess.run([llvm(tool), *arguments], capture_output=True, text=True, check=True).stdout


def _read_code_object(path: Path, content: bytes) -> _Code:
    [elf] = json.loads(
        _llvm_output("llvm-readobj", "--elf-output-style=JSON", "-S", "-s", "--dyn-syms", path)
    )
    sections = {entry["Section"]["Name"]["Name"]: entry["Section"] for entry in elf["Sections"]}
    symbols = [entry["Symbol"] for entry in elf["Symbols"] + elf["DynamicSymbols"]]
    names = {symbol["Name"]["Name"] for symbol in symbols if symbol["Type"]["Name"] == "Function"}
    listing = _llvm_output("llvm-objdump", "-d", path)
    nopped = bytearray(content)
    address_to_offset = 0
    for line in listing.splitlines():
        if heading := _LISTED_SECTION.match(line):
            address_to_offset = sections[heading[1]]["Offset"] - sections[heading[1]]["Address"]
        elif _BARRIER.match(line):
            [(address, words)] = _LISTED_ENCODING.findall(line)
            encoding = b"".join(bytes.fromhex(word)[::-1] for word in words.split())
            start = int(address, 16) + address_to_offset
            if content[start : start + len(encoding)] != encoding:
                raise ValueError(f"the barrier at 0x{address} is not at file offset {start}")
            nopped[start : start + len(encoding)] = _NOP * (len(encoding) // len(_NOP))
    return _Code(_functions(listing, _LISTED_LABEL, names), bytes(nopped))


def _race_findings(report: wavefence.Report, function: str) -> list[wavefence.Finding]:
    return [
        finding
        for finding in report.findings
        if finding.rule.startswith(_RULES) and function in ("", finding.function)
    ]


def _error_rules(findings: list[wavefence.Finding]) -> str:
    return ", ".join(sorted({finding.rule for finding in findings if finding.severity == "error"}))


def _undecided_reason(findings: list[wavefence.Finding]) -> str:
    return next((finding.message for finding in findings if finding.rule == "race-undecided"), "")


def _measure(path: Path, copy: Path | None, tally: _Tally) -> None:
    content = path.read_bytes()
    code = _read_code_object(path, content) if content.startswith(b"\x7fELF") else _read_source(content)
    kernels = [name for name, text in code.functions.items() if _LDS_ACCESS.search(text)]
    with_barrier = [name for name in kernels if _BARRIER.search(code.functions[name])]
    if copy:
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(code.nopped)
    if not kernels:
        return
    report = wavefence.check(path)
    nopped_report = wavefence.check(code.nopped, include=[path.parent]) if with_barrier else report
    tally.with_lds += len(kernels)
    tally.with_barrier += len(with_barrier)
    for name in kernels:
        title = f"{path} {name}".rstrip()
        findings = _race_findings(report, name)
        if rules := _error_rules(findings):
            tally.errors.append(f"{title}: {rules}")
        if reason := _undecided_reason(findings):
            tally.undecided.append(f"{title}: {reason}")
        if gaps := [gap.reason for gap in report.unchecked if not name or gap.function in (None, name)]:
            tally.unchecked.append(f"{title}: {gaps[0]}")
        findings = _race_findings(nopped_report, name)
        if name in with_barrier and not _error_rules(findings):
            tally.missed.append(f"{title}: {_undecided_reason(findings) or 'nothing found'}")


def _files(paths: list[Path], suffixes: list[str]) -> Iterator[tuple[Path, Path]]:
    """Each file, and the path of its copy within the folder of copies."""
    for path in paths:
        if path.is_dir():
            found = sorted(file for file in path.rglob("*") if file.suffix in suffixes and file.is_file())
            yield from ((file, file.relative_to(path)) for file in found)
        else:
            yield path, Path(path.name)


def _share(count: int, total: int) -> str:
    return f"{count} of {total}" + (f" ({count / total:.1%})" if total else "")


def _print(tally: _Tally, with_lists: bool) -> None:
    shortfalls = {
        "with an error": tally.errors,
        "undecided": tally.undecided,
        "with no error once their barriers are nops": tally.missed,
        "not fully checked": tally.unchecked,
    }
    for heading, entries in ((shortfalls if with_lists else {}) | {"unreadable": tally.unreadable}).items():
        if entries:
            print(f"{heading}:", *entries, sep="\n  ")
    caught = tally.with_barrier - len(tally.missed)
    print(f"kernels with LDS accesses: {tally.with_lds}")
    print(f"  with a race or barrier error: {_share(len(tally.errors), tally.with_lds)}")
    print(f"  undecided: {_share(len(tally.undecided), tally.with_lds)}")
    print(f"  not fully checked: {_share(len(tally.unchecked), tally.with_lds)}")
    print(f"  with an error once their barriers are nops: {_share(caught, tally.with_barrier)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="sources, plain code objects, or folders of them")
    parser.add_argument(
        "--suffix", action="append", help=f"to take from folders (default: {' '.join(_SUFFIXES)})"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth file")
    parser.add_argument("--list", action="store_true", help="name the kernels behind each shortfall")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the copies without barriers here")
    arguments = parser.parse_args()
    if arguments.every < 1:
        parser.error("--every must be at least 1")
    files = list(_files(arguments.paths, arguments.suffix or _SUFFIXES))
    taken = files[:: arguments.every]
    copies = [arguments.keep / name if arguments.keep else None for _, name in taken]
    written = {copy.resolve() for copy in copies if copy}
    if arguments.keep and (len(written) < len(copies) or written & {path.resolve() for path, _ in files}):
        parser.error("--keep would write over an input, or two copies to one path")
    tally = _Tally()
    for (path, _), copy in zip(taken, copies, strict=True):
        try:
            _measure(path, copy, tally)
        except (OSError, ValueError, subprocess.CalledProcessError, wavefence.WavefenceError) as error:
            tally.unreadable.append(f"{path}: {error}")
    _print(tally, arguments.list)
    if tally.unreadable:
        raise SystemExit(2)


if __name__ == "__main__":
    main()
