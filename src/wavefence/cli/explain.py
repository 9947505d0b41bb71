"""`wavefence explain`."""

import sys
from typing import Final

from wavefence.api.explaining import Explanation
from wavefence.api.locating import Spot
from wavefence.cli import options
from wavefence.cli.overruling import warn_if_overruled
from wavefence.cli.parser import Parser
from wavefence.cli.settings import apply_settings
from wavefence.report.explanation import explanation_lines
from wavefence.report.terminal import style_for
from wavefence.results import CLEAN, INCOMPLETE

_MOST_OCCURRENCES: Final = 3


def main(words: list[str]) -> int:
    description = "Show what is in flight at an instruction, and why a wait is or is not needed."
    parser = Parser("explain", description, "FILE:LINE", "or FILE:0xADDRESS in a binary")
    options.add_reading_options(parser)
    parser.add_argument("--in", dest="includer", metavar="SOURCE", help="the source that includes FILE")
    parser.add_argument(
        "--all", action="store_true", help=f"every expansion or call, not just the first {_MOST_OCCURRENCES}"
    )
    options.add_colour_option(parser)
    arguments = parser.parse_args(words)
    spot = Spot(arguments.operands[0], arguments.includer)
    apply_settings(arguments, [spot.path])
    reading = options.read_options(arguments)
    occurrences = spot.occurrences(reading)
    warn_if_overruled(occurrences[0].program.name, occurrences[0].function.target.gpu, reading.mcpu)
    explanations = [
        Explanation(*each) for each in occurrences[: None if arguments.all else _MOST_OCCURRENCES]
    ]
    style = style_for(sys.stdout, arguments.color)
    print("\n\n".join("\n".join(explanation_lines(each, style)) for each in explanations))
    if len(explanations) < len(occurrences):
        print(f"\nThis instruction occurs {len(occurrences):,} times; --all shows every one.")
    return INCOMPLETE if any(each.unchecked for each in explanations) else CLEAN
