"""A MIR file as `check` and `fix` see it."""

from bisect import bisect_right
from collections.abc import Iterator

from wavefence.context import Context
from wavefence.errors import FixError
from wavefence.formats.files import encode_text
from wavefence.formats.flag_operands import with_flag_sources
from wavefence.formats.mir.lexing import masked, without_comments
from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.formats.mir.writer import spell
from wavefence.formats.program import Edited, Program, ReadOptions
from wavefence.ir.edit import INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import NO_INSTRUCTION, Function, Gap
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.target import Target


def _first_virtual_register(function: Function) -> Gap | None:
    for block in function.blocks:
        for site in block.sites:
            for operand in site.instruction.operands:
                if operand.register.is_virtual:
                    return Gap(f"{operand.register.name} is virtual: registers are not allocated", site.line)
    return None


class MirProgram(Program):
    def __init__(self, text: str, name: str, options: ReadOptions, context: Context) -> None:
        mir_options = MirOptions(options.mcpu, options.mattr, llvm_version=options.llvm_version)
        mir_options.skips_newer = True
        self._file = read_mir(text, name, mir_options, context)
        self._functions = [each.code for each in self._file.functions]
        self._first_lines = [each.line for each in self._file.functions]
        self._lines = text.split("\n")
        super().__init__(name, self._functions[0].target.gpu if self._functions else options.mcpu)
        if not any(each.gaps or any(block.sites for block in each.blocks) for each in self._functions):
            self.gaps.append(Gap(NO_INSTRUCTION))
        for function in self._functions:
            self.note_target(function.target)
            for block in function.blocks:
                for site in block.sites:
                    site.instruction = with_flag_sources(site.instruction, function.target)
            gap = None if function.mir.setting("noVRegs") == "true" else _first_virtual_register(function)
            if gap is not None:
                function.gaps.append(gap)
                function.blocks = []

    def functions(self) -> Iterator[Function]:
        return iter(self._functions)

    def text_at(self, site: Site) -> str:
        return spell(site.instruction, self._named_for(site.line))

    def spell(self, instruction: Instruction, function: Function) -> str:
        return spell(instruction, function.target if self._file.names_waits else None)

    def _named_for(self, line: int) -> Target | None:
        """The target of the function on this line, if the file names the counts of its waits."""
        if not self._file.names_waits:
            return None
        return self._functions[bisect_right(self._first_lines, line) - 1].target

    def edited(self, edits: list[Edit]) -> Edited:
        by_line: dict[int, list[Edit]] = {}
        for edit in edits:
            by_line.setdefault(edit.site.line, []).append(edit)
        lines: list[str] = []
        old_lines = [0]
        for number, line in enumerate(self._lines, 1):
            made = self._edited_line(number, by_line[number]) if number in by_line else [line]
            lines += made
            old_lines += [number] * len(made)
        return Edited(encode_text("\n".join(lines)), old_lines)

    def _edited_line(self, number: int, edits: list[Edit]) -> list[str]:
        line = self._lines[number - 1]
        code = without_comments(line)
        keeps_line = all(edit.action == INSERT_BEFORE for edit in edits)
        if code.startswith("bb.") or ("{" in masked(code) and not (keeps_line and code.endswith("{"))):
            raise FixError(f"{self.name}:{number}: cannot edit a line that holds a label or opens a bundle")
        indent = line[: len(line) - len(line.lstrip())]
        end = "\r" if line.endswith("\r") else ""
        before: list[str] = []
        own = [line]
        after: list[str] = []
        for edit in edits:
            texts = [spell(instruction, self._named_for(number)) for instruction in edit.instructions]
            if edit.action != REPLACE:
                (before if edit.action == INSERT_BEFORE else after).extend(
                    [indent + text + end for text in texts]
                )
            elif len(texts) == 1 and code in line:
                own = [line.replace(code, texts[0], 1)]
            else:
                own = [indent + text + end for text in texts]
        return before + own + after
