"""Soft clauses under XNACK.

Memory instructions of one sort that follow each other form a clause, which a page fault replays from
its start. So no member may overwrite what a member reads. Any other instruction ends the clause.
"""

from typing import Final

from wavefence.checkers.hazards.row import (
    DISPUTED,
    FOUND,
    GONE,
    HARMLESS,
    UNDECIDED,
    Doubt,
    Hazard,
    Pattern,
    Progress,
)
from wavefence.checkers.hazards.sides import Side, kind
from wavefence.checkers.hazards.terms import NO_CODE, lacks_interlocks
from wavefence.checkers.rule import Rule
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.target import Target

_SUMMARY: Final = (
    "With XNACK, a run of {} memory instructions must not overwrite a register that it reads, nor store "
    "after a load."
)
_SOURCE: Final = "LLVM's GCNHazardRecognizer.cpp"
_LONGEST_CLAUSE: Final = 64  # no counter lets more be in flight

_SCALAR: Final = Rule(
    "hazard-replay-smem", lambda target: target.may_replay, _SUMMARY.format("scalar"), _SOURCE
)
_VECTOR: Final = Rule(
    "hazard-replay-vmem",
    lambda target: target.may_replay and target.generation >= 8 and lacks_interlocks(target),
    _SUMMARY.format("vector"),
    _SOURCE,
)


def _start(consumer: Instruction) -> Progress:
    return (consumer.reads, consumer.writes, 0)


def _step(progress: Progress, instruction: Instruction, ends_clause: bool) -> Progress:
    if ends_clause:
        return GONE
    if instruction.kind & NO_CODE:
        return progress
    reads, writes = progress[0] | instruction.reads, progress[1] | instruction.writes
    has_loaded = 1 if instruction.writes else progress[2]
    return FOUND if has_loaded and reads & writes else (reads, writes, has_loaded)


def _replay_is_open(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    return not target.has("xnack")


def _loads_to_lds(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    return consumer.kind & kinds.VALU != 0 and "_LOAD_" in consumer.opcode.name


def _rows(rule: Rule, sort: int) -> list[Hazard]:
    def ends_clause(instruction: Instruction, target: Target) -> bool:
        return not instruction.kind & (sort | NO_CODE)

    loads = Side(kind(sort), when=lambda instruction, target: instruction.writes != 0)
    return [
        Hazard(
            rule,
            loads,
            Side(kind(sort)),
            _LONGEST_CLAUSE,
            cleared_by=ends_clause,
            pattern=Pattern(_start, _step),
            ended_by_nops=1,
            doubts=[Doubt(UNDECIDED, "it matters only if the code runs with XNACK on", _replay_is_open)],
        ),
        Hazard(
            rule,
            loads,
            Side(lambda code: code.kind & sort != 0 and code.kind & kinds.STORES != 0),
            _LONGEST_CLAUSE,
            cleared_by=ends_clause,
            ended_by_nops=1,
            doubts=[
                Doubt(HARMLESS, "a load straight to LDS stores nothing in memory", _loads_to_lds),
                Doubt(
                    DISPUTED, "it matters only with XNACK on, and if both use one address", _replay_is_open
                ),
                Doubt(UNDECIDED, "it matters only if both use one address", None),
            ],
        ),
    ]


ROWS: Final = _rows(_SCALAR, kinds.SMEM) + _rows(_VECTOR, kinds.VMEM)
