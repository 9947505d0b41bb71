"""What a wait is for: found by loosening it until something breaks."""

from collections.abc import Callable

from wavefence.checkers.waits.effects import wait_model
from wavefence.graph.drafts import draft_of
from wavefence.ir.edit import REPLACE, Edit
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.isa.wait_fields import NO_WAIT


class Purpose:
    """One count of a wait."""

    def __init__(self, counter: int, count: int, loosest: int, needed_by: Site | None) -> None:
        self.counter = counter
        self.count = count
        self.loosest = loosest  # the largest count that breaks no rule; NO_WAIT if none is needed
        self.needed_by = needed_by  # the instruction that any looser count would fail


def purposes_of(
    function: Function, site: Site, faulty_sites: Callable[[Function], list[Site]]
) -> list[Purpose]:
    """One for each counter that the site waits on. `faulty_sites` checks a function, in layout order."""
    forms = wait_model(function).forms
    form, counts = forms.form_of(site.instruction), forms.counts_of(site.instruction)
    if form is None or counts is None:
        return []
    known = set(faulty_sites(function))

    def first_new_fault(counter: int, count: int) -> Site | None:
        value = form.fields[counter].put(site.instruction.operand("simm16").value, count)
        draft = draft_of(function, [Edit(REPLACE, site, [site.instruction.with_value("simm16", value)])])
        return next((each for each in faulty_sites(draft) if each not in known), None)

    purposes: list[Purpose] = []
    for counter in [each for each in form.counters if counts[each] != NO_WAIT]:
        safe, broken = counts[counter], forms.limits[counter]
        needed_by = first_new_fault(counter, broken)
        while needed_by is not None and broken - safe > 1:
            middle = (safe + broken) // 2
            fault = first_new_fault(counter, middle)
            safe, broken, needed_by = (middle, broken, needed_by) if fault is None else (safe, middle, fault)
        purposes.append(Purpose(counter, counts[counter], NO_WAIT if needed_by is None else safe, needed_by))
    return purposes
