"""Merging a needed wait into the run of wait instructions that is already there.

A hard wait stays at least as strict as it is. A soft one, from the memory legalizer, keeps only the counts
that would retire something. Afterwards the run has at most one instruction of each form.
"""

from wavefence.checkers.waits import events
from wavefence.checkers.waits.effects import WaitModel
from wavefence.checkers.waits.instructions import is_soft
from wavefence.checkers.waits.scoreboard import Scoreboard
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import immediate
from wavefence.isa import wait_fields as counters
from wavefence.isa.opcodes import opcode
from wavefence.isa.wait_fields import COUNTERS, NO_WAIT, WaitForm, no_wait, tighten
from wavefence.llc.passes.waits.idle_counts import drop_idle_counts


def _immediate_of(site: Site, form: WaitForm) -> int:
    return site.instruction.operands[int(form.takes_register)].value


def _apply_and_clear(form: WaitForm, wait: list[int], board: Scoreboard) -> None:
    for counter in form.counters:
        board.apply(counter, wait[counter])
        wait[counter] = NO_WAIT


class WaitMerger:
    def __init__(self, model: WaitModel, relaxes: bool) -> None:
        self._model = model
        self._relaxes = relaxes  # at -O0, soft waits count as hard
        self._rewritten: dict[tuple[Instruction, int], Instruction] = {}

    def merge(self, run: list[Site], wait: list[int], board: Scoreboard) -> list[Site]:
        """Return what stays of the run. The counts that it takes over leave `wait` and are applied."""
        dropped: set[Site] = set()
        kept: dict[WaitForm, Site] = {}
        hard = no_wait()
        for site in run:
            form = self._model.forms.form_of(site.instruction)
            if site.instruction.opcode.name == "S_WAITCNT_lds_direct":
                self._add_dma_wait(wait, board)
                dropped.add(site)
            elif site.instruction.opcode.name == "WAIT_ASYNCMARK":
                board.await_copies(site.instruction.operands[0].value)
                for need in board.copy_needs():
                    tighten(wait, need.counter, need.count)
            elif form is not None:
                is_idle = self._add_counts(site, form, wait, hard, board)
                if form not in kept and not is_idle:
                    kept[form] = site
                elif not self._rewrite(site, form, no_wait()):
                    dropped.add(site)
        if self._model.target.generation >= 12:
            self._combine(wait, hard, board)
        for form in self._model.forms.usual:
            if form in kept and not self._keep(kept[form], form, wait, board):
                dropped.add(kept[form])
        return [site for site in run if site not in dropped] if dropped else run

    def _add_dma_wait(self, wait: list[int], board: Scoreboard) -> None:
        if self._model.target.generation < 12:
            for need in board.needs_for(counters.LOAD, events.WRITES_LDS):
                tighten(wait, need.counter, need.count)

    def _add_counts(
        self, site: Site, form: WaitForm, wait: list[int], hard: list[int], board: Scoreboard
    ) -> bool:
        """Add an old wait's counts to `wait` or `hard`, and return whether its form is still unneeded."""
        may_relax = self._relaxes and is_soft(site.instruction)
        if self._model.target.generation >= 12:
            form.decode(_immediate_of(site, form), wait if may_relax or form.is_depctr else hard)
            return False
        if not may_relax:
            form.decode(_immediate_of(site, form), wait)
            return False
        own = no_wait()
        form.decode(_immediate_of(site, form), own)
        for counter in form.counters:
            if own[counter] < board.queues.length(counter):
                tighten(wait, counter, own[counter])
        return not form.is_wanted(wait)

    def _combine(self, wait: list[int], hard: list[int], board: Scoreboard) -> None:
        drop_idle_counts(board, wait, [min(wait[counter], hard[counter]) for counter in range(COUNTERS)])
        for counter in range(COUNTERS):
            tighten(wait, counter, hard[counter])

    def _keep(self, site: Site, form: WaitForm, wait: list[int], board: Scoreboard) -> bool:
        if not form.is_depctr and (not form.is_wanted(wait) or self._belongs_in_pair(form, wait)):
            return False
        stays = self._rewrite(site, form, wait)
        _apply_and_clear(form, wait, board)
        return stays

    def _belongs_in_pair(self, form: WaitForm, wait: list[int]) -> bool:
        """Whether a combined wait, such as s_wait_loadcnt_dscnt, will cover this form's counter."""
        if len(form.counters) > 1:
            return False
        for pair in self._model.forms.usual:
            if pair.is_pair and pair.is_wanted(wait):
                return form.counters[0] in pair.counters
        return False

    def _rewrite(self, site: Site, form: WaitForm, wait: list[int]) -> bool:
        """Give the site these counts and make it hard. Return whether it still waits for anything."""
        # s_wait_alu also has fields for hazards, which must be kept.
        value = form.encode(wait, _immediate_of(site, form) if form.is_depctr else form.idle)
        old = site.instruction
        if value != _immediate_of(site, form) or old.opcode.name != form.name:
            new = self._rewritten.get((old, value))
            if new is None:
                operands = old.operands.copy()
                operands[int(form.takes_register)] = immediate(value)
                new = self._rewritten[old, value] = old.with_opcode(opcode(form.name)).with_operands(operands)
            site.instruction = new
        return value != form.idle if form.is_depctr else form.is_wanted(wait)
