"""A trie of paths, so that what is worked out along one path serves all that start as it does."""

from collections.abc import Callable

from wavefence.ir.function import Block


class Prefix:
    """The first `length` blocks of `path`."""

    def __init__(self, path: list[Block], before: "Prefix | None") -> None:
        self.path = path
        self.before = before
        self.length: int = 1 if before is None else before.length + 1
        self.block = path[self.length - 1]
        self.onward: dict[Block, Prefix] = {}

    def since(self, is_known: Callable[["Prefix"], bool]) -> tuple["Prefix | None", list["Prefix"]]:
        """The longest of its prefixes that is known, and those that are longer, in order."""
        unknown: list[Prefix] = []
        prefix: Prefix | None = self
        while prefix is not None and not is_known(prefix):
            unknown.append(prefix)
            prefix = prefix.before
        unknown.reverse()
        return prefix, unknown


class Prefixes:
    def __init__(self) -> None:
        self._latest: dict[tuple[Block, int, Block], Prefix] = {}  # by first block, length and last block
        self._roots: dict[Block, Prefix] = {}

    def _known_start(self, path: list[Block]) -> Prefix:
        """Looked for from the path's end, where a path mostly parts from the one before it."""
        for length in range(len(path), 1, -1):
            prefix = self._latest.get((path[0], length, path[length - 1]))
            if prefix is not None:
                if prefix.path is path or prefix.path[:length] == path[:length]:
                    return prefix
                break
        if path[0] not in self._roots:
            self._roots[path[0]] = Prefix(path, None)
        return self._roots[path[0]]

    def of(self, path: list[Block]) -> Prefix:
        """The path must not be changed afterwards."""
        prefix = self._known_start(path)
        for block in path[prefix.length :]:
            if block not in prefix.onward:
                prefix.onward[block] = Prefix(path, prefix)
            prefix = prefix.onward[block]
            self._latest[path[0], prefix.length, block] = prefix
        return prefix
