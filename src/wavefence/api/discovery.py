"""From the paths that were named to the units to check."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from wavefence.errors import InputError
from wavefence.formats.load import Unit, required_units
from wavefence.results import Skipped


class Scope(NamedTuple):
    """The settings that decide which of a folder's files are checked."""

    exclude: Sequence[str] = ()
    include: Sequence[str] = ()  # folders for `.include`


class Found(NamedTuple):
    units: list[Unit]
    skipped: list[Skipped]


def _source_files(units: Iterable[Unit]) -> list[str]:
    return [each.path for each in units if each.handle is None and each.content is None and not each.problem]


def find_units(paths: Iterable[str], scope_of: Callable[[str], Scope]) -> Found:
    """In the order of the paths. One that cannot be read gives a unit that says so when it is opened.

    `scope_of` is asked about each folder. A file that was named is never skipped.
    """
    units: list[Unit] = []
    named: list[Unit] = []
    searched: list[Unit] = []
    skipped: list[Skipped] = []
    for path in paths:
        if os.path.isdir(path):
            from wavefence.api.folders import search_folder

            entries = list(search_folder(path, scope_of))
            skipped += [each for each in entries if isinstance(each, Skipped)]
            new = [each for each in entries if isinstance(each, Unit)]
            searched += new
            units += new or [Unit(path, problem="this folder holds no AMD GPU code")]
            continue
        try:
            new = required_units(path)
        except InputError as error:
            new = [Unit(error.file or path, problem=error.message)]
        named += new
        units += new
    if sources := _source_files(searched):
        from wavefence.api.folders import includers

        parts = includers(_source_files(named), sources, scope_of)
        skipped += [Skipped(path, f"it is included by {whole}") for path, whole in parts.items()]
        units = [each for each in units if each.path not in parts]
    return Found(units, skipped)
