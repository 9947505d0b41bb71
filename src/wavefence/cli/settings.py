"""Settings from `wavefence.toml` or pyproject.toml's `[tool.wavefence]`, under those of the command line."""

import os
from argparse import Namespace
from typing import Any, Final

from wavefence.api.checking import make_options
from wavefence.api.inputs import checked_macros, target_ids
from wavefence.api.selection import Selection
from wavefence.errors import InputError, UsageError, did_you_mean
from wavefence.formats import files

VERSION: Final = 1
_PYPROJECT: Final = "pyproject.toml"
_TYPES: Final[dict[str, type]] = {
    "version": int, "mcpu": str, "mattr": str, "compat": str, "include": list, "defsym": dict, "select": list,
    "ignore": list, "strict": bool, "baseline": str, "exclude": list, "jobs": int, "max-findings": int,
    "risk": str, "workgroup-size": tuple, "define": list, "offload-arch": list, "no-cache": bool,
    "assume": list,
}  # fmt: skip
_TYPE_NAMES: Final = {
    int: "a whole number",
    str: "a string",
    bool: "true or false",
    list: "a list of strings",
    dict: "a table of whole numbers",
    tuple: "a whole number, or a list of up to three",
}


def _may_have_our_table(project: bytes) -> bool:
    """A quick test that saves importing tomllib, since most pyproject.toml files have no table for us."""
    squeezed = project.translate(None, b"\"' \t")
    return b"tool.wavefence" in squeezed or (b"[tool]" in squeezed and b"\nwavefence" in squeezed)


def _file_in(folder: str) -> str:
    own, project = os.path.join(folder, "wavefence.toml"), os.path.join(folder, _PYPROJECT)
    if os.path.isfile(own):
        return own
    return project if os.path.isfile(project) and _may_have_our_table(files.read_bytes(project)) else ""


def _is_valid(value: Any, kind: type) -> bool:
    if kind is tuple:  # a string is as on the command line
        return type(value) in (int, str) or (type(value) is list and all(type(each) is int for each in value))
    if isinstance(value, list):
        return kind is list and all(type(each) is str for each in value)
    if isinstance(value, dict):
        return kind is dict and all(type(each) is int for each in value.values())
    return type(value) is kind and not (isinstance(value, int) and value < 0)


def _read(path: str) -> dict[str, Any]:
    import tomllib

    try:
        settings = tomllib.loads(files.read_bytes(path).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not TOML: {error}", path) from None
    if os.path.basename(path) == _PYPROJECT or "tool" in settings:
        if os.path.basename(path) != _PYPROJECT and (stray := [key for key in settings if key in _TYPES]):
            raise InputError(f"'{stray[0]}' is outside [tool.wavefence]; move it in, or drop [tool]", path)
        tools = settings.get("tool", {})
        settings = tools.get("wavefence", {}) if isinstance(tools, dict) else tools
    if not isinstance(settings, dict):
        raise InputError("tool.wavefence must be a table", path)
    version = settings.get("version", VERSION)
    if isinstance(version, int) and version > VERSION:
        message = f"these settings are version {version}, and need a newer wavefence"
        raise InputError(f"{message}; this one reads version {VERSION}", path)
    for key in ("offload-arch", "assume"):
        if isinstance(settings.get(key), str):  # as on the command line
            settings[key] = [settings[key]]
    for key, value in settings.items():
        if key not in _TYPES:
            raise InputError(f"unknown setting '{key}'{did_you_mean(key, list(_TYPES))}", path)
        if not _is_valid(value, _TYPES[key]):
            raise InputError(f"'{key}' takes {_TYPE_NAMES[_TYPES[key]]}", path)
    try:  # so that the error names the file in which the wrong name stands
        make_options(
            settings.get("mcpu"),
            compat=settings.get("compat"),
            workgroup_size=settings.get("workgroup-size"),
            assume=settings.get("assume", ()),
        )
        Selection(settings.get("select", ()), settings.get("ignore", ()), settings.get("risk"))
        checked_macros(settings.get("define", ()))
        target_ids(settings.get("offload-arch", ()))
    except UsageError as error:
        raise InputError(str(error), path) from None
    return settings


def _as_argument(key: str, value: Any, folder: str) -> Any:
    """Paths are relative to the settings' own folder."""
    if key == "defsym":
        return [f"{name}={number}" for name, number in value.items()]
    if key == "workgroup-size" and isinstance(value, list):
        return tuple(value)  # a list would add to the command line's
    if key == "mattr":
        return [value]
    if key == "include":
        return [os.path.relpath(os.path.join(folder, each)) for each in value]
    if key == "exclude":
        return [os.path.normpath(os.path.join(folder, each)) if "/" in each else each for each in value]
    return os.path.relpath(os.path.join(folder, value)) if key == "baseline" else value


def _fill_in(arguments: Namespace, path: str) -> None:
    """Fill in what the command line left open. Lists add up, but those that pick rules or GPUs do not."""
    values = vars(arguments)
    overridden = ["select", "ignore"] if values.get("select") else []
    overridden += ["offload_arch"] if values.get("offload_arch") else []
    for key, stored in _read(path).items():
        name = key.replace("-", "_")
        if name not in values or name in overridden:
            continue
        value = _as_argument(key, stored, os.path.dirname(os.path.abspath(path)))
        if isinstance(value, list):  # the first include folder wins, but the last of other values
            values[name] = values[name] + value if key == "include" else value + values[name]
        elif values[name] is None or values[name] is False:
            values[name] = value


class Settings:
    """Each folder takes one settings file: the nearest above it, or else above the working folder."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._nearest: dict[str, str] = {}
        self._merged: dict[str, Namespace] = {}

    def _above(self, folder: str) -> str:
        passed: list[str] = []
        while folder not in self._nearest:
            found = _file_in(folder)
            if found or os.path.dirname(folder) == folder:
                self._nearest[folder] = found
            else:
                passed.append(folder)
                folder = os.path.dirname(folder)
        self._nearest.update(dict.fromkeys(passed, self._nearest[folder]))
        return self._nearest[folder]

    def file_for(self, folder: str) -> str:
        """The settings file that applies in this folder, or ""."""
        if self._arguments.no_config:
            return ""
        return self._arguments.config or self._above(os.path.abspath(folder)) or self._above(os.getcwd())

    def of(self, folder: str) -> Namespace:
        """The command line's arguments, with that folder's settings under them."""
        path = self.file_for(folder)
        if path not in self._merged:
            self._merged[path] = Namespace(**vars(self._arguments))
            if path:
                _fill_in(self._merged[path], path)
        return self._merged[path]

    def shared_by(self, inputs: list[str]) -> Namespace:
        """The arguments and settings for the folder that holds all the inputs."""
        return self.of(os.path.commonpath([os.path.abspath(path) for path in inputs]))


def apply_settings(arguments: Namespace, inputs: list[str]) -> None:
    """For a command that reads one file."""
    vars(arguments).update(vars(Settings(arguments).shared_by(inputs)))
