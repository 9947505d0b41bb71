"""Makes a repair that is right for the build that was checked right for the other builds too."""

from wavefence.formats.assembly import fillers
from wavefence.formats.assembly.expressions import symbol_names
from wavefence.formats.assembly.rewriting import Rewrite
from wavefence.formats.assembly.source import Statement
from wavefence.ir.edit import INSERT_BEFORE, REPLACE, Edit
from wavefence.isa.target import Target


def _loses_symbol(edit: Edit, statement: Statement, target: Target) -> bool:
    """A macro's parameters are left to `placement`, which knows the calls."""
    if "\\" in statement.text or statement.text.startswith("."):
        return False
    trial = Rewrite(statement)
    trial.apply(REPLACE, edit.site.instruction, edit.instructions, target)
    return not set(symbol_names(statement.text)) <= set(symbol_names(trial.text))


def ported(edit: Edit, statement: Statement, is_unsure: bool, target: Target) -> Edit:
    """`is_unsure` says that other builds may have other code between the fault and its cause.

    Then only a wait for 0 is enough for all, and only the place of the fault is in all that have it.
    """
    old, new = edit.site.instruction, edit.instructions
    if not new or not fillers.are_fillers(new):
        return edit
    action, site = edit.action, edit.site
    if action == REPLACE:
        if not fillers.are_fillers([old]) or not (is_unsure or _loses_symbol(edit, statement, target)):
            return edit
        action, site = INSERT_BEFORE, edit.needed_at or site
        new = [fillers.addition(old, each, target) for each in new]
    elif not is_unsure:
        return edit
    if is_unsure:
        new = [fillers.drained(each, target) if fillers.is_wait(each) else each for each in new]
    return Edit(action, site, new)
