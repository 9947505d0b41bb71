"""Importing a part of wavefence only when it is needed. Even importlib would lengthen the start-up."""

from typing import Any


def load(module: str, name: str) -> Any:
    """`module` is named from the package down, as in `report.html`."""
    return getattr(__import__("wavefence." + module, fromlist=[name]), name)
