"""Libraries hold the same code under several names, and in several files. It is checked only once."""

from wavefence.checkers.by_risk import check_at_risk
from wavefence.checkers.finding import LOW, Finding, Keeps, Rule
from wavefence.checkers.registry import NONE_SKIPPED, Skipped
from wavefence.graph.cloning import clone_blocks
from wavefence.graph.flow import successor_indexes
from wavefence.ir.function import Calls, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.kernel import KernelInfo
from wavefence.isa.target import Target

# All that the checkers can see of a function in a binary, but for where it starts.
_Identity = tuple[Target, object, object, tuple[int, ...]]


class _Checked:
    """The functions that a context has checked."""

    def __init__(self) -> None:
        self.bodies: dict[tuple[Instruction, ...], int] = {}  # numbers each distinct block
        self.clean: set[_Identity] = set()
        # A finding may name an address or a label, so those must be the same too.
        self.faulty: dict[tuple[_Identity, int, str], list[Finding]] = {}


def _declared(kernel: KernelInfo, has_assumptions: bool) -> object:
    """Its metadata and descriptor, less its name. The names of its arguments matter only to assumptions."""
    descriptor, metadata = kernel.key()
    if metadata is None or has_assumptions:
        return descriptor, metadata, kernel.reserved_vgprs
    layout = metadata.argument_layout()
    return descriptor, metadata._replace(args=()), layout, kernel.reserved_vgprs


def _identity(
    function: Function, start: int, wanted: object, bodies: dict[tuple[Instruction, ...], int]
) -> _Identity:
    numbers = [int(function.is_entry), int(not function.name)]
    for block in function.blocks:
        sites = block.sites
        body = tuple([site.instruction for site in sites])
        numbers.append(bodies.setdefault(body, len(bodies)))
        if sites:
            numbers += [sites[0].address - start, sites[-1].address - start]
        numbers.append(len(block.successors))
        for successor in block.successors:
            numbers.append(successor.index)
    declared = _declared(function.kernel, bool(function.options.assumptions))
    return function.target, wanted, (declared, function.options), tuple(numbers)


def _lasting_findings(
    function: Function, keeps: Keeps | None, least_risk: str, skipped: Skipped
) -> list[Finding]:
    """Findings whose paths outlive the function: they run through copies of its blocks.

    Afterwards each copy keeps only its first site, which is all that a report shows.
    """
    copy = function.without_blocks()
    copy.calls, copy.machine_code = function.calls, function.machine_code
    blocks = clone_blocks(copy, function.blocks, successor_indexes(function))
    for original in function.blocks:  # the order of predecessors breaks ties between paths
        blocks[original.index].predecessors = [blocks[each.index] for each in original.predecessors]
    findings = check_at_risk(copy, keeps, least_risk, skipped)
    copy.release()
    copy.calls = Calls()  # or else the findings would keep the whole file
    for original in function.blocks:
        blocks[original.index].sites = original.sites[:1]
    return findings


def check_binary_function(
    function: Function,
    left_out: frozenset[str],
    least_risk: str = LOW,
    skipped: Skipped = NONE_SKIPPED,
    selected: frozenset[str] = frozenset(),
) -> list[Finding]:
    """The findings may be those of an earlier function: they are for describing, not for editing.

    With nothing `selected`, every rule is that is not left out.
    """

    def is_wanted(rule: Rule, site: Site) -> bool:
        return rule.name not in left_out and (not selected or rule.name in selected)

    keeps: Keeps | None = is_wanted if left_out or selected else None
    if function.gaps or function.calls.has_callees or not function.blocks or not function.blocks[0].sites:
        return check_at_risk(function, keeps, least_risk, skipped)
    start = function.blocks[0].sites[0].address
    checked = function.context.get(_Checked)
    identity = _identity(function, start, (left_out, selected, least_risk, skipped), checked.bodies)
    if identity in checked.clean:
        return []
    placed = (identity, start, "\0".join([block.label for block in function.blocks if block.predecessors]))
    findings = checked.faulty.get(placed)
    if findings is None:
        findings = _lasting_findings(function, keeps, least_risk, skipped)
        if function.calls.was_asked:  # the verdict depends on the rest of the file
            return findings
        if findings:
            checked.faulty[placed] = findings
        else:
            checked.clean.add(identity)
    return findings
