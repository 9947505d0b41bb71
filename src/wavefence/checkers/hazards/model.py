"""The terms in which a pipeline hazard is stated.

A `Hazard` has a producer and a consumer, each given by a `Matcher`, and a distance that must lie between
them, counted by a `Clock`. A consumer that comes sooner is a `HazardViolation`, which a remedy repairs
through an `Editor`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.ir import operand as op
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import Operand
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target

OpcodePredicate = Callable[[Opcode], bool]
Predicate = Callable[[Instruction, Target], bool]

# Operand roles, as a bit set. The bit for an operand is found from its DEF and IMPLICIT flags.
SOURCES: Final = 1
RESULTS: Final = 1 << op.DEF
IMPLICIT_READS: Final = 1 << op.IMPLICIT
IMPLICIT_WRITES: Final = 1 << (op.IMPLICIT | op.DEF)
READS: Final = SOURCES | IMPLICIT_READS
WRITES: Final = RESULTS | IMPLICIT_WRITES  # what a call clobbers, too
NO_OPERANDS: Final = 0

# Register files, as a bit set.
SCALARS: Final = 1 << registers.SGPR | 1 << registers.TTMP | 1 << registers.SPECIAL
VGPRS: Final = 1 << registers.VGPR
AGPRS: Final = 1 << registers.AGPR
VECTORS: Final = VGPRS | AGPRS
ALL_FILES: Final = SCALARS | VECTORS

NO_CODE: Final = kinds.META | kinds.BUNDLE

# A stand-in register that producer and consumer share when the hazard involves no real one.
PIPELINE: Final = registers.named("pc_reg").units


class Matcher:
    """Selects the producers or consumers of a hazard by opcode, and the operands that take part.

    `opcodes` is a predicate, a set of kinds as for `kind`, or prefixes of names as for `named`.
    With `NO_OPERANDS`, an instruction takes part through `units`, whether or not an operand names them.
    """

    def __init__(
        self,
        opcodes: OpcodePredicate | int | str,
        roles: int = NO_OPERANDS,
        files: int = ALL_FILES,
        *,
        units: int = 0,
        named: str = "",
        but: str = "",
        when: Predicate | None = None,
        pick: Callable[[Instruction], list[Operand]] | None = None,
        window: Callable[[Opcode, Target], int] | None = None,
    ) -> None:
        self.opcodes = _as_predicate(opcodes)
        self.roles = roles
        self.files = files
        self.units = units if units or roles else PIPELINE  # if given, only these count
        self.named = named.split()  # if given, only the operands with these names count
        self.but = but  # an operand that does not count
        self.when = when  # a further condition, on the operands or the GPU
        self.pick = pick  # finds the operands, where the fields above cannot say which
        self.window = window  # only for speed: a producer's upper bound on the hazard's `distance_for`
        self.takes_clobbers = roles == WRITES and pick is None

    def takes(self, code: Opcode, position: int, operand: Operand) -> bool:
        """Whether an operand counts, going by its place, its role and its register file."""
        flag = 1 << (operand.flags & (op.DEF | op.IMPLICIT))
        if not flag & self.roles or not 1 << operand.register.file & self.files:
            return False
        name = code.slots[position].name if position < len(code.slots) else ""
        return name in self.named if self.named else not self.but or name != self.but

    def operands_of(self, instruction: Instruction) -> list[Operand]:
        pick = self.pick
        if pick is not None:
            return pick(instruction)
        found: list[Operand] = []
        for position, operand in enumerate(instruction.operands):
            if self.takes(instruction.opcode, position, operand):
                found.append(operand)
        return found

    def units_from(self, instruction: Instruction) -> int:
        units = 0
        for operand in self.operands_of(instruction):
            units = units | operand.units if units else operand.units
        return units

    def units_of(self, instruction: Instruction, target: Target) -> int:
        """The register units through which an instruction with one of the opcodes takes part."""
        when = self.when
        if when is not None and not when(instruction, target):
            return 0
        if self.roles == NO_OPERANDS:
            return self.units
        units = self.units_from(instruction)
        if instruction.kind & kinds.CALL and self.takes_clobbers:
            units |= clobbered_by(instruction)
        return units & self.units if self.units else units


def clobbered_by(instruction: Instruction) -> int:
    for operand in instruction.operands:
        if operand.kind == op.MASK:
            return operand.value
    return 0


def kind(any_of: int, but: int = 0) -> OpcodePredicate:
    return lambda code: code.kind & any_of != 0 and code.kind & but == 0


def named(prefixes: str) -> OpcodePredicate:
    """The opcodes whose names start with one of these words."""
    starts = tuple(prefixes.split())
    return lambda code: code.name.startswith(starts)


def _as_predicate(opcodes: OpcodePredicate | int | str) -> OpcodePredicate:
    if isinstance(opcodes, int):
        return kind(opcodes)
    return named(opcodes) if isinstance(opcodes, str) else opcodes


def anything(code: Opcode) -> bool:
    return True


class Clock:
    """What a distance is counted in."""

    def __init__(self, unit: str, ticks: Callable[[Instruction, Target], int]) -> None:
        self.unit = unit
        self.ticks = ticks


def longest_nop(target: Target) -> int:
    """The most wait states that one s_nop gives. The hardware ignores higher bits of its operand."""
    return 128 if target.generation >= 12 else 16 if target.generation >= 8 else 8


def wait_states(instruction: Instruction, target: Target) -> int:
    if instruction.kind & (NO_CODE | kinds.INLINE_ASM):
        return 0
    if not instruction.kind & kinds.SOPP or instruction.opcode.name != "S_NOP":
        return 1
    repeats = instruction.operands[0].value
    return 1 + (repeats if only_llvm_rules(target) else repeats & (longest_nop(target) - 1))


def _valu_slots(instruction: Instruction, target: Target) -> int:
    if instruction.kind & kinds.VMEM and not only_llvm_rules(target):
        return 0  # LDS DMA is marked as VALU, but is none
    return 1 if instruction.kind & kinds.VALU else 0


WAIT_STATES: Final = Clock("wait state", wait_states)
VALU_SLOTS: Final = Clock("VALU instruction", _valu_slots)
NEVER: Final = Clock("", lambda instruction, target: 0)


def only_llvm_rules(target: Target) -> bool:
    return target.has("llvm22-hazard-table")


def all_known_rules(target: Target) -> bool:
    return not only_llvm_rules(target)


# Who applies a hazard: llc's pass, the checker or, nearly always, both.
PASS: Final = 1
CHECK: Final = 2

# How certain it is that a violation does harm. These give no finding, a note, a warning and an error.
HARMLESS: Final = 0
DISPUTED: Final = 1
UNDECIDED: Final = 2
CERTAIN: Final = 3

# The state of a `Pattern`, and the two states that end a path.
MatchState = tuple[int, ...]
MATCHED: Final[MatchState] = (-1,)
FAILED: Final[MatchState] = (-2,)


# A condition on a producer, a consumer and the register units that they share.
PairPredicate = Callable[[Instruction, Instruction, int, Target], bool]


class SeverityOverride:
    """A case in which `check` lowers a violation's severity. The pass repairs it all the same."""

    def __init__(
        self,
        certainty: int,
        reason: str,
        test: PairPredicate | None,
        from_distance: Callable[[Instruction], int] | None = None,
    ) -> None:
        self.certainty = certainty
        self.reason = reason
        self.test = test  # None means always
        self.from_distance = from_distance  # given the producer; a nearer consumer is not overridden


