"""`wavefence explain`, and the layout of what it prints."""

import sys
import textwrap
from typing import Final

from wavefence.api.explaining import Explanation, InstructionLocator, Paragraph
from wavefence.cli import options
from wavefence.cli.settings import apply_settings
from wavefence.report.terminal import Style, style_for
from wavefence.report.text import finding_lines, gap_line, step_lines
from wavefence.report.writer import location
from wavefence.results import CLEAN, INCOMPLETE

_WIDTH: Final = 110
_MAX_OCCURRENCES: Final = 3


def _section(title: str, paragraphs: list[Paragraph], file: str, style: Style) -> list[str]:
    lines = ["", style(title, "bold") + ("" if paragraphs else " none")]
    for paragraph in paragraphs:
        lines += textwrap.wrap(
            paragraph.text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
        )
        lines += step_lines(paragraph.steps, file, style, indent="    ")
    return lines


def explanation_lines(explanation: Explanation, style: Style) -> list[str]:
    instruction = explanation.instruction
    lines = [style(f"{location(instruction)}: {instruction.text}", "bold")]
    lines += [style(f"  expanded from {call}") for call in explanation.expanded_from]
    function = f"in {explanation.function}, " if explanation.function else ""
    lines.append(style(f"  {function}on {explanation.gpu}"))
    if explanation.wait_uses:
        lines += _section("this wait:", explanation.wait_uses, instruction.file, style)
    if explanation.between_waves:
        lines += _section("between waves:", explanation.between_waves, instruction.file, style)
    for finding in explanation.findings:
        lines += ["", *finding_lines(finding, style)]
    if explanation.unchecked:
        lines += ["", *[gap_line(location(gap), gap.reason, style) for gap in explanation.unchecked]]
    elif not explanation.findings and not explanation.wait_uses:
        lines += ["", "no finding is reported at this instruction"]
    lines += _section("in flight before it, oldest first:", explanation.in_flight, instruction.file, style)
    lines += _section("open hazard windows:", explanation.windows, instruction.file, style)
    return lines


def main(words: list[str]) -> int:
    description = "Show what is in flight at an instruction, and why a wait is or is not needed."
    parser = options.Parser("explain", description, "FILE:LINE", "or FILE:0xADDRESS in a binary")
    options.add_reading_options(parser)
    parser.add_argument("--in", dest="includer", metavar="SOURCE", help="the source that includes FILE")
    parser.add_argument(
        "--all", action="store_true", help=f"every expansion or call, not just the first {_MAX_OCCURRENCES}"
    )
    options.add_colour_option(parser)
    arguments = parser.parse(words)
    locator = InstructionLocator(arguments.operands[0], arguments.includer)
    apply_settings(arguments, [locator.path])
    reading = options.read_options(arguments)
    occurrences = locator.occurrences(reading)
    options.warn_of_mcpu_conflict(
        occurrences[0].program.name, occurrences[0].function.target.gpu, reading.mcpu
    )
    explanations = [Explanation(*each) for each in occurrences[: None if arguments.all else _MAX_OCCURRENCES]]
    style = style_for(sys.stdout, arguments.color)
    print("\n\n".join("\n".join(explanation_lines(each, style)) for each in explanations))
    if len(explanations) < len(occurrences):
        print(f"\nThis instruction occurs {len(occurrences):,} times; --all shows every one.")
    return INCOMPLETE if any(each.unchecked for each in explanations) else CLEAN
