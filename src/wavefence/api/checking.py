"""Checking one source file or code object, and the options with which it is read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from wavefence.api.directives import DirectiveReader
from wavefence.api.selection import EVERY_RULE, Filter, Selection
from wavefence.api.session import current_session
from wavefence.api.sources import Sources, demangle
from wavefence.checkers.by_risk import check_at_risk
from wavefence.checkers.repeats import check_binary_function
from wavefence.errors import InputError, UsageError, WavefenceError, describe_crash
from wavefence.formats.load import Unit, open_unit
from wavefence.formats.program import Program, ReadOptions
from wavefence.ir.check_options import CheckOptions
from wavefence.ir.function import Function
from wavefence.isa import kinds
from wavefence.isa.compat import VERSIONS
from wavefence.isa.target import get_target
from wavefence.lazy import load
from wavefence.report.describing import describe, describe_gap
from wavefence.report.writer import Checked
from wavefence.results import FileReport, Place, Unchecked

if TYPE_CHECKING:
    from wavefence.api.baseline import Baseline
    from wavefence.api.cache import ResultCache

WorkgroupSize = int | str | Sequence[int]
_MAX_WORK_ITEMS: Final = 1024  # in a work-group, on every GPU


def _workgroup_size(given: WorkgroupSize) -> tuple[int, int, int]:
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    match = re.fullmatch(r"([0-9]{1,9})(?:, ?([0-9]{1,9}))?(?:, ?([0-9]{1,9}))?", text)
    if match is None:
        raise UsageError(f"workgroup-size takes X, X,Y or X,Y,Z in whole numbers, not '{text}'")
    x, y, z = (int(each) for each in match.groups("1"))
    if not 1 <= x * y * z <= _MAX_WORK_ITEMS:
        limits = f"a work-group has from 1 to {_MAX_WORK_ITEMS:,} work-items"
        raise UsageError(f"{limits}, but workgroup-size {text} makes {x * y * z:,}")
    return x, y, z


def make_options(
    mcpu: str | None,
    mattr: Iterable[str] = (),
    include: Iterable[str] = (),
    defsym: Mapping[str, int] | None = None,
    compat: str | None = None,
    workgroup_size: WorkgroupSize | None = None,
    assume: Sequence[str] = (),
) -> ReadOptions:
    """`mcpu` may be a target ID, such as `gfx90a:xnack-`. Raises UsageError."""
    if compat not in (None, *VERSIONS):
        raise UsageError(f"compat takes {' or '.join(VERSIONS)}, not '{compat}'")
    gpu, *modes = (mcpu or "").split(":")
    if not all(mode.endswith(("+", "-")) for mode in modes):
        raise UsageError(f"each mode in '{mcpu}' must end in + or -")
    try:
        if gpu:
            get_target(gpu)
    except InputError as error:
        raise UsageError(error.message) from None
    features = [mode[-1] + mode[:-1] for mode in modes] + [each for each in mattr if each]
    symbols = tuple((defsym or {}).items())
    options = ReadOptions(gpu, ",".join(features), tuple(include), symbols, VERSIONS.get(compat or "", 0))
    size = None if workgroup_size is None else _workgroup_size(workgroup_size)
    options.checks = CheckOptions(size, load("api.assuming", "read_assumptions")(assume) if assume else ())
    return options


def unmatched_patterns(options: Iterable[ReadOptions], matched: Iterable[str]) -> str:
    """The warning for the assumptions that were about no kernel, or nothing."""
    left = {pattern for each in options for pattern, _ in each.checks.assumptions}.difference(matched)
    listed = " or ".join(f"'{each}'" for each in sorted(left))
    return listed and f"assume: no kernel that was read has a name like {listed}"


def result_cache(is_wanted: bool) -> "ResultCache | None":
    if not is_wanted:
        return None
    from wavefence.api.cache import ResultCache

    return ResultCache()


def failure(unit: Unit, message: str) -> Checked:
    """A unit that could not be read is also an unchecked one, so that no program takes it for clean."""
    report = FileReport(unit.name, None)
    report.error = message
    report.unchecked.append(Unchecked(message, None, Place(unit.name, None)))
    return Checked(unit.path, report)


def _failure_from(error: WavefenceError, unit: Unit) -> Checked:
    if not isinstance(error, InputError):
        return failure(unit, str(error))
    checked = failure(unit, error.message)
    place = checked.report.unchecked[0]
    place.file, place.line = error.file or unit.name, error.line or None
    return checked


def _instruction_count(function: Function) -> int:
    if not function.is_mir:
        return function.size
    sites = [site for block in function.blocks for site in block.sites]
    return sum(not site.instruction.kind & (kinds.META | kinds.BUNDLE) for site in sites)


class Checker(NamedTuple):
    """The settings for checking units. It is picklable, and uses the context of the thread that calls it."""

    options: ReadOptions
    selection: Selection = EVERY_RULE
    draws: bool = False
    baseline: "Baseline | None" = None
    cache: "ResultCache | None" = None

    def check(self, unit: Unit) -> Checked:
        """Raises WavefenceError if the unit cannot be read."""
        if self.cache is None or self.draws:
            return self._check_anew(unit)[0]
        known = None if self.baseline is None else self.baseline.key_for(unit.name)
        entry = self.cache.entry(unit, self.options, (self.selection.key(), known))
        checked = None if entry is None else entry.read()
        if checked is None:
            checked, is_lasting = self._check_anew(entry.unit if entry else unit, self.cache.toolchain)
            if entry is not None and is_lasting:
                entry.write(checked)
        return checked

    def _check_anew(self, unit: Unit, toolchain: bytes = b"") -> tuple[Checked, bool]:
        """The result, and whether it may be cached. A gap may come from a tool that failed only this time."""
        program = open_unit(unit, self.options, current_session().start_unit(unit.handle is None, toolchain))
        with Sources(program, Filter(self.selection, unit)) as sources:
            checked = self._check(unit, program, sources)
        is_demangled = demangle(checked.report.findings, current_session().context)
        return checked, is_demangled and not checked.report.unchecked and not sources.depends_on_other_files()

    def _check(self, unit: Unit, program: Program, sources: Sources) -> Checked:
        session = current_session()
        report = FileReport(program.name, program.gpu or None)
        checked = Checked(unit.path, report)
        keeps = sources.keeps
        known = None if self.baseline is None else self.baseline.for_program(program, keeps)
        least_risk, skipped = self.selection.least_risk, self.selection.skipped
        directives = DirectiveReader(unit, program, self.options.checks)
        for function in program.functions():
            directives.attach(function)
            sources.function = function
            if unit.handle is None or self.draws:
                found = check_at_risk(function, keeps, least_risk, skipped)
            else:
                found = check_binary_function(
                    function, self.selection.ignored, least_risk, skipped, self.selection.selected
                )
                if any(sources.is_ignored(each.rule, each.site) for each in found):
                    found = check_at_risk(function, keeps, least_risk, skipped)
            if known is not None and found:
                found = known.new_findings(function, found, least_risk, skipped)
            found.sort(key=lambda each: (each.site.address, each.site.line))
            findings = [sources.attach(each, describe(each, function, program)) for each in found]
            report.findings += findings
            report.unchecked += [describe_gap(gap, function, program) for gap in function.gaps]
            if self.draws:
                from wavefence.report.drawing import Drawing

                checked.drawings.append(Drawing(function, program, found, findings))
            report.instructions += _instruction_count(function)
            session.count_work(function)
            function.release()
        report.unchecked += [describe_gap(gap, None, program) for gap in program.gaps]
        checked.matched = sorted(directives.matched)
        checked.in_baseline = 0 if known is None else known.covered
        return checked

    def attempt(self, unit: Unit) -> Checked:
        """Like `check`, but whatever goes wrong is part of the result, so that a sweep goes on."""
        try:
            return self.check(unit)
        except WavefenceError as error:
            return _failure_from(error, unit)
        except Exception as error:
            return failure(unit, describe_crash(error))
