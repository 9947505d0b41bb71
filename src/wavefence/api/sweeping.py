"""Checking many units, in this process or in several."""

import os
from collections.abc import Generator
from typing import Final

from wavefence.api.checking import Checked, Checker, failure
from wavefence.formats.load import Unit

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


def _lost(unit: Unit, ending: str) -> Checked:
    return failure(unit, f"the process that was checking it died with {ending}")


def check_all(checker: Checker, units: list[Unit], jobs: int) -> Generator[Checked, None, None]:
    """In order. With `jobs` 0, all cores are used if that pays."""
    if len(units) > 1 and not jobs and _is_much(units):
        jobs = _core_count()
    if len(units) < 2 or jobs < 2:
        return (checker.attempt(unit) for unit in units)
    from wavefence.api.pool import Pool

    return Pool(checker.attempt, _lost, units, jobs).results()
