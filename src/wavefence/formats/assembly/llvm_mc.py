"""Running llvm-mc within limits, reading what it prints, and saying in one line why it failed."""

import os
import re
import signal
import sys
import tempfile
from typing import Final

from wavefence.errors import InputError, LlvmError, tells_of_no_memory
from wavefence.formats.assembly import instrumented
from wavefence.formats.assembly.instrumented import InstrumentedSources
from wavefence.formats.assembly.source import Source
from wavefence.formats.files import encode_text, read_bytes
from wavefence.formats.program import ReadOptions
from wavefence.isa.target import Target, is_in_llvm22
from wavefence.llvm import signals
from wavefence.llvm.disassembler import Disassembler
from wavefence.llvm.tools import Result, complaint, file_argument, find_tool

LONGEST_RUN: Final = 120.0  # seconds
# What llvm-mc may use, beyond what the size of the source itself explains.
MAX_MEMORY: Final = 1 << 30
LARGEST_OBJECT: Final = 1 << 26
# A file, a line, a kind and a message; then the statement, and its key in `traced` if it has one.
_REPORT: Final = r"(?m)^(.*?):(\d+):\d+: (error|note|warning): (.*)(?:\n(.*?)(?:;(\d+))?\n[ \t~]*\^)?"

# The text, the bytes with a letter for each that is filled in later, and the expression that fills them.
_ENTRY: Final = r"(?m)^\t(\S.*?)\s*; encoding: \[(.*)\](?:\n\s*;\s+fixup A - offset: \d+, value: (.*), kind)?"
_OFFSET_SIZE: Final = 2  # of a branch, at its start
_LITERAL_SIZE: Final = 4  # at the end of an instruction


def _limit_reached(result: Result) -> str:
    if tells_of_no_memory(result.stderr):
        return f"llvm-mc ran out of memory; assembling may take at most {MAX_MEMORY >> 20} MiB of memory"
    if sys.platform == "linux" and (result.status == -signal.SIGXFSZ or "File too large" in result.stderr):
        return f"a source may assemble to at most {LARGEST_OBJECT >> 20} MiB"
    return ""


def _failure(result: Result) -> str:
    crash = f"llvm-mc crashed on it, with signal {-result.status}" if result.status < 0 else ""
    return _limit_reached(result) or crash or f"llvm-mc failed: {complaint(result)}"


def _reworded(message: str, statement: str) -> str:
    """llvm-mc's message as one line, with the statement that it would show below it."""
    if message in instrumented.LIMITS:
        return instrumented.LIMITS[message]
    if "Could not find include file" in message:
        return f"cannot find the include file {message.partition('file ')[2]}; give its folder with -I"
    if statement.strip() and instrumented.OWN_PREFIX not in statement and ".error" not in statement:
        message += f", in '{' '.join(statement.split())[:100]}'"
    return message


def _error(result: Result, copies: InstrumentedSources, name: str) -> InputError:
    """llvm-mc's first error, at the innermost line that it names in a real file."""
    reports = re.findall(_REPORT, result.stderr)
    errors = [at for at, report in enumerate(reports) if report[2] == "error"]
    if not errors:
        return InputError(_failure(result), name)
    message, text, number = reports[errors[0]][3:]
    message = _reworded(message, text)
    statement = copies.traced.get(int(number or 0))
    if statement is not None:
        return InputError(message, statement.source.name, statement.line)
    for path, line, *_ in reports[errors[0] : errors[1] if len(errors) > 1 else len(reports)]:
        if not path.startswith("<"):
            file, number = copies.original(path, int(line))
            return InputError(message, file, number)
    return InputError(message, name)


def _modes(target: Target, text: str) -> list[Target]:
    """The wave sizes and true16 modes to try, likeliest first: llvm-mc does not infer them from a source."""
    targets = [target]
    if target.has_two_wave_sizes and "wavefrontsize" not in target.mattr:
        is_wide = re.search(r"wavefront_size32\s+0|v_cmp_\w+\s+(vcc\s*,|s\[)", text)
        targets.insert(0 if is_wide else 1, target.with_wave_size(False))
    if target.has("true16") and "real-true16" not in target.mattr:
        signs = "+-" if re.search(r"[\d\]]\.[lh]\b", text) else "-+"  # the default goes by LLVM's version
        targets = [each.with_features(sign + "real-true16") for sign in signs for each in targets]
    return targets


def _features(target: Target) -> str:
    return ",".join([each for each in target.mattr.split(",") if each and "unclause" not in each])


def _run_bounded(arguments: list[str], target: Target, size: int) -> Result:
    """`size` is that of the source."""
    tool = find_tool("llvm-mc")
    if not is_in_llvm22(target.assembler_gpu) and tool.major < 23:  # it would only warn, and take another GPU
        raise LlvmError(f"{target.gpu} needs llvm-mc from LLVM 23 or later, but {tool.path} is older")
    limits = LONGEST_RUN, MAX_MEMORY + 64 * size, LARGEST_OBJECT + 4 * size
    return tool.run_bounded(arguments, *limits)


