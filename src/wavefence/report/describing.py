"""Turns the checkers' findings, which point into code, into results that hold only text and places."""

from typing import Final

from wavefence.checkers import finding as internal
from wavefence.checkers.kernel.findings import DeclarationFinding
from wavefence.formats.program import Program
from wavefence.ir.edit import INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function, Gap
from wavefence.ir.instruction import NO_ADDRESS, Site
from wavefence.report.patterns import group_id
from wavefence.report.register_names import message_with_symbols
from wavefence.results import Finding, Place, Race, RaceSide, Step, Unchecked

_MAX_EDITS: Final = 8  # that are spelled out for one finding
_PATH_END: Final = 16  # blocks that are kept at each end of a long path


def place_of(site: Site, program: Program) -> Place:
    file = site.origin.file if site.origin else program.name
    return Place(file, site.line, None) if site.line else Place(file, None, site.address)


def describe_gap(gap: Gap, function: Function | None, program: Program) -> Unchecked:
    address = None if gap.line or gap.address == NO_ADDRESS else gap.address
    place = Place(gap.file or program.name, gap.line or None, address)
    return Unchecked(gap.reason, function.name if function else None, place)


def describe_edit(
    edit: Edit, function: Function, program: Program, line: int = 0, seen_from: str = ""
) -> str:
    """`line` overrides the site's own. Its file is named if that is not `seen_from`."""
    where = f"line {line or edit.site.line}" if edit.site.line else f"{edit.site.address:#x}"
    file = place_of(edit.site, program).file
    if seen_from not in ("", file):
        where += f" of {file}"
    text = "; ".join(program.spell(instruction, function) for instruction in edit.instructions)
    if edit.action == REPLACE:
        return f"change {where} to {text}" if text else f"remove {where}"
    return f"insert {text} {'before' if edit.action == INSERT_BEFORE else 'after'} {where}"


def shown_blocks(path: list[Block]) -> tuple[list[Block], list[Block]]:
    """The blocks that a path enters: all and none, or for a long path, its first and its last."""
    if len(path) <= 3 * _PATH_END:
        return [block for block in path[1:] if block.sites], []
    first, last = path[1 : 1 + _PATH_END], path[-_PATH_END:]
    return [block for block in first if block.sites], [block for block in last if block.sites]


def _starts(path: list[Block], program: Program) -> list[Place]:
    """The start of each block shown. In an abridged path, the one after the gap is a `Step` that says so."""
    first, last = shown_blocks(path)
    starts = [place_of(block.sites[0], program) for block in first + last]
    if last:
        remark = f"path abridged: {len(path) - 1 - 2 * _PATH_END:,} blocks before this are left out"
        starts[len(first)] = Step(starts[len(first)], program.text_at(last[0].sites[0]), remark)
    return starts


def describe(found: internal.Finding, function: Function, program: Program) -> Finding:
    site = found.site
    place = place_of(site, program)
    message = message_with_symbols(found, function, program)
    finding = Finding(found.rule.name, found.severity, function.name, message, place)
    finding.count = found.count
    finding.risk, finding.cycles, finding.group = found.effective_risk(), found.cycles, group_id(found)
    finding.cause = place if found.cause is None else place_of(found.cause, program)
    if found.race is not None:
        sides = [RaceSide(place_of(each, program), access) for each, access in found.race.sides]
        finding.race = Race(sides, found.race.byte, found.race.trip)
    if site.origin:
        finding.expanded_from = [Place(file, line) for file, line in site.origin.expanded_from]
    repairs = [
        describe_edit(edit, function, program, seen_from=place.file) for edit in found.edits[:_MAX_EDITS]
    ]
    repairs += [f"{len(found.edits) - _MAX_EDITS} more changes"] * (len(found.edits) > _MAX_EDITS)
    if isinstance(found, DeclarationFinding):
        repairs += [f"raise {each.name} to {each.new}" for each in found.raises]
    finding.fix = ", and ".join(repairs) or None
    steps = [*found.steps, (site, "")]
    finding.steps = [Step(place_of(each, program), program.text_at(each), remark) for each, remark in steps]
    if found.producer is not None:
        finding.producer = place_of(found.producer, program)
        starts = _starts(found.path, program)
        is_there = any(
            (each.file, each.line, each.address) == (place.file, place.line, place.address)
            for each in starts[-1:]
        )
        finding.path = [finding.producer, *starts] + ([] if is_there else [place])
    return finding
