"""Settings from `wavefence.toml` or pyproject.toml's `[tool.wavefence]`, under those of the command line."""

import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Final

from wavefence.api.reading import make_options
from wavefence.api.selection import Selection
from wavefence.errors import InputError, UsageError, did_you_mean
from wavefence.formats import files

VERSION: Final = 1
_PYPROJECT: Final = "pyproject.toml"
_TYPES: Final[dict[str, type]] = {
    "version": int, "mcpu": str, "mattr": str, "compat": str, "include": list, "defsym": dict, "select": list,
    "ignore": list, "strict": bool, "baseline": str, "exclude": list, "jobs": int, "max-findings": int,
}  # fmt: skip
_TYPE_NAMES: Final = {
    int: "a whole number",
    str: "a string",
    bool: "true or false",
    list: "a list of strings",
    dict: "a table of whole numbers",
}


def _folders_up_from(path: str) -> Iterator[str]:
    yield path
    while os.path.dirname(path) != path:
        path = os.path.dirname(path)
        yield path


def _mentions_us(project: bytes) -> bool:
    """Most projects' files have nothing for us, and the parser takes long to import."""
    squeezed = project.translate(None, b"\"' \t")
    return b"tool.wavefence" in squeezed or (b"[tool]" in squeezed and b"\nwavefence" in squeezed)


def _find(inputs: list[str]) -> str | None:
    """The nearest above all the inputs, or else above the working folder."""
    shared = os.path.commonpath([os.path.abspath(path) for path in inputs])
    for folder in dict.fromkeys([*_folders_up_from(shared), *_folders_up_from(os.getcwd())]):
        own, project = os.path.join(folder, "wavefence.toml"), os.path.join(folder, _PYPROJECT)
        if os.path.isfile(own):
            return own
        if os.path.isfile(project) and _mentions_us(files.read_bytes(project)):
            return project
    return None


def _is_valid(value: Any, kind: type) -> bool:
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
        tools = settings.get("tool", {})
        settings = tools.get("wavefence", {}) if isinstance(tools, dict) else tools
    if not isinstance(settings, dict):
        raise InputError("tool.wavefence must be a table", path)
    version = settings.get("version", VERSION)
    if isinstance(version, int) and version > VERSION:
        message = f"these settings are version {version}, and need a newer wavefence"
        raise InputError(f"{message}; this one reads version {VERSION}", path)
    for key, value in settings.items():
        if key not in _TYPES:
            raise InputError(f"unknown setting '{key}'{did_you_mean(key, list(_TYPES))}", path)
        if not _is_valid(value, _TYPES[key]):
            raise InputError(f"'{key}' takes {_TYPE_NAMES[_TYPES[key]]}", path)
    try:  # so that the error names the file in which the wrong name stands
        make_options(settings.get("mcpu"), compat=settings.get("compat"))
        Selection(settings.get("select", ()), settings.get("ignore", ()))
    except UsageError as error:
        raise InputError(str(error), path) from None
    return settings


def _as_argument(key: str, value: Any, folder: str) -> Any:
    """Paths are relative to the settings' own folder."""
    if key == "defsym":
        return [f"{name}={number}" for name, number in value.items()]
    if key == "mattr":
        return [value]
    if key == "include":
        return [os.path.relpath(os.path.join(folder, each)) for each in value]
    if key == "exclude":
        return [os.path.normpath(os.path.join(folder, each)) if "/" in each else each for each in value]
    return os.path.relpath(os.path.join(folder, value)) if key == "baseline" else value


def apply_settings(arguments: SimpleNamespace, inputs: list[str]) -> None:
    """Fill in what the command line left open. Lists add up, but `--select` overrides both lists of rules."""
    path = None if arguments.no_config else arguments.config or _find(inputs)
    if path is None:
        return
    values = vars(arguments)
    overridden = ("select", "ignore") if values.get("select") else ()
    for key, stored in _read(path).items():
        name = key.replace("-", "_")
        if name not in values or name in overridden:
            continue
        value = _as_argument(key, stored, os.path.dirname(os.path.abspath(path)))
        if isinstance(value, list):  # the first folder and the last definition count
            values[name] = values[name] + value if key == "include" else value + values[name]
        elif values[name] is None or values[name] is False:
            values[name] = value
