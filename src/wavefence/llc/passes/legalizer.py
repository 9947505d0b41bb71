"""`si-memory-legalizer`: replace each memory access and fence by its sequence in the memory model."""

from dataclasses import dataclass

from wavefence.checkers.order.model import IMAGE_QUERIES, LOADS, VECTOR_MEMORY, MemoryModel, with_policy
from wavefence.checkers.order.sequences import Sequence, code_sequence
from wavefence.checkers.order.tables import POLICY_FIELDS
from wavefence.errors import InputError, InputErrors
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, bundle_kind
from wavefence.ir.mir_info import SourcePosition
from wavefence.isa import kinds
from wavefence.isa.opcodes import opcode
from wavefence.isa.target import Target
from wavefence.llc.passes.base import option
from wavefence.llc.passes.bundles import unbundle


def _sequence_cache(key: tuple[Target, bool]) -> dict[Instruction, Sequence | None]:
    """The key is the target, and whether caches are invalidated."""
    return {}


@dataclass(frozen=True)
class MemoryLegalizer:
    skip_invalidations: bool = option("amdgcn-skip-cache-invalidations", bool, False)

    def run(self, function: Function) -> None:
        legalizer = _Legalizer(function, not self.skip_invalidations)
        for block in function.blocks:
            legalizer.legalize(block)
        if legalizer.errors:
            raise InputErrors(legalizer.errors)


def _without_memory_bundles(sites: list[Site]) -> list[Site]:
    """Unbundle memory accesses: scheduling is over, and waits may have to go between the members."""
    kept: list[Site] = []
    dissolving = False
    for position, site in enumerate(sites):
        if not site.bundled:
            is_header = site.instruction.kind & kinds.BUNDLE != 0
            dissolving = is_header and bundle_kind(sites, position) & kinds.ACCESSES_MEMORY != 0
            if dissolving:
                continue
        elif dissolving:
            unbundle(site)
        kept.append(site)
    return kept


def _is_non_volatile(instruction: Instruction) -> bool:
    """No other thread writes its memory, so a cache may keep that across an invalidation."""
    flags = [access.flags for access in instruction.memory]
    is_private = all("invariant" in each or "amdgpu-thread-private" in each for each in flags)
    return bool(flags) and is_private and "cpol" in instruction.opcode.positions


class _Legalizer:
    def __init__(self, function: Function, invalidates: bool) -> None:
        self.errors: list[InputError] = []
        self._function = function
        self._invalidates = invalidates
        self._sets_non_volatile = function.target.has("llvm23-non-volatile") and function.target.has(
            "gfx1250-insts"
        )
        self._fence = opcode("ATOMIC_FENCE")
        self._model = function.context.get_for(MemoryModel, function.target)
        self._sequences = function.context.get_for(_sequence_cache, (function.target, invalidates))

    def legalize(self, block: Block) -> None:
        sites: list[Site] = []
        following: list[Site] = []  # held back until the end of a bundle that has no header
        for site in _without_memory_bundles(block.sites):
            if following and not site.bundled:
                sites += following
                following = []
            instruction = site.instruction
            may_order = instruction.kind & kinds.ACCESSES_MEMORY != 0 or instruction.opcode is self._fence
            sequence = self._sequence(site) if may_order and not site.bundled else None
            if sequence is None:
                sites.append(site)
                continue
            sites += [Site(each.located_like(instruction)) for each in sequence.before]
            if sequence.instruction is not None:
                site.instruction = sequence.instruction
                sites.append(site)
            following = [Site(each.located_like(instruction)) for each in sequence.after]
            for warning in sequence.warnings:
                self._function.mir.warnings.append(self._llc_diagnostic(instruction, warning))
        block.sites = sites + following

    def _sequence(self, site: Site) -> Sequence | None:
        instruction, known = site.instruction, self._sequences
        if instruction in known:
            return known[instruction]
        try:
            sequence = code_sequence(instruction, self._model, self._function.mir.ir, self._invalidates)
        except InputError as error:
            self.errors.append(InputError(self._llc_diagnostic(instruction, error.message), "", site.line))
            return None
        if sequence is not None and self._function.target.has("waits-around-cache-control"):
            sequence.before = self._with_cache_waits(sequence.before)
            sequence.after = self._with_cache_waits(sequence.after)
        if self._sets_non_volatile and _is_non_volatile(instruction):
            sequence = sequence or Sequence(instruction)
            changed = sequence.instruction or instruction
            sequence.instruction = changed.with_value(
                "cpol", with_policy(changed.operand("cpol").value, "nv")
            )
        known[instruction] = sequence
        return sequence

    def _with_cache_waits(self, steps: list[Instruction]) -> list[Instruction]:
        """On gfx1250 a write-back can overtake earlier stores, and later loads an invalidation of L2."""
        result: list[Instruction] = []
        field, device = POLICY_FIELDS["dev"]
        for step in steps:
            if step.opcode.name == "GLOBAL_WB":
                result += self._model.waits(VECTOR_MEMORY)
            result.append(step)
            if step.opcode.name == "GLOBAL_INV" and step.operand("cpol").value & field >= device:
                result += self._model.waits(LOADS | IMAGE_QUERIES)
        return result

    def _llc_diagnostic(self, instruction: Instruction, message: str) -> str:
        ir = self._function.mir.ir
        location = instruction.note("debug-location")
        position = ir.source_position(location) if location else SourcePosition()
        place = f"{position.file}:{position.line}:{position.column}"
        return f"{place}: in function {self._function.name} {ir.function_type()}: {message}"
