"""The words of truth tables, apart from the conditions that they are over.

Lane masks combine in the same few ways throughout a library, so each way is worked out once. Where two tables
meet, a *selection* says which of all their conditions one of them has: it is a bit for each, first lowest.
"""

from wavefence.isa.arithmetic import WORD, fold


class Rows:
    """A word for each outcome of some conditions. There is one object for each, so compare with `is`."""

    def __init__(self, words: list[int]) -> None:
        self.words = words  # the first condition gives the lowest bit of an index
        self.certain_bits = WORD
        self.possible_bits = 0
        for word in words:
            self.certain_bits &= word
            self.possible_bits |= word
        self.is_all_or_none = set(words) == {0, WORD}


class Reduced:
    """Some rows, less the conditions that make no difference to them."""

    def __init__(self, rows: Rows, kept: int) -> None:
        self.rows = rows
        self.kept = kept  # a selection


def _ignores(words: list[int], bit: int) -> bool:
    """Whether a truth table is the same with this bit of its index set and clear."""
    for index in range(len(words)):
        if not index & bit and words[index] != words[index | bit]:
            return False
    return True


class TruthTables:
    def __init__(self) -> None:
        self._rows: dict[tuple[int, ...], Rows] = {}
        self._constants: dict[int, Rows] = {}
        self._reduced: dict[tuple[int, ...], Reduced] = {}
        self._spread: dict[tuple[Rows, int, int], list[int]] = {}
        self._combined: dict[tuple[int, Rows, int, Rows, int], Reduced] = {}

    def size(self) -> int:
        return len(self._reduced) + len(self._spread) + len(self._combined)

    def _shared(self, words: list[int]) -> Rows:
        key = tuple(words)
        rows = self._rows.get(key)
        if rows is None:
            rows = self._rows[key] = Rows(words)
        return rows

    def constant(self, word: int) -> Rows:
        rows = self._constants.get(word)
        if rows is None:
            rows = self._constants[word] = self._shared([word])
        return rows

    def reduced(self, words: list[int]) -> Reduced:
        key = tuple(words)
        reduced = self._reduced.get(key)
        if reduced is None:
            kept = len(words) - 1
            for position in range(kept.bit_length() - 1, -1, -1):
                if _ignores(words, 1 << position):
                    kept ^= 1 << position
                    words = [word for index, word in enumerate(words) if not index >> position & 1]
            reduced = self._reduced[key] = Reduced(self._shared(words), kept)
        return reduced

    def spread(self, rows: Rows, selection: int, conditions: int) -> list[int]:
        """The words of these rows over more conditions."""
        words = self._spread.get((rows, selection, conditions))
        if words is None:
            indexes = [0]
            own = 0
            for position in range(conditions):
                if selection >> position & 1:
                    indexes += [index | 1 << own for index in indexes]
                    own += 1
                else:
                    indexes *= 2
            words = self._spread[rows, selection, conditions] = [rows.words[index] for index in indexes]
        return words

    def combined(self, operation: int, left: Rows, mine: int, right: Rows, theirs: int) -> Reduced:
        """`mine` and `theirs` are the selections of the two, which together have all conditions."""
        key = (operation, left, mine, right, theirs)
        reduced = self._combined.get(key)
        if reduced is None:
            conditions = (mine | theirs).bit_length()
            lefts, rights = self.spread(left, mine, conditions), self.spread(right, theirs, conditions)
            words = [fold(operation, lefts[at], rights[at]) for at in range(len(lefts))]
            reduced = self._combined[key] = self.reduced(words)
        return reduced
