"""A generated program as a tree of statements, any of which can be taken out."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .dialect import Dialect

ACCESS, WAIT, BARRIER, LOOP, BRANCH, MASK, OTHER = (
    "access",
    "wait",
    "barrier",
    "loop",
    "branch",
    "mask",
    "other",
)


@dataclass(eq=False)
class Statement:
    role: str
    head: list
    body: list = field(default_factory=list)
    tail: list = field(default_factory=list)


def lines_of(statements):
    return [line for each in statements for line in (*each.head, *lines_of(each.body), *each.tail)]


def walk(statements, outer=()):
    """Yields each statement's list, its index there, and the roles of the statements round it."""
    for index, each in enumerate(statements):
        yield statements, index, outer
        yield from walk(each.body, (*outer, each.role))


def _with_less(statements):
    for index, each in enumerate(statements):
        before, after = statements[:index], statements[index + 1 :]
        yield before + after
        # A body needs its loop's counter, and the arms of an if-else need each other's labels.
        if each.body and each.role not in (LOOP, OTHER):
            yield before + each.body + after
        for body in _with_less(each.body):
            yield [*before, replace(each, body=body), *after]


@dataclass
class Program:
    dialect: Dialect
    size: tuple
    definitions: (
        list  # (a pattern for some registers, the lines that set them); only those in use are written
    )
    statements: list
    inputs: Callable  # see `Control.inputs`

    @property
    def text(self):
        lines = [*lines_of(self.statements), "s_endpgm"]
        for pattern, definition in reversed(self.definitions):
            if re.search(rf"\b({pattern})\b", "\n".join(lines)):
                lines = definition + lines
        entry = ["global_wb", "v_nop"] if self.dialect.has_async else []
        return self.dialect.file(entry + lines, self.size)

    def smaller(self):
        """The programs with one statement less."""
        return (replace(self, statements=statements) for statements in _with_less(self.statements))
