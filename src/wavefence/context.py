"""The owner of all caches and helper processes."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

Key = TypeVar("Key")
Kept = TypeVar("Kept")


class Context:
    """Holds caches, the decoder and each function's analyses, for one thread. Two contexts share nothing.

    A value is looked up by the class or function that makes it, so this module imports none of them.
    """

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}
        self._lasting: dict[object, Any] = {}
        self._by_key: dict[object, dict[object, Any]] = {}
        self._releases: dict[object, list[Callable[[], object]]] = {}
        self._resources = ExitStack()

    def get(self, make: Callable[[], Kept]) -> Kept:
        """The result of `make()`, which is called only the first time."""
        if make not in self._kept:
            self._kept[make] = make()
        kept: Kept = self._kept[make]
        return kept

    def get_lasting(self, make: Callable[[], Kept]) -> Kept:
        """The same for a value that bounds its own size, and so outlives `trim`."""
        if make not in self._lasting:
            self._lasting[make] = make()
        kept: Kept = self._lasting[make]
        return kept

    def get_for(self, make: Callable[[Key], Kept], key: Key) -> Kept:
        """The result of `make(key)`, cached for each key, such as a target or a function."""
        kept = self._by_key.get(key)
        if kept is None:
            kept = self._by_key[key] = {}
        if make not in kept:
            kept[make] = make(key)
        found: Kept = kept[make]
        return found

    def on_forget(self, key: object, release: Callable[[], object]) -> None:
        """For values with cycles, since the command runs without the cycle collector."""
        self._by_key.setdefault(key, {})
        self._releases.setdefault(key, []).append(release)

    def forget(self, key: object) -> None:
        self._by_key.pop(key, None)
        for release in self._releases.pop(key, []):
            release()

    def forget_instances(self, kind: type) -> None:
        for key in [each for each in self._by_key if isinstance(each, kind)]:
            self.forget(key)

    def on_close(self, close: Callable[[], object]) -> None:
        self._resources.callback(close)

    def drop_caches(self) -> None:
        """Forget every value. One that is still in use goes on working, since its process is not ended."""
        self._lasting.clear()
        self._kept.clear()
        self._by_key.clear()
        self._releases.clear()

    def end_processes(self) -> None:
        """Run the `on_close` callbacks. This is enough at exit, where freeing the caches only takes time."""
        self._resources.close()

    def trim(self) -> None:
        """Like `close`, but it keeps the lasting values."""
        lasting = self._lasting.copy()
        self.close()
        self._lasting = lasting

    def close(self) -> None:
        """End its processes and drop its caches. It can be used again afterwards."""
        self.end_processes()
        self.drop_caches()
