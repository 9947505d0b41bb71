"""Finds the lines at which another build of a source may have different code from the one that was read.

Builds differ in their `--defsym`s and their GPU, and `fix` must not break those that it did not see. So this
works on the text: the arms of a conditional that were not assembled count like the one that was.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Final

from wavefence.formats.assembly import directives, wait_edits
from wavefence.formats.assembly.rewriting import Rewrite
from wavefence.formats.assembly.source import Source, Statement, include_path, macro_names, sources_of
from wavefence.formats.assembly.tracing import Emission
from wavefence.formats.expressions import symbol_names
from wavefence.formats.program import ReadOptions
from wavefence.ir.edit import INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa.target import Target

_NAME: Final = r"(?<![\w.$])[A-Za-z_.$][\w.$]*"
_PREDEFINED: Final = (".amdgcn.gfx_generation_", ".option.machine_version_")
_NUMERIC_BRANCH: Final = r"(?i)s_c?branch\w*\s+[-+]?(?:0x[0-9a-f]+|\d+)"
_KERNELS: Final = (".amdhsa_kernel", ".amdgpu_hsa_kernel")
_EXPORTS: Final = (".globl", ".global", ".weak", ".type")
_LAYS_OUT: Final = frozenset([".include", ".exitm", ".end", *directives.DATA, *directives.ALIGNMENTS])


def outer_line(site: Site) -> int:
    """The site's line in the main file: its own, or that of the outermost call or repeat."""
    origin = site.origin
    return origin.run.chain()[-1].statement.line if isinstance(origin, Emission) else site.line


def has_symbolic_count(text: str) -> bool:
    """Whether this is a wait or a nop whose operand names a symbol."""
    words = text.split(None, 1)
    if len(words) < 2 or not words[0].lower().startswith(("s_wait", "s_nop")):
        return False
    return any(name != "null" for name in symbol_names(words[1]))


class _OpenBlock:
    """An open conditional, repeat or macro."""

    def __init__(self, word: str, line: int, varies: bool, name: str = "") -> None:
        self.word = word
        self.lines = [line]  # of its own directives so far
        self.varies = varies
        self.name = name
        self.has_code = False


class _DependenceScan:
    """Adds the statements of one file to the dependence graph."""

    def __init__(self, source: Source, graph: "_Dependences") -> None:
        self._source = source
        self._graph = graph
        self._open: list[_OpenBlock] = []
        self._end_of_settings = ""
        for statement in source.statements():
            if statement.text or statement.labels:
                self._read(statement)

    def _owner(self, line: int) -> str:
        """The graph's node for a line: its macro, its included file, its outermost repeat or itself."""
        macro = next((block.name for block in self._open if block.name), "")
        if macro or self._source is not self._graph.main:
            return macro or f"file {self._source.name}"
        repeats = [block.lines[0] for block in self._open if block.word in directives.REPEATS]
        return f"line {repeats[0] if repeats else line}"

    def _read(self, statement: Statement) -> None:
        written, arguments = statement.split()
        word = directives.canonical(written) if written.startswith(".") else ""
        if self._end_of_settings:
            self._end_of_settings = "" if word == self._end_of_settings else self._end_of_settings
            return
        self._end_of_settings = directives.SETTINGS_BLOCKS.get(word, "")
        graph, line = self._graph, statement.line
        makes_code = word in _LAYS_OUT or written in graph.macros or (written != "" and not word)
        for block in self._open if makes_code or statement.labels else []:
            block.has_code = True
        for label in statement.labels:
            graph.labels.setdefault(directives.unquoted(label), []).append((self._owner(line), self._arm()))
        if makes_code:
            self._read_code(statement, word, arguments)
        elif word in directives.ASSIGNMENTS:
            self._make_depend(
                directives.first_name(arguments), re.findall(_NAME, arguments.partition(",")[2])
            )
        elif word in _KERNELS:
            graph.kernels.add(directives.first_name(arguments))
        elif word in _EXPORTS:
            graph.exported.update(directives.names(arguments)[: 1 if word == ".type" else None])
        else:
            self._read_structure(word, arguments, line)

    def _arm(self) -> tuple[str, int]:
        """The file and line at which the innermost varying block or macro starts."""
        lines = [block.lines[-1] for block in self._open if block.varies or block.name]
        return (self._source.name, lines[-1]) if lines else ("", 0)

    def _read_code(self, statement: Statement, word: str, arguments: str) -> None:
        graph, owner = self._graph, self._owner(statement.line)
        if word == ".include":
            names = [f"file {include_path(arguments, self._source, graph.options)}"]
        else:
            names = re.findall(_NAME, statement.text)
        graph.depends(owner, names)
        arms = [block.lines[-1] for block in self._open if block.varies]
        if arms and self._source is graph.main:
            graph.arms[statement.line] = arms
            if re.fullmatch(_NUMERIC_BRANCH, statement.text) and not any(block.name for block in self._open):
                graph.numeric_branches.append(statement.line)
        graph.mentions.append((owner, self._arm(), names[1:]))
        if has_symbolic_count(statement.text) or (word == ".fill" and symbol_names(arguments)):
            graph.roots.add(owner)
        if word == ".include" or (names and names[0] in graph.macros):
            self._make_depend(f"call {names[0]}", names[1:])

    def _make_depend(self, name: str, sources: list[str]) -> None:
        """An assignment or a call also varies with the blocks around it, and the calls that lead to it."""
        macros = [f"call {block.name}" for block in self._open if block.name]
        self._graph.depends(name, [*sources, *macros, f"call file {self._source.name}"])
        if any(block.varies for block in self._open):
            self._graph.roots.add(name)

    def _read_structure(self, word: str, arguments: str, line: int) -> None:
        if word == ".macro":
            name = directives.first_name(arguments)
            if any(block.varies for block in self._open):
                self._graph.roots.add(name)
            self._open.append(_OpenBlock(word, line, False, name))
        elif word == ".if" or word in directives.REPEATS:
            is_list = word.startswith(".irp")
            names = symbol_names(arguments)
            self._open.append(_OpenBlock(word, line, word == ".if" or (not is_list and bool(names))))
            if is_list:
                self._graph.depends(self._owner(line), names)
        elif word in (".else", ".elseif") and self._open:
            self._open[-1].lines.append(line)
        elif word in (".endif", ".endr", ".endm") and self._open:
            block = self._open.pop()
            if block.varies and block.has_code:
                self._graph.roots.update([self._owner(each) for each in [*block.lines, line]])


