"""Findings that show the lines of a declaration, and whose repair is a larger number there."""

from typing import Final

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding, Rule, Waivers
from wavefence.ir.edit import RaiseNumber
from wavefence.ir.instruction import Origin, Site, build
from wavefence.ir.kernel import DeclaredAt, KernelInfo
from wavefence.isa.registers import registers_in

_WORST_FIRST: Final = [ERROR, WARNING, NOTE]
_MOST_NAMED: Final = 4


def _declared_at(kernel: KernelInfo, key: str) -> DeclaredAt | None:
    return (kernel.metadata_lines if key.startswith(".") else kernel.descriptor_lines).get(key)


def _spelled(key: str) -> str:
    return key if key.startswith(".") else ".amdhsa_" + key


class DeclarationFinding(Finding):
    """A key is one of the metadata, such as `.vgpr_count`, or a directive less `.amdhsa_`."""

    def __init__(self, rule: Rule, severity: str, site: Site, message: str, kernel: KernelInfo) -> None:
        super().__init__(rule, severity, site, message)
        self.raises: list[RaiseNumber] = []
        self._kernel = kernel

    def show(self, key: str, value: int, remark: str = "declared here") -> None:
        """Add the line of a source as a step. Its site stands for text, and is in no block."""
        at = _declared_at(self._kernel, key)
        if at is not None:
            site = Site(build("S_NOP", 0), at.line)
            site.instruction.text = f"{_spelled(key)}{':' if key.startswith('.') else ''} {value}"
            site.origin = Origin(at.file, []) if at.file else None
            self.steps.append((site, remark))

    def require(self, key: str, declared: int | None, needed: int) -> None:
        if declared is not None and declared < needed:
            self.raises.append(RaiseNumber(_spelled(key), _declared_at(self._kernel, key), declared, needed))
            self.show(key, declared, f"must be at least {needed}")


def one_for_all(findings: list[Finding], waivers: Waivers) -> list[Finding]:
    """Of findings that have one repair, the first of the worst stands for all that are not waived."""
    kept = [each for each in findings if waivers.reports(each.rule, each.site)]
    if waivers.lists_all or not kept:
        return kept
    first = min(kept, key=lambda each: _WORST_FIRST.index(each.severity))
    seen = {first.site}
    for each in kept:
        if each.severity == first.severity and each.site not in seen:
            seen.add(each.site)
            first.add_place(each.site)
    return [first]


def names_of(units: int) -> str:
    names = [each.assembly_name() for each in registers_in(units)]
    return ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
