"""The report as one page. All input reaches it as JSON, which its script shows only as text."""

import base64
import hashlib
import json
import os
from importlib.resources import files
from typing import Final, TextIO

from wavefence.report.drawing import Drawing, Links
from wavefence.report.terminal import printable
from wavefence.report.writer import Checked, Totals, Writer, location, position
from wavefence.results import Step

# Keeps the page small enough for a browser. Past this many rows only functions with findings are drawn,
# and past twice as many, none.
MAX_ROWS: Final = 1_000_000


def _asset(name: str) -> str:
    return files("wavefence.report").joinpath("page", name).read_text(encoding="ascii")


def _finding(links: Links) -> dict[str, object]:
    finding = links.finding
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "place": printable(location(finding)),
        "shortPlace": printable(os.path.basename(location(finding))),
        "message": printable(finding.message),
        "fix": printable(finding.fix or ""),
        "calls": [printable(location(call)) for call in finding.expanded_from],
        "steps": [
            {
                "row": row,
                "place": position(step),
                "text": printable(step.text),
                "remark": printable(step.remark),
            }
            for row, step in zip(links.steps, finding.steps, strict=True)
        ],
        "path": [
            {"row": row, "place": position(place) + (f" ({place.remark})" if isinstance(place, Step) else "")}
            for row, place in zip(links.path, finding.path[1:], strict=False)
        ],
    }


def _code(drawing: Drawing) -> dict[str, object]:
    numbers: dict[str, int] = {}
    rows = [numbers.setdefault(text, len(numbers)) for text in drawing.texts]
    return {
        "texts": [printable(text) for text in numbers],
        "rows": rows,
        "places": [printable(place) for place in drawing.places],
        "lanes": {name: [list(map(int, bar)) for bar in bars] for name, bars in drawing.lanes.items()},
    }


class HtmlWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._kernels = 0
        self._rows = 0
        self._script = _asset("script.js")
        digest = base64.b64encode(hashlib.sha256(self._script.encode()).digest()).decode()
        stream.write(_asset("head.html").format(script_hash=digest, style=_asset("style.css")))

    def _write_data(self, attribute: str, data: object) -> None:
        text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c").replace(">", "\\u003e")
        self.stream.write(f'<script type="application/json" {attribute}>{text}</script>\n')

    def add(self, checked: Checked) -> None:
        report = checked.report
        reported = {id(finding) for finding in report.findings}
        for drawing in checked.drawings:
            findings = [_finding(links) for links in drawing.links if id(links.finding) in reported]
            name = printable(drawing.function or "(no name)")
            kernel = {"name": name, "file": printable(report.path), "gpu": report.mcpu}
            self._write_data('class="kernel"', kernel | {"findings": findings})
            if self._rows < MAX_ROWS * (2 if findings else 1):
                self._rows += len(drawing.texts)
                self._write_data(f'id="code-{self._kernels}"', _code(drawing))
            self._kernels += 1
        for gap in report.unchecked:
            self._write_data(
                'class="gap"', {"place": printable(location(gap)), "reason": printable(gap.reason)}
            )

    def finish(self, totals: Totals) -> None:
        self._write_data('id="totals"', str(totals))
        self.stream.write(f"<script>{self._script}</script>\n</body>\n</html>\n")