class _Dependences:
    """A graph in which all that can be reached from `roots` may differ between builds.

    Its nodes are symbols, macros, `line N`, `file PATH` and `call NAME`.
    """

    def __init__(self, main: Source, options: ReadOptions, macros: set[str]) -> None:
        self.main = main
        self.options = options
        self.roots = {name for name, _ in options.symbols}
        self.macros = macros
        self.kernels: set[str] = set()
        self.exported: set[str] = set()
        self.labels: dict[str, list[tuple[str, tuple[str, int]]]] = {}  # the owner and arm of each definition
        self.mentions: list[tuple[str, tuple[str, int], list[str]]] = []
        self.arms: dict[int, list[int]] = {}  # by line of code, where the arms that it is in start
        self.numeric_branches: list[int] = []  # the lines of those in an arm
        self._users: dict[str, list[str]] = {}

    def depends(self, user: str, names: list[str]) -> None:
        for name in names:
            self._users.setdefault(name, []).append(user)

    def varying(self) -> set[str]:
        found = self.roots | {name for name in self._users if name.startswith(_PREDEFINED)}
        pending = list(found)
        while pending:
            for user in self._users.get(pending.pop(), []):
                if user not in found:
                    found.add(user)
                    pending.append(user)
        return found


def _line_of(owner: str) -> int:
    return int(owner[5:]) if owner.startswith("line ") else 0


