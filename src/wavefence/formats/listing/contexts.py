"""The graph that a walk builds. Code that is shared by several callers is in it once for each.

Contexts only keep callers apart. Where a return goes is decided by the value of its registers, as
for any jump, so the graph is complete however few contexts there are.
"""

from wavefence.formats.listing.values import Value, Values


class Node:
    """A position that is branched to, in one context."""

    def __init__(self, context: "Context", start: int, values: Values) -> None:
        self.context = context
        self.start = start
        self.values = values
        self.is_queued = False


class Exit:
    """Where the instruction that ends a run may go, in one context."""

    def __init__(self) -> None:
        self.successors: list[Node] = []  # of a conditional branch: taken, then not taken
        self.to_function = False
        self.to_unknown = False  # an address that came from outside the function
        self.is_lost = False  # an address that may be in the function, but was not worked out


class Context:
    """The function itself, or one call of a subroutine; or a variant of either (see `resuming`)."""

    def __init__(self, parent: "Context | None", call: int, number: int) -> None:
        self.parent = parent
        self.call = call  # its position
        self.number = number
        self.depth: int = parent.depth + 1 if parent else 0
        self.nodes: dict[int, Node] = {}  # by start
        self.exits: dict[int, Exit] = {}  # by the position of the instruction
        self.callees: dict[int, Context] = {}  # by the position of the call
        self.variants: dict[tuple[Value, ...], Context] = {(): self}  # shared by them all

    def opened_by(self, call: int) -> "Context | None":
        context = self
        while context.parent is not None:
            if context.call == call:
                return context
            context = context.parent
        return None
