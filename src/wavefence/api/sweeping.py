"""Checking many units, in this process or in several."""

import os
from collections.abc import Generator
from typing import Final

from wavefence.api.checking import Checked, Checker, failure
from wavefence.formats.load import Unit

Task = tuple[Checker, Unit]
_BYTES_WORTH_A_POOL: Final = 256 << 10  # less is done before the processes would have started


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_much(units: list[Unit]) -> bool:
    size = 0
    for unit in units:
        size += os.path.getsize(unit.path) if os.path.isfile(unit.path) else len(unit.content or b"")
        if size >= _BYTES_WORTH_A_POOL:
            return True
    return False


def _attempt(task: Task) -> Checked:
    checker, unit = task
    return checker.attempt(unit)


def _lost(task: Task, ending: str) -> Checked:
    return failure(task[1], f"the process that was checking it died with {ending}")


def check_all(tasks: list[Task], jobs: int) -> Generator[Checked, None, None]:
    """In order. With `jobs` 0, all cores are used if that pays."""
    if len(tasks) > 1 and not jobs and _is_much([unit for _, unit in tasks]):
        jobs = _core_count()
    if len(tasks) < 2 or jobs < 2:
        return (_attempt(task) for task in tasks)
    from wavefence.api.pool import Pool

    return Pool(_attempt, _lost, tasks, jobs).results()