def harmless(reason: str, test: PairPredicate | None = None) -> SeverityOverride:
    return SeverityOverride(HARMLESS, reason, test)


def disputed(reason: str, test: PairPredicate | None = None) -> SeverityOverride:
    return SeverityOverride(DISPUTED, reason, test)


def undecided(reason: str, test: PairPredicate | None = None) -> SeverityOverride:
    return SeverityOverride(UNDECIDED, reason, test)


class Between:
    """Bounds on how many instructions that pass `test` lie on the path, the producer included."""

    def __init__(self, test: Predicate, at_least: int = 0, at_most: int = 0) -> None:
        self.test = test
        self.at_least = at_least
        self.at_most = at_most  # 0 for no limit


class Pattern:
    """For a hazard that takes more than two instructions: an automaton that reads code backwards.

    `start` is given the consumer. `step` is given each earlier instruction, and whether the hazard's
    `cleared_by` holds for it. The producer's matcher then only filters where to search. `conflict` is
    given the last state and the instruction that completed the match, and finds the register units at fault.
    """

    def __init__(
        self,
        start: Callable[[Instruction], MatchState],
        step: Callable[[MatchState, Instruction, bool], MatchState],
        conflict: Callable[[MatchState, Instruction], int] | None = None,
    ) -> None:
        self.start = start
        self.step = step
        self.conflict = conflict


