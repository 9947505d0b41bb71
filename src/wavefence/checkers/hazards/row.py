"""What a hazard is: a producer leaves something at risk, and a consumer comes for it too soon."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Final

from wavefence.checkers.hazards.sides import Side, Test
from wavefence.checkers.hazards.terms import NEVER, WAIT_STATES, Clock
from wavefence.checkers.rule import Rule
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target

# Whom a row serves. Nearly all serve both.
PASS: Final = 1
CHECK: Final = 2

# How sure it is that a broken rule does harm.
HARMLESS: Final = 0
DISPUTED: Final = 1
UNDECIDED: Final = 2
CERTAIN: Final = 3

# What `Pattern.step` returns to end a path.
Progress = tuple[int, ...]
FOUND: Final[Progress] = (-1,)
GONE: Final[Progress] = (-2,)


class Doubt:
    """A case in which `check` grades a fault down. The pass repairs it all the same."""

    def __init__(
        self,
        grade: int,
        reason: str,
        test: Callable[[Instruction, Instruction, int, Target], bool] | None,
        from_distance: Callable[[Instruction], int] | None = None,
    ) -> None:
        self.grade = grade
        self.reason = reason
        self.test = test  # of producer, consumer and the units that they share; None means always
        self.from_distance = from_distance  # by the producer; a nearer consumer is in no doubt


class Between:
    """How many instructions of one sort lie on the way, the producer included."""

    def __init__(self, test: Test, at_least: int = 0, at_most: int = 0) -> None:
        self.test = test
        self.at_least = at_least
        self.at_most = at_most  # 0 for no limit


class Pattern:
    """For a hazard that takes more than two instructions: a small machine that reads code backwards.

    `start` is given the consumer. `step` is given each earlier instruction, and whether the row's
    `cleared_by` holds for it. The row's producer then only says where it is worth looking.
    """

    def __init__(
        self,
        start: Callable[[Instruction], Progress],
        step: Callable[[Progress, Instruction, bool], Progress],
    ) -> None:
        self.start = start
        self.step = step


class Fault:
    """A hazard that bites at the instruction in hand."""

    def __init__(self, hazard: "Hazard", producer: Site | None, shared: int, there: int, needed: int) -> None:
        self.hazard = hazard
        self.producer = producer
        self.shared = shared  # register units
        self.there = there  # ticks of the row's clock
        self.needed = needed
        self.missing = hazard.ended_by_nops or needed - there
        self.doubt: Doubt | None = None
        self.grade = CERTAIN
        self.path: list[Block] = []  # from the producer's block to the consumer's


class Editor(ABC):
    """The code around a consumer, as a remedy sees it."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.sites: list[Site] = []  # of the consumer's block
        self.position = 0  # of the consumer; edits keep it true

    @property
    def consumer(self) -> Instruction:
        return self.sites[self.position].instruction

    @abstractmethod
    def before(self, instructions: list[Instruction]) -> None: ...

    @abstractmethod
    def before_with_remedies(self, instruction: Instruction) -> None:
        """Insert an instruction that may have hazards of its own."""

    @abstractmethod
    def after(self, instructions: list[Instruction]) -> None: ...

    @abstractmethod
    def at_entry(self, instruction: Instruction) -> None: ...

    @abstractmethod
    def replace(self, position: int, instruction: Instruction | None) -> None:
        """Change or delete the consumer, or an earlier instruction of its block."""

    @abstractmethod
    def wait(self, immediate: int) -> None:
        """Have an s_waitcnt_depctr with this immediate run before the consumer."""


Remedy = Callable[[Editor, Fault], None]


class Hazard:
    """One row. Several may share a `Rule`.

    The consumer is at fault if, on some path, a producer that shares register units with it lies
    fewer than `distance` ticks of `clock` before it, with nothing between that clears the hazard.
    A producer hides older ones, for the units that it has itself.
    """

    def __init__(
        self,
        rule: Rule,
        producer: Side | None,
        consumer: Side,
        distance: int = 0,
        *,
        clock: Clock = WAIT_STATES,
        needs: Callable[[Instruction, Instruction, Target], int] | None = None,
        lasts: Callable[[Opcode, Target], int] | None = None,
        meets: Callable[[Instruction, Instruction], bool] | None = None,
        cleared_by: Test | None = None,
        also_cleared_by: Test | None = None,
        hidden_by: Side | None = None,
        also_hidden_by: Side | None = None,
        between: Between | None = None,
        pattern: Pattern | None = None,
        remedy: Remedy | None = None,
        ended_by_nops: int = 0,
        doubts: list[Doubt] | None = None,
        only: Callable[[Target], bool] | None = None,
        exposed: Callable[[Function], int] | None = None,
        serves: int = PASS | CHECK,
    ) -> None:
        self.rule = rule
        self.producer = producer  # None if the consumer is at fault whatever came before
        self.consumer = consumer
        self.distance = distance or 1  # without one, the hazard lasts until something clears it
        self.clock = clock if distance else NEVER
        self.needs = needs  # the distance for one pair, where that varies; `distance` is then the most
        self.lasts = lasts  # only for speed: the most that `needs` gives with this producer
        self.meets = meets  # a further condition on the pair
        self.cleared_by = cleared_by
        self.also_cleared_by = also_cleared_by  # `check` accepts this, but the pass does not rely on it
        self.hidden_by = hidden_by  # other instructions that hide older producers
        self.also_hidden_by = also_hidden_by  # instead, for `check` alone
        self.between = between
        self.pattern = pattern
        self.remedy = remedy  # None means s_nop
        self.ended_by_nops = ended_by_nops  # how many do, where it is not the rest of the distance
        self.doubts = doubts or []  # the first that holds counts
        self.only = only  # narrows the rule's GPUs
        self.exposed = exposed  # the units that can be at risk in a function, if not all
        self.serves = serves

    def applies(self, target: Target) -> bool:
        only = self.only
        return self.rule.applies(target) and (only is None or only(target))
