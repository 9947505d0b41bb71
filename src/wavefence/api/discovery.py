"""From the paths that were named to the units to check."""

import os
from collections.abc import Iterable, Sequence

from wavefence.errors import InputError
from wavefence.formats.load import Unit, required_units


def find_units(paths: Iterable[str], exclude: Sequence[str] = ()) -> list[Unit]:
    """In the order of the paths. One that cannot be read gives a unit that says so when it is opened.

    `exclude` holds patterns for what to leave out of folders.
    """
    units: list[Unit] = []
    for path in paths:
        if os.path.isdir(path):
            from wavefence.api.folders import units_in_folder

            found = list(units_in_folder(path, exclude))
            units += found or [Unit(path, problem="this folder holds no AMD GPU code")]
            continue
        try:
            units += required_units(path)
        except InputError as error:
            units.append(Unit(error.file or path, problem=error.message))
    return units
