"""From the waits that are due to the fewest edits of those that are there, each with its reason."""

from wavefence.checkers.waits import events
from wavefence.checkers.waits.effects import wait_model
from wavefence.checkers.waits.instructions import WaitForms, no_wait, tighten
from wavefence.checkers.waits.state import Need
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.isa.registers import PHYSICAL_UNITS, registers_in
from wavefence.isa.wait_fields import NO_WAIT, counter_name
from wavefence.repair.deferral import Deferral
from wavefence.repair.hoisting import Hoist


class Move:
    def __init__(self, edit: Edit, reason: str) -> None:
        self.edit = edit
        self.reason = reason

    def summary(self, function: Function) -> str:
        """The change in terms of counts, for code that has no text yet."""
        forms = wait_model(function).forms

        def counts(instructions: list[Instruction]) -> str:
            wait = _combined([forms.counts_of(instruction) or no_wait() for instruction in instructions])
            named = [
                (counter_name(at, function.target), count)
                for at, count in enumerate(wait)
                if count != NO_WAIT
            ]
            return " ".join([f"{name}({count})" for name, count in named])

        site, new = self.edit.site, counts(self.edit.instructions)
        if self.edit.action == REPLACE:
            return (
                f"change {counts([site.instruction])} to {new}"
                if new
                else f"remove {counts([site.instruction])}"
            )
        side = "before" if self.edit.action == INSERT_BEFORE else "after"
        return f"insert {new} {side} {site.instruction.opcode.name}"


class _Spot:
    """A place for waits: the movable ones that stand there now, and what must be waited for there."""

    def __init__(self, action: int, site: Site) -> None:
        self.action = action
        self.site = site
        self.old: list[Site] = []
        self.needs: list[Need] = []
        self.is_before_loop = False

    def reason(self) -> str:
        if not self.needs:
            return "nothing needs that wait here"
        if self.is_before_loop:
            return "only the loop's first trip needs this"
        units = 0
        for need in self.needs:
            units |= need.units
        names = ", ".join([register.assembly_name() for register in registers_in(units & PHYSICAL_UNITS)])
        keeps_order = not names or units & (events.OWED | events.OWED_VISIBLE)
        reasons = [f"{names} must be free here"] * bool(names) + ["memory must keep its order here"] * bool(
            keeps_order
        )
        return ", and ".join(reasons)


def _spots(function: Function, deferral: Deferral, hoists: list[Hoist]) -> list[_Spot]:
    spots: dict[tuple[int, Site], _Spot] = {}

    def spot_at(action: int, site: Site) -> _Spot:
        return spots.setdefault((action, site), _Spot(action, site))

    for block in function.blocks:
        run: list[Site] = []
        for site in block.sites:
            if site in deferral.staying:
                run.append(site)
            elif run and not site.instruction.kind & (kinds.META | kinds.BUNDLE):
                spot_at(INSERT_BEFORE, site).old, run = run, []
        if run:
            spot_at(INSERT_AFTER, block.sites[-1]).old = run
    for block in deferral.function.blocks:
        for due in deferral.dues(block):
            (
                spot_at(INSERT_BEFORE, due.site) if due.site else spot_at(INSERT_AFTER, block.sites[-1])
            ).needs += due.needs
    for hoist in hoists:
        spot = spot_at(hoist.action, hoist.site)
        spot.needs += hoist.due.needs
        spot.is_before_loop = True
    return list(spots.values())


def _combined(waits: list[list[int]]) -> list[int]:
    return [min(counts) for counts in zip(no_wait(), *waits, strict=True)]


def _edits(spot: _Spot, wanted: list[Instruction], forms: WaitForms) -> list[Edit]:
    """Keep a wait that is right, then change one of the same form, and only then remove or add."""
    edits: list[Edit] = []
    for site in spot.old:
        same = next((each for each in wanted if each.opcode is site.instruction.opcode), None)
        if same is None:
            edits.append(Edit(REPLACE, site, []))
            continue
        wanted.remove(same)
        if forms.counts_of(same) != forms.counts_of(site.instruction):
            edits.append(
                Edit(REPLACE, site, [site.instruction.with_value("simm16", same.operand("simm16").value)])
            )
    removal = next((edit for edit in edits if not edit.instructions), None)
    if wanted and removal is not None:
        removal.instructions = wanted
    elif wanted:
        edits.append(
            Edit(spot.action, spot.site, [each.located_like(spot.site.instruction) for each in wanted])
        )
    return edits


def moves_for(function: Function, deferral: Deferral, hoists: list[Hoist]) -> list[Move]:
    forms = deferral.model.forms
    moves: list[Move] = []
    for spot in _spots(function, deferral, hoists):
        wait = _combined([deferral.staying[site] for site in spot.old])
        for need in spot.needs:
            tighten(wait, need.counter, need.count)
        if wait != _combined([forms.counts_of(site.instruction) or no_wait() for site in spot.old]):
            moves += [Move(edit, spot.reason()) for edit in _edits(spot, forms.instructions_for(wait), forms)]
    return moves
