"""Copies of control flow graphs, and edits that are tried out on a function in memory."""

from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds


def clone_blocks(into: Function, originals: list[Block], edges: list[list[int]]) -> list[Block]:
    """Add a copy of each original, which may occur many times, and link the copies by their positions.

    A copy shares its original's list of sites: assign it another list to change it.
    """
    copies = [into.add_block(original.label) for original in originals]
    for position, copy in enumerate(copies):
        copy.sites = originals[position].sites
        for target in edges[position]:
            copy.link(copies[target])
    return copies


def _by_site(edits: list[Edit]) -> dict[Site, list[Edit]]:
    by_site: dict[Site, list[Edit]] = {}
    for edit in edits:
        by_site.setdefault(edit.site, []).append(edit)
    return by_site


def _new_sites(site: Site, edits: list[Edit], action: int) -> list[Site]:
    chosen = [edit for edit in edits if edit.action == action]
    return [
        Site(instruction, site.line, site.bundled) for edit in chosen for instruction in edit.instructions
    ]


def _edited_sites(sites: list[Site], by_site: dict[Site, list[Edit]]) -> list[Site]:
    result: list[Site] = []
    for site in sites:
        edits = by_site.get(site)
        if edits is None:
            result.append(site)
            continue
        is_replaced = any(edit.action == REPLACE for edit in edits)
        result += _new_sites(site, edits, INSERT_BEFORE)
        result += _new_sites(site, edits, REPLACE) if is_replaced else [site]
        if not site.instruction.kind & kinds.BRANCH:
            result += _new_sites(site, edits, INSERT_AFTER)
    return result


def edit_in_place(function: Function, edits: list[Edit]) -> None:
    """The edits must add nothing after a branch."""
    by_site = _by_site(edits)
    for block in function.blocks:
        block.sites = _edited_sites(block.sites, by_site)


def draft_of(function: Function, edits: list[Edit]) -> Function:
    """A copy with the edits made. An insertion after a branch splits the fall-through edge."""
    by_site = _by_site(edits)
    draft = function.without_blocks()
    copies: list[Block] = []
    splits: dict[Block, Block] = {}
    for block in function.blocks:
        copies.append(draft.add_block(block.label))
        copies[-1].sites = _edited_sites(block.sites, by_site)
        last = block.sites[-1] if block.sites else None
        if last is not None and last.instruction.kind & kinds.BRANCH:
            added = _new_sites(last, by_site.get(last, []), INSERT_AFTER)
            if added:
                splits[block] = draft.add_block()
                splits[block].sites = added
    for block in function.blocks:
        for successor in block.successors:
            source = copies[block.index]
            if block in splits and successor.index == block.index + 1:
                source.link(splits[block])
                source = splits[block]
            source.link(copies[successor.index])
    return draft
