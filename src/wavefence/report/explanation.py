"""What `wavefence explain` prints."""

import textwrap
from typing import Final

from wavefence.api.explaining import Explanation, Paragraph
from wavefence.report.terminal import Style
from wavefence.report.text import finding_lines, gap_line, step_lines
from wavefence.report.writer import location

_WIDTH: Final = 110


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
    lines += _section("in flight before it, oldest first:", explanation.in_flight, instruction.file, style)
    lines += _section("open hazard windows:", explanation.windows, instruction.file, style)
    if explanation.wait_uses:
        lines += _section("this wait:", explanation.wait_uses, instruction.file, style)
    for finding in explanation.findings:
        lines += ["", *finding_lines(finding, style)]
    if explanation.unchecked:
        lines += ["", *[gap_line(location(gap), gap.reason, style) for gap in explanation.unchecked]]
    return lines
