"""The Python API: its functions, and the `Report` that they return."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Final, TypedDict, Unpack

from wavefence.api.checking import (
    Checker,
    WorkgroupSize,
    failure,
    make_options,
    result_cache,
    unmatched_patterns,
)
from wavefence.api.inputs import checked_macros, for_gpus, target_ids
from wavefence.api.selection import FolderSettings, Selection
from wavefence.api.sweeping import Discovered, find_units, with_some_unit
from wavefence.errors import InputError, UsageError, did_you_mean
from wavefence.formats import files
from wavefence.formats.load import Unit, raw_unit, required_units, source_of
from wavefence.report.writer import Checked
from wavefence.results import CLEAN, FileReport, Finding, FixResult, Record, Skipped, Unchecked, worst_status

if TYPE_CHECKING:
    from concurrent.futures import Executor

Source = str | bytes | os.PathLike[str]
_NO_NAME: Final = "<source>"


class Options(TypedDict, total=False):
    """What the command line's options of the same names mean; `include` is `-I`, and `define` is `-D`."""

    mattr: str
    include: Sequence[str | os.PathLike[str]]
    defsym: Mapping[str, int]
    define: Mapping[str, str | int] | Sequence[str]
    compat: str | None
    select: Sequence[str]
    ignore: Sequence[str]
    workgroup_size: WorkgroupSize | None
    assume: str | Sequence[str]


class ReportOptions(Options, total=False):
    """Those of `check` and `sweep`. `fix` repairs an error whatever its risk."""

    risk: str | None
    offload_arch: str | Sequence[str] | None
    raw: bool
    cache: bool


class Report(Record):
    """The results for a source: one entry in `files` for a text, and one for each code object."""

    def __init__(self, files: list[FileReport], skipped: list[Skipped] | None = None) -> None:
        self.files = files
        self.skipped = skipped or []

    @property
    def findings(self) -> list[Finding]:
        return [finding for file in self.files for finding in file.findings]

    @property
    def unchecked(self) -> list[Unchecked]:
        return [gap for file in self.files for gap in file.unchecked]

    @property
    def ok(self) -> bool:
        """Whether all of it was checked and has no error."""
        return self.exit_status() == CLEAN

    def exit_status(self, strict: bool = False) -> int:
        """What `wavefence check` exits with: 0 clean, 1 faults, 2 unreadable, 3 not fully checked."""
        return worst_status(*[file.exit_status(strict) for file in self.files])

    def __str__(self) -> str:
        from wavefence.report.text import as_text

        return as_text(self.files, self.skipped)


def _as_list(given: Iterable[str | os.PathLike[str]] | os.PathLike[str] | None) -> list[str]:
    """Accept one name in place of a list, since a str would otherwise be iterated by character."""
    return [os.fsdecode(each) for each in ([given] if isinstance(given, str | os.PathLike) else given or ())]


def _symbols(defsym: Mapping[str, int] | None) -> dict[str, int]:
    try:
        return {name: operator.index(value) for name, value in dict(defsym or {}).items()}
    except (TypeError, ValueError):
        raise UsageError(f"defsym takes a dict of names and integers, not {defsym!r}") from None


