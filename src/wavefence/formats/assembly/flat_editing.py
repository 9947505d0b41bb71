"""Edits to a flat file, where each instruction has a statement of its own."""

from wavefence.code.edit import INSERT_AFTER, INSERT_BEFORE, Edit
from wavefence.code.instruction import Instruction
from wavefence.code.operand import BLOCK, SYMBOL
from wavefence.errors import FixError
from wavefence.formats.assembly.flat import FlatReader
from wavefence.formats.assembly.offsets import Laid, has_references, settle
from wavefence.formats.assembly.rewriting import Rewrite, Rewriter, restated
from wavefence.formats.assembly.source import Source
from wavefence.formats.assembly.spelling import spell
from wavefence.formats.listing.linear import STOP, Listing
from wavefence.formats.listing.values import Values
from wavefence.formats.program import ReadOptions
from wavefence.isa.constants import signed
from wavefence.isa.target import Target


def apply_edit(
    rewrite: Rewrite, action: int, old: Instruction, new: list[Instruction], target: Target
) -> None:
    texts = [spell(instruction, target) for instruction in new]
    if action == INSERT_BEFORE:
        rewrite.before += texts
    elif action == INSERT_AFTER:
        rewrite.after += texts
    elif new:  # the statement, with its comment, stays with the instruction that is most like it
        kept = [*[at for at, each in enumerate(new) if each.opcode is old.opcode], 0][0]
        rewrite.before += texts[:kept]
        rewrite.text = restated(rewrite.statement.text, old, new[kept], target)
        rewrite.after[:0] = texts[kept + 1 :]
    else:
        rewrite.text = ""


def _lay_out(listing: Listing) -> list[Laid]:
    code: list[Laid] = []
    for position, site in enumerate(listing.sites):
        if site.instruction is STOP:
            continue
        laid = Laid(site.instruction, listing.address_of(position), [site.line])
        code.append(laid)
        for at, operand in enumerate(site.instruction.operands):
            if (
                operand.kind in (SYMBOL, BLOCK)
                and "@" not in operand.text
                and not _is_label(listing, site.instruction)
            ):
                value = min(Values({}).of(operand, listing, position))
                if value >= 0:
                    laid.values[at] = signed(value, 32) // 4 if operand.kind == BLOCK else value
    return code


def _is_label(listing: Listing, instruction: Instruction) -> bool:
    return instruction.operand("simm16").text.strip('"') in listing.labels


def edit_flat(source: Source, listing: Listing, edits: list[Edit], options: ReadOptions) -> bytes:
    rewriter = Rewriter(source)
    made: dict[tuple[int, int], Edit] = {}
    for edit in edits:
        site = edit.site
        if rewriter.statements[site.line].text.startswith("."):
            raise FixError(f"{source.name}:{site.line}: cannot make the repair inside padding")
        # Code that several functions run has a site in each. The next round takes what is left.
        if made.setdefault((site.line, edit.action), edit).site is site:
            apply_edit(
                rewriter.at(site.line),
                edit.action,
                site.instruction,
                edit.instructions,
                _target_at(listing, site.line),
            )
    distinct = {site.instruction for site in listing.sites}
    if not any(has_references(each) and not _is_label(listing, each) for each in distinct):
        return rewriter.content()

    def lay_out(content: bytes) -> list[Laid]:
        reader = FlatReader(Source(content, source.name), listing.target, options)
        reader.read()
        return _lay_out(reader.listing())

    return settle(rewriter, _lay_out(listing), lay_out)


def _target_at(listing: Listing, line: int) -> Target:
    """That of the function around a line, whose wave size says how vcc is written."""
    target = listing.target
    if target.has_two_wave_sizes:
        for symbol in listing.symbols:
            if symbol.place < len(listing.sites) and 0 < listing.sites[symbol.place].line <= line:
                target = symbol.target
    return target
