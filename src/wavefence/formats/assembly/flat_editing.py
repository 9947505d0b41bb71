"""Makes edits to flat assembly, where each instruction has a statement of its own."""

from bisect import bisect_right

from wavefence.errors import FixError
from wavefence.formats.assembly.flat import FlatReader
from wavefence.formats.assembly.offsets import relocate
from wavefence.formats.assembly.references import PlacedInstruction
from wavefence.formats.assembly.rewriting import Rewriter
from wavefence.formats.assembly.source import Source
from wavefence.formats.expressions import symbol_names
from wavefence.formats.listing.linear import STOP, Listing, label_sum
from wavefence.formats.program import Edited, ReadOptions
from wavefence.ir.edit import Edit
from wavefence.ir.operand import BLOCK, SYMBOL
from wavefence.isa.constants import signed


def _is_local(expression: str, listing: Listing) -> bool:
    return all(name.strip('"') in listing.labels for name in symbol_names(expression))


def _lay_out(listing: Listing) -> list[PlacedInstruction]:
    code: list[PlacedInstruction] = []
    preloading = {symbol.place for symbol in listing.symbols if symbol.preloads_arguments}
    for position, site in enumerate(listing.sites):
        if site.instruction is STOP:
            continue
        placed = PlacedInstruction(site.instruction, listing.address_of(position), [site.line])
        placed.has_second_entry = position in preloading
        code.append(placed)
        for at, operand in enumerate(site.instruction.operands):
            if operand.kind in (SYMBOL, BLOCK) and _is_local(operand.text, listing):
                value = label_sum(operand.text, listing, position)
                if value >= 0:
                    placed.values[at] = signed(value, 32) // 4 if operand.kind == BLOCK else value
    return code


def edit_flat(source: Source, listing: Listing, edits: list[Edit], options: ReadOptions) -> Edited:
    rewriter = Rewriter(source)
    # The wave size of the function around a line says how vcc is written there.
    symbols = sorted(listing.symbols, key=lambda symbol: symbol.place)
    positions = {site.line: position for position, site in enumerate(listing.sites)}
    made: dict[tuple[int, int], Edit] = {}
    postponed: list[Edit] = []
    for edit in edits:
        site = edit.site
        if rewriter.statements[site.line].text.startswith("."):
            raise FixError(f"{source.name}:{site.line}: cannot make the repair inside padding")
        # Code that several functions run has a site in each. The next round takes what is left.
        if made.setdefault((site.line, edit.action), edit).site is site:
            around = symbols[bisect_right(symbols, positions[site.line], key=lambda symbol: symbol.place) - 1]
            rewriter.at(site.line).apply(edit.action, site.instruction, edit.instructions, around.target)
        else:
            postponed.append(edit)

    def lay_out(content: bytes) -> list[PlacedInstruction]:
        reader = FlatReader(Source(content, source.name), listing.target, options, listing.context)
        reader.read()
        return _lay_out(reader.listing())

    edited = relocate(rewriter, _lay_out(listing), lay_out, listing.target)
    edited.made_as = dict.fromkeys(postponed)
    return edited