def _macros(define: Mapping[str, str | int] | Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(define, Mapping):
        return checked_macros(
            f"{name}={int(value) if isinstance(value, bool) else value}" for name, value in define.items()
        )
    return checked_macros(_as_list(define))


def _facts(assume: str | Sequence[str] | None) -> list[str]:
    facts = [assume] if isinstance(assume, str) else assume or []
    if not isinstance(facts, list | tuple) or not all(isinstance(each, str) for each in facts):
        raise UsageError(f"assume takes a list of strings such as 'gemm_*: K > 1', not {assume!r}")
    return list(facts)


def _warn(problem: str) -> None:
    """At the line that called the public function."""
    if problem:
        import warnings

        warnings.warn(problem, stacklevel=3)


def _report(checker: Checker, results: list[Checked], skipped: list[Skipped]) -> tuple[Report, str]:
    matched = [each for checked in results for each in checked.matched]
    return Report([each.report for each in results], skipped), unmatched_patterns([checker.options], matched)


def _checker(mcpu: str | None, options: Options, risk: str | None = None, cache: bool = False) -> Checker:
    known = list(Options.__annotations__)
    for name in options:
        if name not in known:
            raise TypeError(f"unexpected keyword argument '{name}'{did_you_mean(name, [*known, 'mcpu'])}")
    mattr, include = _as_list(options.get("mattr")), _as_list(options.get("include"))
    symbols = _symbols(options.get("defsym"))
    size, assume = options.get("workgroup_size"), _facts(options.get("assume"))
    reading = make_options(mcpu, mattr, include, symbols, options.get("compat"), size, assume)
    reading.macros = _macros(options.get("define"))
    selection = Selection(_as_list(options.get("select")), _as_list(options.get("ignore")), risk)
    return Checker(reading, selection, cache=result_cache(cache))


def prepare(mcpu: str | None = None, **options: Unpack[ReportOptions]) -> tuple[Checker, list[str], bool]:
    """The checker, the GPUs of `offload_arch`, and `raw`. Raises UsageError."""
    gpus, is_raw = target_ids(_as_list(options.pop("offload_arch", None))), options.pop("raw", False)
    return _checker(mcpu, options, options.pop("risk", None), options.pop("cache", False)), gpus, is_raw


def _path_of(source: os.PathLike[str]) -> str:
    """Only the command line takes `-` for standard input."""
    path = os.fspath(source)
    return os.path.join(os.curdir, path) if path == files.STANDARD_STREAM else path


def _find(paths: list[str], checker: Checker, gpus: list[str], is_raw: bool) -> Discovered:
    settings = FolderSettings(include=checker.options.include_folders)
    return find_units(paths, lambda folder: settings, lambda folder: gpus, is_raw)


def _units(source: str | bytes) -> list[Unit]:
    if isinstance(source, bytes | bytearray | memoryview):
        return required_units(_NO_NAME, bytes(source))
    if not isinstance(source, str):
        raise TypeError(f"the source must be str, bytes or a Path, not {type(source).__name__}")
    if "\n" not in source and os.path.isfile(source):
        raise UsageError(f"a str is the text itself; for the file, pass pathlib.Path({source!r})")
    try:
        return [Unit(_NO_NAME, files.encode_text(source))]
    except UnicodeEncodeError as error:
        raise InputError(f"this is not text: {error.reason}", _NO_NAME) from None


def _one_unit(source: Source) -> Unit:
    return required_units(_path_of(source))[0] if isinstance(source, os.PathLike) else _units(source)[0]


def check(source: Source, mcpu: str | None = None, **options: Unpack[ReportOptions]) -> Report:
    """Check text (`str`), the content of a file (`bytes`), or a file or folder (`Path`).

    Raises InputError if it cannot be read. What was read but not understood is in `unchecked`.
    """
    report, unmatched = check_part(source, mcpu, **options)
    _warn(unmatched)
    return report


def check_part(
    source: Source, mcpu: str | None = None, **options: Unpack[ReportOptions]
) -> tuple[Report, str]:
    """Returns the warning for `assume` patterns that fit no kernel, since another part may have theirs."""
    checker, gpus, is_raw = prepare(mcpu, **options)
    if isinstance(source, os.PathLike):
        found = _find([_path_of(source)], checker, gpus, is_raw)
    elif not is_raw:
        found = with_some_unit(Discovered(*for_gpus(_units(source), gpus)))
    elif isinstance(source, str):
        raise UsageError("with raw, the source is bytes or a Path, not a str")
    else:
        found = Discovered([raw_unit(_NO_NAME, bytes(memoryview(source)))], [])
    return _report(checker, [checker.check(unit) for unit in found.units], found.skipped)


def fix(
    source: Source,
    mcpu: str | None = None,
    tighten: bool = False,
    *,
    strict: bool = False,
    **options: Unpack[Options],
) -> FixResult:
    """Return assembly or MIR with its errors repaired, and with `strict` its warnings. No file is written.

    Raises UncheckedError if not all of it is understood, and FixError if it cannot be made right.
    """
    from wavefence.api.fixing import Fixer

    checker = _checker(mcpu, options)
    fixer = Fixer(_one_unit(source), checker.options, strict, checker.selection)
    result = fixer.run(tighten)
    _warn(unmatched_patterns([checker.options], fixer.matched))
    return result


def run_passes(
    source: Source, passes: Sequence[str], mcpu: str | None = None, *, flags: Sequence[str] = ()
) -> str:
    """Return MIR after these passes, as `wavefence llc -run-pass` prints it. `flags` are llc's."""
    from wavefence.llc.driver import run_passes as driver
    from wavefence.llc.driver.arguments import LlcArguments

    unit = _one_unit(source)
    text = files.decode_text(source_of(unit), unit.path).removeprefix("\ufeff")
    words = [
        f"-run-pass={','.join(_as_list(passes))}",
        *([f"-mcpu={mcpu}"] if mcpu else []),
        *_as_list(flags),
    ]
    arguments = LlcArguments(words)
    if arguments.positionals:
        raise UsageError(f"'{arguments.positionals[0]}' is not a flag")
    names = driver.requested_passes(arguments)
    driver.check_options(arguments, names)
    return driver.run_passes(text, unit.path, names, arguments)


def _reports_from(executor: "Executor", checker: Checker, units: list[Unit]) -> Iterator[Checked]:
    futures = []
    try:
        for unit in units:
            futures.append(executor.submit(Checker.attempt, checker, unit))
        for unit, future in zip(units, futures, strict=True):
            try:
                yield future.result()
            except Exception as error:  # each executor has its own exception for a lost worker
                yield failure(unit, f"its worker failed: {error!r}")
    finally:
        for future in futures:
            future.cancel()


def sweep(
    paths: Iterable[str | os.PathLike[str]],
    mcpu: str | None = None,
    *,
    executor: "Executor | None" = None,
    **options: Unpack[ReportOptions],
) -> Report:
    """Check files and folders, with one task on the executor for each source file or code object.

    The workers must see the same paths. A file that cannot be read raises nothing: its entry has `error`.
    """
    checker, gpus, is_raw = prepare(mcpu, **options)
    units, skipped = _find(_as_list(paths), checker, gpus, is_raw)
    results = map(checker.attempt, units) if executor is None else _reports_from(executor, checker, units)
    report, unmatched = _report(checker, list(results), skipped)
    _warn(unmatched)
    return report
