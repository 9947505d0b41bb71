"""The least change that makes a missing wait: lower one that is near, or else add one."""

from typing import Final

from wavefence.checkers.waits import effects
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.ir.edit import INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site
from wavefence.isa import kinds
from wavefence.isa.wait_fields import COUNTERS, NO_WAIT, no_wait, tighten

# A wait further back than this would stall the instructions between for nothing.
_NEAR: Final = 16


class WaitRepairs:
    def __init__(self, flow: WaitFlow) -> None:
        self._flow = flow
        self._lowered: dict[Site, Edit] = {}

    def wait_to_lower(self, block: Block, position: int, counter: int) -> Site | None:
        """A wait just before this place, or one a little earlier that already names the counter."""
        is_adjacent = True
        for site in reversed(block.sites[max(position - _NEAR, 0) : position]):
            effect = self._flow.expert_model.effect(site.instruction, self._flow.function.mir.ir)
            form, counts = effect.form, effect.counts
            if form is None or counts is None:
                if effect.roles & effects.CALLS or any(issue.counter == counter for issue in effect.issues):
                    return None
                is_adjacent &= effect.kind & kinds.META != 0
            elif counter in form.fields and (is_adjacent or counts[counter] != NO_WAIT):
                return site
        return None

    def _lower(self, site: Site, counter: int, count: int) -> Edit:
        """All repairs that lower one wait share one edit."""
        edit = self._lowered.setdefault(site, Edit(REPLACE, site, [site.instruction]))
        form = self._flow.model.forms.form_of(site.instruction)
        assert form is not None
        wait = no_wait()
        old = edit.instructions[0].operand("simm16").value
        form.decode(old, wait)
        tighten(wait, counter, count)
        edit.instructions = [site.instruction.with_value("simm16", form.encode(wait, old))]
        return edit

    def edits_for(self, block: Block, position: int, wait: list[int]) -> list[Edit]:
        edits: list[Edit] = []
        left = wait.copy()
        for counter in range(COUNTERS):
            near = self.wait_to_lower(block, position, counter) if wait[counter] != NO_WAIT else None
            if near is not None:
                edit = self._lower(near, counter, wait[counter])
                left[counter] = NO_WAIT
                if edit not in edits:
                    edits.append(edit)
        added = self._flow.model.forms.instructions_for(left)
        return [*edits, Edit(INSERT_BEFORE, block.sites[position], added)] if added else edits
