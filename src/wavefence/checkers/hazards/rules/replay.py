"""Soft clauses under XNACK.

Memory instructions of one sort that follow each other form a clause, which a page fault replays from
its start. So no member may overwrite what a member reads. Any other instruction ends the clause.
"""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    FAILED,
    MATCHED,
    NO_CODE,
    PASS,
    Hazard,
    Matcher,
    MatchState,
    Pattern,
    all_known_rules,
    disputed,
    harmless,
    only_llvm_rules,
    undecided,
)
from wavefence.checkers.hazards.rules.common import lacks_interlocks
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import registers_in
from wavefence.isa.target import Target

_SUMMARY: Final = (
    "With XNACK, a run of {} memory instructions must not overwrite a register that it reads, nor store "
    "after a load."
)
_SOURCE: Final = "LLVM's GCNHazardRecognizer.cpp"
_LONGEST_CLAUSE: Final = 64  # no counter lets more be in flight

_SCALAR: Final = Rule(
    "hazard-replay-smem",
    lambda target: target.may_replay,
    _SUMMARY.format("scalar"),
    "AMD's Vega and CDNA ISA manuals, 8.2.1.1; " + _SOURCE,
)
_VECTOR: Final = Rule(
    "hazard-replay-vmem",
    lambda target: target.may_replay and target.generation >= 8 and lacks_interlocks(target),
    _SUMMARY.format("vector"),
    _SOURCE,
)


def _all_reads(instruction: Instruction) -> int:
    return instruction.reads


def _sources(instruction: Instruction) -> int:
    """A D16 load only seems to read its result: it leaves one half alone, as it would in a replay."""
    code = instruction.opcode
    if "tied-source-not-read" not in code.traits:
        return instruction.reads
    units = 0
    for position, operand in enumerate(instruction.operands):
        is_tied = position < len(code.slots) and code.slots[position].tied_to >= 0
        if not operand.is_def and not is_tied:
            units |= operand.units
    return units


def _overwritten_source(reads_of: Callable[[Instruction], int]) -> Pattern:
    """The match state is what the members read, what they write, and whether an earlier one writes."""

    def start(consumer: Instruction) -> MatchState:
        return (reads_of(consumer), consumer.writes, 0)

    def conflict(match: MatchState, instruction: Instruction) -> int:
        return (match[0] | reads_of(instruction)) & (match[1] | instruction.writes)

    def step(match: MatchState, instruction: Instruction, ends_clause: bool) -> MatchState:
        if ends_clause:
            return FAILED
        if instruction.kind & NO_CODE:
            return match
        reads, writes = match[0] | reads_of(instruction), match[1] | instruction.writes
        has_loaded = 1 if instruction.writes else match[2]
        return MATCHED if has_loaded and reads & writes else (reads, writes, has_loaded)

    return Pattern(start, step, conflict)


def _names(units: int) -> str:
    return ", ".join([register.assembly_name() for register in registers_in(units)])


def _is_scalar_atomic(code: Opcode) -> bool:
    return code.kind & kinds.SMEM != 0 and "_ATOMIC_" in code.name


def _xnack_is_unspecified(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    return not target.has("xnack")


def _loads_to_lds(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    return consumer.kind & kinds.VALU != 0 and "_LOAD_" in consumer.opcode.name


_IF_XNACK: Final = undecided("it matters only if the code runs with XNACK on", _xnack_is_unspecified)


def _beside_atomic(first: Matcher, second: Matcher) -> Hazard:
    return Hazard(
        _SCALAR,
        first,
        second,
        1,
        ended_by_nops=1,
        overrides=[_IF_XNACK],
        detail=lambda producer, shared: "a scalar atomic must be alone in its run",
        only=all_known_rules,
    )


def _rows(rule: Rule, group: int) -> list[Hazard]:
    def ends_clause(instruction: Instruction, target: Target) -> bool:
        return not instruction.kind & (group | NO_CODE)

    loads = Matcher(group, when=lambda instruction, target: instruction.writes != 0)
    members = Matcher(group)

    def overwrites(
        reads_of: Callable[[Instruction], int], used_by: int, only: Callable[[Target], bool] | None
    ) -> Hazard:
        return Hazard(
            rule,
            loads,
            members,
            _LONGEST_CLAUSE,
            cleared_by=ends_clause,
            pattern=_overwritten_source(reads_of),
            ended_by_nops=1,
            overrides=[_IF_XNACK],
            detail=lambda producer, shared: f"this run both reads and writes {_names(shared)}",
            only=only,
            used_by=used_by,
        )

    return [
        overwrites(_all_reads, PASS, None),
        overwrites(_all_reads, CHECK, only_llvm_rules),
        overwrites(_sources, CHECK, all_known_rules),
        Hazard(
            rule,
            loads,
            Matcher(lambda code: code.kind & group != 0 and code.kind & kinds.STORES != 0),
            _LONGEST_CLAUSE,
            cleared_by=ends_clause,
            ended_by_nops=1,
            overrides=[
                harmless("a load straight to LDS stores nothing in memory", _loads_to_lds),
                disputed("it matters only with XNACK on, and if both use one address", _xnack_is_unspecified),
                undecided("it matters only if both use one address"),
            ],
            detail=lambda producer, shared: f"this store follows a load of {_names(producer.writes)}",
        ),
    ]


ROWS: Final = [
    *_rows(_SCALAR, kinds.SMEM),
    _beside_atomic(Matcher(_is_scalar_atomic), Matcher(kinds.SMEM)),
    _beside_atomic(Matcher(kinds.SMEM), Matcher(_is_scalar_atomic)),
    *_rows(_VECTOR, kinds.VMEM),
]
