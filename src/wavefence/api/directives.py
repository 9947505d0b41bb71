"""Gives functions what their users state: comments such as `; wavefence: release agent`, and the options.

To add a kind, subclass `ir.directive.Directive` and name its reader in `_READERS`. The comments that
only filter or protect lines, `ignore` and `keep`, are not handed to checkers.
"""

import re
from typing import TYPE_CHECKING, Final

from wavefence.errors import InputError
from wavefence.formats.load import Unit, marked_lines, source_of
from wavefence.formats.program import Program
from wavefence.ir.assumption import Assumption
from wavefence.ir.check_options import CheckOptions
from wavefence.ir.directive import Directive
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.lazy import load

if TYPE_CHECKING:
    from wavefence.formats.assembly.source import Source

# A reader takes the name, the text after it, and whether the comment is on a line with no code.
# It returns a Directive, or raises InputError.
_READERS: Final = {
    "release": ("checkers.order.intent", "read_intent"),
    "acquire": ("checkers.order.intent", "read_intent"),
}
_SYNTAX: Final = "checkers.assumptions.syntax"
_COMMENT: Final = r";|//|/\*|#"
_DIRECTIVE: Final = r"\bwavefence:\s*(\w+)(.*?)(?=;|//|\*/|\bwavefence:|$)"
_NO_CODE: Final = r"\.(?:\w*align|set|equ|if\w*|else\w*|end\w+|macro|rept|irpc?|loc|type|globl|size|text)\b"
_BLOCK_EDGE: Final = r"(?i)\.(?:if\w*|else\w*|end(?:if|r|m|macro)|macro|rept|irpc?)\b"
_SIMILARITY: Final = 0.75  # from which a word is a slip for a name, and not the start of a remark

_Stated = list[tuple[Directive, int]]  # each with the line of its comment


def _read(name: str, rest: str, is_alone: bool) -> Directive | None:
    if name in _READERS:
        directive: Directive = load(*_READERS[name])(name, rest.strip(), is_alone)
        return directive
    from difflib import get_close_matches

    for meant in get_close_matches(name.lower(), [*_READERS, "assume"], 1, _SIMILARITY):
        raise InputError(f"unknown comment 'wavefence: {name}'; did you mean '{meant}'?")
    return None


def _place(assumption: Assumption, source: "Source", line: int, about: int) -> None:
    """One on a line of its own is about that point of the code, which the next instruction may not share."""
    if not about:
        raise InputError("no instruction follows this assumption")
    for statement in source.statements(line + 1, about + 1):
        if re.match(_BLOCK_EDGE, statement.text):
            raise InputError(
                f"put this assumption beside an instruction, with no {statement.split()[0]} between"
            )
        assumption.precedes_label |= bool(statement.labels)


def _register_numbers(
    program: Program, file: str, texts: list[tuple[int, str]]
) -> dict[int, dict[str, int] | None]:
    """By line, the value of each expression in those assumptions. None where the assembler skips the line."""
    asked = [(line, each) for line, text in texts for each in load(_SYNTAX, "register_expressions")(text)]
    numbers: dict[int, dict[str, int] | None] = {}
    for (line, expression), values in zip(asked, program.evaluate(file, asked) if asked else [], strict=True):
        if None in values or len(values) > 1:
            problem = "no constant value here" if None in values else "a different value in each expansion"
            raise InputError(f"in this assumption, '{expression}' has {problem}", file, line)
        value = next(iter(values), None)
        numbers[line] = None if value is None else (numbers.get(line) or {}) | {expression: value}
    return numbers