class HazardViolation:
    """A consumer that comes too soon after a producer."""

    def __init__(
        self, hazard: "Hazard", producer: Site | None, shared: int, distance: int, needed: int
    ) -> None:
        self.hazard = hazard
        self.producer = producer
        self.shared = shared  # register units
        self.distance = distance  # from the producer, in ticks of the hazard's clock
        self.needed = needed
        self.missing: int = hazard.ended_by_nops or needed - distance
        self.override: SeverityOverride | None = None
        self.certainty = CERTAIN
        self.path: list[Block] = []  # from the producer's block to the consumer's


class Editor(ABC):
    """The code around a consumer, as a remedy sees it."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.sites: list[Site] = []  # of the consumer's block
        self.position = 0  # of the consumer; updated by each edit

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


Remedy = Callable[[Editor, HazardViolation], None]


class Hazard:
    """One row of a GPU's hazard table. Several may share a `Rule`.

    A consumer violates it if, on some path, a producer that shares register units with it lies
    fewer than `distance` ticks of `clock` before it, with nothing between that clears the hazard.
    A producer kills older producers of the same units.
    """

    def __init__(
        self,
        rule: Rule,
        producer: Matcher | None,
        consumer: Matcher,
        distance: int = 0,
        *,
        clock: Clock = WAIT_STATES,
        distance_for: Callable[[Instruction, Instruction, Target], int] | None = None,
        condition: Callable[[Instruction, Instruction], bool] | None = None,
        cleared_by: Predicate | None = None,
        also_cleared_by: Predicate | None = None,
        killed_by: Matcher | None = None,
        also_killed_by: Matcher | None = None,
        between: Between | None = None,
        pattern: Pattern | None = None,
        remedy: Remedy | None = None,
        ended_by_nops: int = 0,
        overrides: list[SeverityOverride] | None = None,
        detail: Callable[[Instruction, int], str] | None = None,
        only: Callable[[Target], bool] | None = None,
        at_risk_in: Callable[[Function], int] | None = None,
        used_by: int = PASS | CHECK,
    ) -> None:
        self.rule = rule
        self.producer = producer  # None if the consumer is a violation whatever came before
        self.consumer = consumer
        self.distance = distance or 1  # without one, the hazard lasts until something clears it
        self.clock = clock if distance else NEVER
        self.distance_for = distance_for  # of one pair; `distance` is then the upper bound
        self.condition = condition  # a further condition on the pair
        self.cleared_by = cleared_by
        self.also_cleared_by = also_cleared_by  # `check` accepts this, but the pass does not rely on it
        self.killed_by = killed_by  # other instructions that kill older producers
        self.also_killed_by = also_killed_by  # likewise, but only `check` relies on it
        self.between = between
        self.pattern = pattern
        self.remedy = remedy  # None means s_nop
        self.ended_by_nops = ended_by_nops  # if not 0, so many wait states end it at any distance
        self.overrides = overrides or []  # the first that holds counts
        self.detail = detail  # for the message, given the producer and the register units at fault
        self.only = only  # narrows the rule's GPUs
        self.at_risk_in = at_risk_in  # narrows the register units at risk in a function
        self.used_by = used_by

    def needed_between(self, producer: Instruction, consumer: Instruction, target: Target) -> int:
        """For a generic target, the most that any of its GPUs needs."""
        distance_for = self.distance_for
        if distance_for is None:
            return self.distance
        needed = 0
        for member in target.members:
            needed = max(needed, distance_for(producer, consumer, member))
        return needed

    def applies(self, target: Target) -> bool:
        only = self.only
        return self.rule.applies(target) and (only is None or only(target))