def _arguments(target: Target, sources: list[Source], options: ReadOptions) -> list[str]:
    # LLVM now takes the kernel headers of code object version 2 only for Mesa.
    is_old = any(each.statements_of(".amd_kernel_code_t") for each in sources) and not any(
        each.statements_of(".amdhsa_kernel") for each in sources
    )
    return [
        f"-triple={'amdgcn-mesa-mesa3d' if is_old else target.triple}",
        f"-mcpu={target.assembler_gpu}",
        f"-mattr={_features(target)}",
        "-dwarf-version=4",
        "--no-warn",
        "--save-temp-labels",  # a function may have a private name
        f"-asm-macro-max-nesting-depth={4 * instrumented.DEEPEST_NESTING}",  # it counts repeats too
        *[f"-I={folder}" for folder in (*options.include_folders, os.path.dirname(sources[0].name))],
        *[f"--defsym={name}={value}" for name, value in options.symbols],
    ]


class Assembler:
    """Runs llvm-mc on the instrumented copies of some sources, and leaves its output beside the main one."""

    def __init__(self, sources: list[Source], options: ReadOptions, copies: InstrumentedSources) -> None:
        self._sources = sources
        self._options = options
        self._copies = copies
        self._output = copies.main + ".out"

    def _run(self, mode: Target, flag: str) -> Result:
        size = sum([len(each.text) for each in self._sources])
        files = ["-o", self._output, file_argument(self._copies.main)]
        arguments = [*_arguments(mode, self._sources, self._options), flag, *files]
        return _run_bounded(arguments, mode, size)

    def assemble(self, target: Target) -> tuple[Target, bytes]:
        """The first wave size and true16 mode in which the source assembles, and the object."""
        failures: list[Result] = []
        for mode in _modes(target, "".join([each.text for each in self._sources])):
            result = self._run(mode, "-filetype=obj")
            if not result.status:
                return mode, read_bytes(self._output)
            failures.append(result)
            if _limit_reached(result) or any(each in result.stderr for each in instrumented.LIMITS):
                break  # no other mode would help
        nearest = min(failures, key=lambda each: each.stderr.count("error:"))
        raise _error(nearest, self._copies, self._sources[0].name)

    def encodings(self, mode: Target) -> str:
        """The listing of `-show-encoding`, which has each instruction beside its bytes."""
        result = self._run(mode, "-show-encoding")
        if result.status:
            raise LlvmError(_failure(result))
        return read_bytes(self._output).decode("latin-1")


def assemble_with_debug_info(text: str, target: Target) -> bytes:
    """The object of a compiler's output, with its debug information and its private labels."""
    with signals.unwinding(), tempfile.TemporaryDirectory(prefix="wavefence-") as folder:
        path = os.path.join(folder, "source.s")
        with open(path, "wb") as file:
            file.write(encode_text(text))
        version = 5 if re.search(r"\.file\s+0\s", text) else 4
        for mode in _modes(target, text):
            flags = [f"-triple={mode.triple}", f"-mcpu={mode.assembler_gpu}", f"-mattr={_features(mode)}"]
            flags += [f"-dwarf-version={version}", "--save-temp-labels", "-filetype=obj"]
            result = _run_bounded([*flags, "-o", path + ".o", path], mode, len(text))
            if not result.status:
                return read_bytes(path + ".o")
    raise LlvmError(_failure(result))


class EncodingMap(Disassembler):
    """Decodes one source's code for gfx6 or gfx7, which LLVM can assemble but not disassemble.

    The listing is from `llvm-mc -show-encoding`, which prints each instruction beside its bytes.
    """

    def __init__(self, listing: str) -> None:
        self._texts: dict[bytes, str] = {}
        # Instructions with a fixup, by their other bytes: the text before the number, and after it.
        self._branches: dict[bytes, str] = {}
        self._literals: dict[bytes, tuple[str, str]] = {}
        for text, encoding, expression in re.findall(_ENTRY, listing):
            parts = encoding.split(",")
            fixed = bytes([int(each, 16) for each in parts if each.startswith("0x")])
            before, found, after = text.rpartition(expression) if expression else ("", "", "")
            if len(fixed) == len(parts):
                self._texts[fixed] = text
            elif parts[:_OFFSET_SIZE] == ["A"] * _OFFSET_SIZE and len(fixed) == _OFFSET_SIZE:
                self._branches[fixed] = text.split()[0] + " " if "," not in text else before
            elif parts[len(fixed) :] == ["A"] * _LITERAL_SIZE and found and after[:1] in ("", ","):
                self._literals[fixed] = (before, after)

    def _text_of(self, encoding: bytes) -> str:
        if encoding in self._texts:
            return self._texts[encoding]
        if encoding[_OFFSET_SIZE:] in self._branches:
            offset = int.from_bytes(encoding[:_OFFSET_SIZE], "little")
            return f"{self._branches[encoding[_OFFSET_SIZE:]]}{offset}"
        if encoding[:-_LITERAL_SIZE] in self._literals:
            before, after = self._literals[encoding[:-_LITERAL_SIZE]]
            return f"{before}{int.from_bytes(encoding[-_LITERAL_SIZE:], 'little'):#x}{after}"
        return ""

    def disassemble(self, gpu: str, features: str, encodings: list[bytes]) -> list[str]:
        return [self._text_of(each) for each in encodings]
