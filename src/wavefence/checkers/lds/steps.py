"""The steps that the waves run: the part of a function that has a bearing on LDS."""

from typing import Final

from wavefence.checkers.lds.uses import LdsUse
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site
from wavefence.isa.arithmetic import Formula, keys_in

# How an instruction's result comes about, where it has no formula.
COMPUTED: Final = 0  # from its sources alone
LOADED_ONCE: Final = 1  # from memory that does not change while the kernel runs
LOADED: Final = 2
EXCHANGED: Final = 3  # by an atomic, which gives each lane something else
UNTRACED: Final = 4  # from sources that are not followed
ONE_LANE: Final = 5  # v_writelane: the sources are the old value, the lane and the word
GATHERED: Final = 6  # from memory, at an address of each lane's own
RESTORED: Final = 7  # a copy of a lane mask, to EXEC or to a shadow (see `parking`). It has formulas


class Step:
    def __init__(self, block: Block, position: int) -> None:
        self.block = block
        self.position = position

    @property
    def site(self) -> Site:
        return self.block.sites[self.position]


class Assignment(Step):
    """An instruction that feeds an address, EXEC or a branch."""

    def __init__(self, block: Block, position: int, keys: list[int], formulas: list[Formula]) -> None:
        super().__init__(block, position)
        self.keys = keys
        self.formulas = formulas
        self.origin = COMPUTED
        self.sources: list[Formula] = []
        self.address: Formula | None = None  # of a load that may be of the kernel's arguments
        self.upper_bound = 0  # of what is loaded, if that is less than a word
        self.reads_first_lane = False
        self.feeds_address = False
        self.is_free_test = False  # a comparison that a coarse run lets go either way
        self.is_coarse = False  # whether an exact slice would say more of it
        self.is_exposed = False  # whether lanes that are off may have their old values read
        # These are for slicing. Sets of registers are register units.
        self.writes = 0
        self.reads = 0
        self.address_reads = 0  # those that feed an address if it does
        self.reads_idle_lanes = False
        self.sets_exec = False
        self.covered = 0  # if it does, the VGPRs that were last written in all lanes that are then on

    @property
    def is_masked(self) -> bool:
        """Whether it must leave idle lanes alone. An unknown word covers theirs too, unless it is bounded."""
        return (
            self.is_exposed and self.origin != ONE_LANE and (self.origin != GATHERED or self.upper_bound > 0)
        )


class Assumed(Step):
    """What the author states of some scalar registers."""

    def __init__(self, block: Block, position: int, conditions: list[Formula], addressing: int) -> None:
        super().__init__(block, position)
        self.conditions = conditions
        self.addressing = addressing  # the units that they test and that feed addresses


class Point(Step):
    """An instruction that accesses LDS, counts, waits or synchronises. `s_barrier` is two of them."""

    def __init__(self, block: Block, position: int, use: LdsUse, roles: int) -> None:
        super().__init__(block, position)
        self.use = use
        self.roles = roles
        self.formulas: list[Formula] = []  # the barrier's number, or the data of a store that is watched


class Jump(Step):
    """The end of a block. Its targets are places, which are indexes into the list of steps."""

    def __init__(self, block: Block, targets: list[int], condition: Formula | None) -> None:
        super().__init__(block, len(block.sites) - 1)
        self.targets = targets  # with a condition: if it holds, and if not
        self.condition = condition
        self.rejoin = 0  # the place at which all ways from here meet
        self.leaves_loop = False
        self.guards_barrier = False  # whether some barrier lies before that


class Loop:
    """The places from `head` to `latch`. All back edges lead to the latch, and that leads to the head."""

    def __init__(self, head: int, latch: int) -> None:
        self.head = head
        self.latch = latch
        self.only_reads = True  # it neither writes LDS nor has a barrier

    def holds(self, place: int) -> bool:
        return self.head <= place <= self.latch


class Liveness:
    """The units of the registers that matter at some place, and of those that feed addresses."""

    def __init__(self, units: int, addressing: int) -> None:
        self.units = units
        self.addressing = addressing
        self._bytes = units.to_bytes(units.bit_length() // 8 + 1, "little")
        self._addressing_keys: list[int] | None = None

    def has(self, key: int) -> bool:
        return key >> 2 < len(self._bytes) and self._bytes[key >> 2] >> 2 * (key & 3) & 3 != 0

    def addressing_keys(self) -> list[int]:
        if self._addressing_keys is None:
            self._addressing_keys = keys_in(self.addressing)
        return self._addressing_keys


class Schedule:
    """Steps in an order in which waves that lag behind come first, and a loop before what follows it."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.end = 0  # the place of a wave that has nothing left to do with LDS or barriers
        self.live: dict[int, Liveness] = {}  # wherever a wave may pause
        self.joins: set[int] = set()  # the places that can be reached in more than one way
        self.loops: dict[int, Loop] = {}  # by their latches
