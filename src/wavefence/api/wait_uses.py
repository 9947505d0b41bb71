"""For `explain`: which instruction needs each count of a wait, and how loose that count could be."""

from typing import Final

from wavefence.checkers.finding import NOTE
from wavefence.checkers.hazards.check import covered_by_time
from wavefence.checkers.registry import check_function
from wavefence.checkers.waits import events
from wavefence.checkers.waits.effects import wait_model
from wavefence.checkers.waits.operations import Purpose, purposes_of
from wavefence.graph.cloning import draft_of
from wavefence.ir.edit import REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.wait_fields import DEPCTR_FIELDS, NO_WAIT, counter_name, idle_depctr
from wavefence.repair.deferral import Deferral

_MAX_REPAIRS: Final = 8
_NOP_COUNT_MASK: Final = 0xF

# A sentence, and the instructions that it is about, each with a remark.
WaitUse = tuple[str, list[tuple[Site, str]]]


def _faulty_sites(function: Function) -> list[Site]:
    """Those that time alone covers count too, so that no wait is called needless for that reason."""
    sites = {finding.site for finding in check_function(function) if finding.severity != NOTE}
    sites |= {consumer for _, _, consumer in covered_by_time(function)}
    return [site for block in function.blocks for site in block.sites if site in sites]


def _with_wait_repaired(function: Function, index: int, position: int) -> Function:
    """A wait that is too loose protects nothing, so ask what its repair would protect."""
    for _ in range(_MAX_REPAIRS):
        site = function.blocks[index].sites[position]
        faults = [finding for finding in check_function(function) if finding.severity != NOTE]
        edits = [
            edit for each in faults for edit in each.edits if edit.site is site and edit.action == REPLACE
        ]
        if not edits or len(edits[0].instructions) != 1:
            break
        function = draft_of(function, edits[:1])
    return function


def _ordered_by(function: Function, site: Site, counter: int) -> Site | None:
    """A later store, barrier or the like, which may rely on what the wait has finished."""
    deferral = Deferral(function, {site})
    for due in [due for block in function.blocks for due in deferral.dues(block)]:
        if any(
            need.counter == counter and need.units & (events.OWED | events.OWED_VISIBLE) for need in due.needs
        ):
            return due.site
    return None


def _verdict(written: str, loosest: str, slack: int) -> str:
    """`slack` is how much stricter it is than needed; negative if it is too loose."""
    if not slack:
        return f"{written} is needed, and is the loosest that would do"
    verdict = "stricter than needed" if slack > 0 else "too loose"
    return f"{written} is {verdict}: the loosest that would do is {loosest}"


def _unneeded(written: str) -> WaitUse:
    return f"{written} is not needed by any rule", []


def _counter_use(function: Function, site: Site, purpose: Purpose, count: int) -> WaitUse:
    name = counter_name(purpose.counter, function.target)
    written, loosest = f"{name}({count})", f"{name}({purpose.loosest})"
    if purpose.needed_by is None:
        sentence, sites = _unneeded(written)
    else:
        missing = f"{name} is missing: the loosest that would do is {loosest}"
        sentence = missing if count == NO_WAIT else _verdict(written, loosest, purpose.loosest - count)
        sites = [(purpose.needed_by, "needs it")]
    ordered = _ordered_by(function, site, purpose.counter) if count < purpose.loosest else None
    if ordered is not None:
        sites.append((ordered, "but this may rely on the order of memory that the wait gives"))
    return sentence, sites


class _Weakening:
    """Replaces a nop or a hazard wait by something weaker, and checks the copy to see what breaks."""

    def __init__(self, function: Function, site: Site) -> None:
        self._function = function
        self._site = site
        self._known = set(_faulty_sites(function))

    def first_fault(self, instead: list[Instruction]) -> Site | None:
        draft = draft_of(self._function, [Edit(REPLACE, self._site, instead)])
        return next((each for each in _faulty_sites(draft) if each not in self._known), None)

    def use(self, written: str, instead: list[Instruction]) -> WaitUse:
        fault = self.first_fault(instead)
        return _unneeded(written) if fault is None else (f"{written} is needed", [(fault, "needs it")])

    def nop_use(self, count: int) -> WaitUse:
        nop = self._site.instruction
        for enough in range(nop.operand("simm16").value & _NOP_COUNT_MASK, -1, -1):
            fault = self.first_fault([nop.with_value("simm16", enough - 1)] if enough else [])
            if fault is not None:
                return _verdict(f"s_nop {count}", f"s_nop {enough}", count - enough), [(fault, "needs it")]
        return _unneeded(f"s_nop {count}")

    def depctr_uses(self, explained: list[str]) -> list[WaitUse]:
        wait, idle = self._site.instruction, idle_depctr(self._function.target)
        value = wait.operand("simm16").value
        return [
            self.use(
                f"{name}({field.get(value)})", [wait.with_value("simm16", field.put(value, field.get(idle)))]
            )
            for name, field in DEPCTR_FIELDS.items()
            if field.get(value) < field.get(idle) and name not in explained
        ]


def uses_of_wait(function: Function, block: Block, position: int) -> list[WaitUse]:
    """Nothing if the instruction is neither a wait nor a nop."""
    written = block.sites[position].instruction
    counts, name = wait_model(function).forms.counts_of(written), written.opcode.name
    if counts is None and not name.startswith(("S_NOP", "V_NOP", "S_WAITCNT_DEPCTR")):
        return []
    repaired = _with_wait_repaired(function, block.index, position)
    site = repaired.blocks[block.index].sites[position]
    if name == "S_NOP":
        return [_Weakening(repaired, site).nop_use(written.operand("simm16").value)]
    if name.startswith("V_NOP"):
        return [_Weakening(repaired, site).use("v_nop", [])]
    purposes = purposes_of(repaired, site, _faulty_sites)
    uses = [_counter_use(repaired, site, each, counts[each.counter]) for each in purposes] if counts else []
    if name.startswith("S_WAITCNT_DEPCTR"):
        explained = [counter_name(each.counter, function.target) for each in purposes]
        uses += _Weakening(repaired, site).depctr_uses(explained)
    return uses