class Variants:
    """Answers where builds may differ. Raises InputError if an included file cannot be read."""

    def __init__(self, source: Source, options: ReadOptions, functions: list[Function]) -> None:
        sources = sources_of(source, options)
        graph = _Dependences(source, options, macro_names(sources))
        for each in sources:
            _DependenceScan(each, graph)
        self._graph = graph
        self._statements: dict[int, Statement] = {}
        self._users = Counter[int]()  # how many functions run each line
        for function in functions:
            self._users.update({outer_line(site) for block in function.blocks for site in block.sites})
        self._assembled = {site.line for each in functions for block in each.blocks for site in block.sites}
        self._code_lines = sorted(self._users)
        varying = graph.varying()
        self._lines = {_line_of(owner) for owner in varying} - {0}
        self._sorted_lines = sorted(self._lines | self._joins(varying)) if self._lines else []
        self._callable = sorted(
            _line_of(owner)
            for name in graph.exported - graph.kernels
            for owner, _ in graph.labels.get(name, [])
        )

    def _joins(self, varying: set[str]) -> set[int]:
        """The lines that another build may reach in another way, such as by a branch that only it has."""
        graph = self._graph
        lines: set[int] = set()
        for owner, arm, names in graph.mentions:
            line = _line_of(owner)
            is_unreached = line != 0 and line not in self._users
            for name in names:
                for place, its_arm in graph.labels.get(name, []):
                    if arm != its_arm or is_unreached or owner in varying:
                        lines.add(_line_of(place))
        for name, places in graph.labels.items():  # `1b` and `1f` go to whichever is nearest
            lines.update([_line_of(place) for place, _ in places if name.isdigit()])
        return lines - {0}

    def _last_before(self, lines: list[int], line: int) -> int:
        """The last of `lines` that is after the previous line of code and not after `line`, or 0."""
        at = bisect_right(lines, line)
        before = bisect_left(self._code_lines, line)
        start = self._code_lines[before - 1] if before else 0
        return lines[at - 1] if at and lines[at - 1] > start else 0

    def before(self, site: Site) -> int:
        """A line at or just before this site where builds may differ, or 0."""
        return self._last_before(self._sorted_lines, outer_line(site)) if self._sorted_lines else 0

    def after(self, site: Site) -> int:
        """A line at or just after this site where builds may differ, or 0."""
        if not self._sorted_lines:
            return 0
        line = outer_line(site)
        if line in self._lines:
            return line
        at, following = bisect_right(self._sorted_lines, line), bisect_right(self._code_lines, line)
        if at == len(self._sorted_lines):
            return 0
        is_next = following == len(self._code_lines) or self._sorted_lines[at] < self._code_lines[following]
        return self._sorted_lines[at] if is_next and self._sorted_lines[at] in self._lines else 0

    def between(self, first: Site, path: list[Block], last: Site) -> int:
        """A line where builds may differ in what runs between two sites, along a path of blocks. Else 0."""
        sites = [site for block in path for site in block.sites] if self._sorted_lines else []
        start = sites.index(first) + 1 if first in sites else 0
        end = len(sites) - sites[::-1].index(last) if last in sites else len(sites)
        return next(filter(None, [self._gap_before(site) for site in sites[start:end]]), 0)

    def _gap_before(self, site: Site) -> int:
        """As `before`, but not for a statement that varies only in its operands."""
        line = outer_line(site)
        is_single = not isinstance(site.origin, Emission) or site.origin.run.caller is None
        found = self._last_before(self._sorted_lines, line)
        if found == line and is_single and line in self._lines:
            at = bisect_left(self._sorted_lines, line)
            return self._last_before(self._sorted_lines[max(at - 1, 0) : at], line)
        return found

    def broken_offset(self, edited_lines: list[int], moved_lines: list[int]) -> int:
        """The line of a numeric branch offset that these edits may break in another build, or 0.

        An offset that was not assembled was not adjusted. An adjusted one is right only in the builds that
        also have all the edited lines.
        """
        arms = self._graph.arms
        unseen = [line for line in self._graph.numeric_branches if line not in self._assembled]
        needed = {arm for line in edited_lines for arm in arms.get(line, [])}
        return next(
            iter(unseen + [line for line in moved_lines if not needed.issubset(arms.get(line, []))]), 0
        )

    def statement_of(self, site: Site) -> Statement:
        if isinstance(site.origin, Emission):
            return site.origin.run.statement
        self._statements = self._statements or self._graph.main.by_line()
        return self._statements[site.line]

    def varies(self, site: Site) -> bool:
        """Whether the site's own statement may differ between builds."""
        return outer_line(site) in self._lines

    def is_shared(self, site: Site) -> bool:
        """Whether several functions run it."""
        return self._users[outer_line(site)] > 1

    def may_be_called(self, site: Site) -> bool:
        """Whether it follows a global or function symbol that has no kernel descriptor."""
        return self._last_before(self._callable, outer_line(site)) != 0

    def is_kernel(self, function: Function) -> bool:
        return function.name in self._graph.kernels


def _loses_symbol(edit: Edit, statement: Statement, target: Target) -> bool:
    """A macro's parameters are left to `placement`, which knows the calls."""
    if "\\" in statement.text or statement.text.startswith("."):
        return False
    trial = Rewrite(statement)
    trial.apply(REPLACE, edit.site.instruction, edit.instructions, target)
    return not set(symbol_names(statement.text)) <= set(symbol_names(trial.text))


def ported(edit: Edit, statement: Statement, crosses_variant: bool, target: Target) -> Edit:
    """Makes an edit that is right for the build that was checked right for the other builds too.

    With `crosses_variant`, other builds may have other code between the fault and its cause. Then only a wait
    for 0 is enough for all, and it must stand at the faulty instruction, which they share.
    """
    old, new = edit.site.instruction, edit.instructions
    if not new or not wait_edits.are_waits_or_nops(new):
        return edit
    action, site = edit.action, edit.site
    if action == REPLACE:
        if not wait_edits.are_waits_or_nops([old]) or not (
            crosses_variant or _loses_symbol(edit, statement, target)
        ):
            return edit
        action, site = INSERT_BEFORE, edit.needed_at or site
        new = [wait_edits.addition(old, each, target) for each in new]
    elif not crosses_variant:
        return edit
    if crosses_variant:
        new = [wait_edits.drained(each, target) if wait_edits.is_wait(each) else each for each in new]
    return Edit(action, site, new)
