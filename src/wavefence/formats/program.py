"""What `check` and `fix` need from a file, whatever its format."""

from collections.abc import Iterator

from wavefence.errors import FixError
from wavefence.formats.debug_lines import DebugLines
from wavefence.ir.check_options import NO_OPTIONS
from wavefence.ir.edit import Edit
from wavefence.ir.function import NO_INSTRUCTION, Function, Gap
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.target import Target


class ReadOptions:
    """`--mcpu`, `--mattr`, `-I`, `--defsym` and `--compat=llvm22`."""

    def __init__(
        self,
        mcpu: str = "",
        mattr: str = "",
        include_folders: tuple[str, ...] = (),
        symbols: tuple[tuple[str, int], ...] = (),
        llvm_version: int = 0,
    ) -> None:
        self.mcpu = mcpu
        self.mattr = mattr
        self.include_folders = include_folders
        self.symbols = symbols
        self.llvm_version = llvm_version
        self.macros: tuple[str, ...] = ()  # `-D`, each as `NAME` or `NAME=VALUE`
        self.checks = NO_OPTIONS  # for each function that is read


class Edited:
    """A file after some edits."""

    def __init__(self, content: bytes, old_lines: list[int]) -> None:
        self.content = content
        self.old_lines = old_lines  # by new line, the old line (both from 1); negative if it was added
        # Edits that were made elsewhere, such as at a macro's call. None if another edit covers one.
        self.made_as: dict[Edit, Edit | None] = {}
        self.moved_offsets: dict[int, str] = {}  # by old line, the statement that it now has


class EditRefused(FixError):
    """The edits would move code whose offsets or size cannot change."""

    def __init__(self, file: str, line: int, reason: str) -> None:
        super().__init__(f"{file}:{line}: cannot make the repair: {reason}")
        self.line = line
        self.reason = reason
        self.fixed_lines: set[int] = set()  # those whose code must keep its size, if that is the reason


class Program:
    """One source file or code object. Each format has a subclass; this class alone is an empty file."""

    def __init__(self, name: str, gpu: str) -> None:
        self.name = name
        self.gpu = gpu
        self.gaps: list[Gap] = []  # those that belong to no one function
        self.why_read_only = ""  # if set, the code was read from a text that is derived from the file

    def note_target(self, target: Target) -> None:
        """A GPU may have rules that its relatives lack, so code for a newer one is never called clean."""
        reason = f"{target.gpu} is newer than wavefence's tables, so it was checked as {target.known_gpu}"
        if target.is_newer and all(gap.reason != reason for gap in self.gaps):
            self.gaps.append(Gap(reason))

    def functions(self) -> Iterator[Function]:
        """Its functions in order. A binary reads each only when it is asked for."""
        return iter([])

    def text_at(self, site: Site) -> str:
        """The instruction as the reader of a finding should see it, without comments."""
        return " ".join(site.instruction.text.split())

    def debug_lines(self) -> DebugLines:
        """Its source lines. Reading them takes time, so call this only for a finding; close the result."""
        return DebugLines()

    def evaluate(self, file: str, expressions: list[tuple[int, str]]) -> list[set[int | None]]:
        """For each line of a source and expression, the values that it has when the assembler passes there.

        None stands for no constant value.
        """
        return [set() for _ in expressions]

    def spell(self, instruction: Instruction, function: Function) -> str:
        """How a new instruction is written in this format."""
        from wavefence.formats.syntax.spelling import spell

        return spell(instruction, function.target)

    def edited(self, edits: list[Edit]) -> Edited:
        """The file with these edits made and every other line as it was.

        Raises FixError, with the reason, if they cannot be made safely.
        """
        raise FixError(f"{self.name}: {NO_INSTRUCTION}")
