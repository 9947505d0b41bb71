"""The one owner of all that is worked out once and kept."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Final, TypeVar

Key = TypeVar("Key")
Kept = TypeVar("Kept")


class Context:
    """Holds caches, the decoder and each function's analyses, for one thread. Two contexts share nothing.

    Whatever is kept is asked for by the class or function that makes it, so this module knows none of them.
    """

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}
        self._by_key: dict[object, dict[object, Any]] = {}
        self._resources = ExitStack()

    def get(self, make: Callable[[], Kept]) -> Kept:
        """What `make` gave when it was first asked for."""
        if make not in self._kept:
            self._kept[make] = make()
        kept: Kept = self._kept[make]
        return kept

    def get_for(self, make: Callable[[Key], Kept], key: Key) -> Kept:
        """The same, for each key, such as a target or a function."""
        kept = self._by_key.get(key)
        if kept is None:
            kept = self._by_key[key] = {}
        if make not in kept:
            kept[make] = make(key)
        found: Kept = kept[make]
        return found

    def forget(self, key: object) -> None:
        self._by_key.pop(key, None)

    def on_close(self, close: Callable[[], object]) -> None:
        self._resources.callback(close)

    def close(self) -> None:
        """End its processes and drop all that it keeps. It can be used again afterwards."""
        self._resources.close()
        self._kept.clear()
        self._by_key.clear()


INTERIM: Final = Context()  # SHIM