def _directives_by_line(unit: Unit, program: Program) -> dict[int, _Stated]:
    """A comment on a line with no code is about the next line that has some."""
    try:
        lines = marked_lines(unit)
    except InputError:  # a name that a `.file` or a line marker gave
        return {}
    if not lines:
        return {}
    from bisect import bisect_left

    from wavefence.formats.assembly.source import Source

    source = Source(source_of(unit), unit.path)
    statements = source.by_line()
    code_lines = sorted(line for line, each in statements.items() if not re.match(_NO_CODE, each.text))
    comments = [
        (number, name, rest.strip())
        for number, line in lines.items()
        if (comment := re.search(_COMMENT, line))
        for name, rest in re.findall(_DIRECTIVE, line[comment.end() :])
    ]
    numbers = _register_numbers(
        program, unit.path, [(number, rest) for number, name, rest in comments if name == "assume"]
    )
    found: dict[int, _Stated] = {}
    for number, name, rest in comments:
        following = bisect_left(code_lines, number)
        about = code_lines[following] if following < len(code_lines) else 0
        try:
            if name != "assume":
                directive = _read(name, rest, about != number)
            elif (values := numbers.get(number, {})) is None:
                continue
            else:
                directive = load(_SYNTAX, "read_assumption")(rest, about != number, values)
            if isinstance(directive, Assumption) and about != number:
                _place(directive, source, number, about)
        except InputError as error:
            raise InputError(error.message, unit.path, number) from None
        if directive is not None:
            found.setdefault(about, []).append((directive, number))
    return found


class DirectiveReader:
    """The directives of one unit, and of the files that it includes. Raises InputError for a slip in one."""

    def __init__(self, unit: Unit, program: Program, options: CheckOptions) -> None:
        self.matched: set[str] = set()  # the patterns of the options' assumptions that some kernel has fitted
        self._path = unit.path
        self._program = program
        self._options = options
        is_text = unit.handle is None
        self._by_file = {unit.path: _directives_by_line(unit, program) if is_text else {}}
        self._may_have_any = is_text and (
            bool(self._by_file[unit.path])
            or re.search(rb"(?i)(?:\.|#\s*)include\b", source_of(unit)) is not None
        )

    def attach(self, function: Function) -> None:
        """Sets its `options` and `directives`."""
        function.options = self._options
        self._attach_comments(function)
        if self._options.assumptions:
            from wavefence.api.assuming import assumptions_for
            from wavefence.checkers.kernel.assumed import attach_assumptions

            function.options = self._options._replace(assumptions=assumptions_for(function, self._options))
            self.matched.update(pattern for pattern, _ in function.options.assumptions)
            attach_assumptions(function)

    def _attach_comments(self, function: Function) -> None:
        """One at a macro's call is about each instruction that it fits, but an assumption about the first."""
        if not self._may_have_any or function.is_mir:
            return
        sites_of: dict[tuple[Directive, str, int], list[Site]] = {}
        calls: set[tuple[Directive, tuple[tuple[str, int], ...]]] = set()
        for site in dict.fromkeys(site for block in function.blocks for site in block.sites):
            origin = site.origin
            places = (
                [(origin.file, site.line), *origin.expanded_from] if origin else [(self._path, site.line)]
            )
            for depth, (file, line) in enumerate(places):
                if file not in self._by_file:
                    self._by_file[file] = _directives_by_line(Unit(file), self._program)
                for directive, comment_line in self._by_file[file].get(line, []):
                    if depth and isinstance(directive, Assumption):
                        if directive.holds_after(site.instruction):
                            problem = (
                                "this macro writes the register; put the assumption on a line of its own"
                            )
                            raise InputError(problem, file, comment_line)
                        if (directive, tuple(places[depth:])) in calls:
                            continue
                        calls.add((directive, tuple(places[depth:])))
                    sites_of.setdefault((directive, file, comment_line), []).append(site)
        function.directives = {}
        for (directive, file, line), sites in sites_of.items():
            fitting = [site for site in sites if not directive.misfit(site.instruction)]
            if not fitting:
                raise InputError(directive.misfit(sites[0].instruction), file, line)
            for site in fitting:
                function.directives.setdefault(site, []).append(directive)
