"""Checking many paths: finding their units, and sharing those out among processes."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import groupby
from typing import Final, NamedTuple

from wavefence.api.checking import Checker, failure
from wavefence.api.inputs import for_gpus
from wavefence.api.selection import FolderSettings
from wavefence.errors import InputError
from wavefence.formats.load import Unit, raw_unit, required_units
from wavefence.report.writer import Checked
from wavefence.results import Skipped

Task = tuple[Checker, Unit]
_BYTES_WORTH_A_POOL: Final = 256 << 10  # less input is checked faster than workers start


class Discovered(NamedTuple):
    units: list[Unit]
    skipped: list[Skipped]


def _source_files(units: Iterable[Unit]) -> list[str]:
    return [each.path for each in units if each.handle is None and each.content is None and not each.problem]


def _named_units(path: str, is_raw: bool) -> list[Unit]:
    try:
        return [raw_unit(path)] if is_raw else required_units(path)
    except InputError as error:
        return [Unit(error.file or path, problem=error.message)]


def with_some_unit(found: Discovered) -> Discovered:
    """A run that would skip everything must not pass for clean."""
    if found.units or not found.skipped:
        return found
    first, *others = found.skipped
    return Discovered([Unit(first.path, problem=first.reason)], others)


def find_units(
    paths: Iterable[str],
    settings_of: Callable[[str], FolderSettings],
    gpus_of: Callable[[str], Sequence[str]] = lambda folder: (),
    is_raw: bool = False,
) -> Discovered:
    """In the order of the paths. One that cannot be read gives a unit that says so when it is opened.

    `settings_of` and `gpus_of` are asked about each folder. A file that was named is skipped only if it
    has no code for those GPUs.
    """
    units: list[Unit] = []
    named: list[Unit] = []
    searched: list[Unit] = []
    skipped: list[Skipped] = []
    other_gpus: list[Skipped] = []
    for path in paths:
        if not os.path.isdir(path):
            new = _named_units(path, is_raw)
            named += new
        elif is_raw:
            new = [Unit(path, problem="--raw takes files, since nothing tells machine code in a folder")]
        else:
            from wavefence.api.folders import search_folder

            entries = list(search_folder(path, settings_of))
            skipped += [each for each in entries if isinstance(each, Skipped)]
            new = [each for each in entries if isinstance(each, Unit)]
            searched += new
            new = new or [Unit(path, problem="this folder holds no AMD GPU code")]
        for file, group in groupby(new, lambda unit: unit.archive or unit.path):
            kept, left_out = for_gpus(list(group), gpus_of(os.path.dirname(file)))
            units += kept
            other_gpus += left_out
    if sources := _source_files(searched):
        from wavefence.api.folders import includers

        parts = includers(_source_files(named), sources, settings_of)
        skipped += [Skipped(path, f"it is included by {whole}") for path, whole in parts.items()]
        units = [each for each in units if each.path not in parts]
    return with_some_unit(Discovered(units, other_gpus + skipped))


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_worth_a_pool(units: list[Unit]) -> bool:
    size = 0
    for unit in units:
        size += os.path.getsize(unit.path) if os.path.isfile(unit.path) else len(unit.content or b"")
        if size >= _BYTES_WORTH_A_POOL:
            return True
    return False


def _attempt(task: Task) -> Checked:
    checker, unit = task
    return checker.attempt(unit)


def _worker_died(task: Task, ending: str) -> Checked:
    return failure(task[1], f"the process that was checking it died with {ending}")


def check_all(tasks: list[Task], jobs: int) -> Generator[Checked, None, None]:
    """The results in the order of the tasks. With `jobs` 0, all cores are used if that pays."""
    if len(tasks) > 1 and not jobs and _is_worth_a_pool([unit for _, unit in tasks]):
        jobs = _core_count()
    if len(tasks) < 2 or jobs < 2:
        return (_attempt(task) for task in tasks)
    from wavefence.api.pool import Pool

    return Pool(_attempt, _worker_died, tasks, jobs).results()
