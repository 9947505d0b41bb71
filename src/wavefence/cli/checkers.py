"""From a command's options and each folder's settings to the `Checker` of a file."""

import os
from typing import TYPE_CHECKING

from wavefence.api.checking import Checker, result_cache
from wavefence.api.inputs import target_ids
from wavefence.api.selection import FolderSettings, Selection
from wavefence.cli import options
from wavefence.cli.settings import Settings
from wavefence.formats.load import Unit

if TYPE_CHECKING:
    from wavefence.api.baseline import Baseline


def _known_baseline(path: str | None) -> "Baseline | None":
    if not path:
        return None
    from wavefence.api.baseline import Baseline

    baseline = Baseline(path)
    baseline.read()
    return baseline


class Checkers:
    """A `Checker` for each settings file, made when a unit first needs it."""

    def __init__(
        self, settings: Settings, new_baseline: "Baseline | None" = None, draws: bool = False
    ) -> None:
        self._draws = draws
        self._settings = settings
        self._new_baseline = new_baseline
        self._made: dict[str, Checker] = {}

    def settings_of(self, folder: str) -> FolderSettings:
        arguments = self._settings.of(folder)
        return FolderSettings(arguments.exclude, arguments.include)

    def gpus_of(self, folder: str) -> list[str]:
        return target_ids(self._settings.of(folder).offload_arch)

    def for_unit(self, unit: Unit) -> tuple[Checker, bool]:
        """Its checker, and whether `strict` applies to it."""
        folder = os.path.dirname(unit.archive or unit.path)
        file, arguments = self._settings.file_for(folder), self._settings.of(folder)
        if file not in self._made:
            selection = Selection(arguments.select, arguments.ignore, arguments.risk)
            reading = options.read_options(arguments)
            baseline = self._new_baseline or _known_baseline(arguments.baseline)
            cache = result_cache(not arguments.no_cache)
            self._made[file] = Checker(reading, selection, self._draws, baseline, cache)
        return self._made[file], arguments.strict
