"""The report as one page. All input reaches it as JSON, which its script shows only as text."""

import base64
import hashlib
import json
import os
from collections.abc import Hashable
from importlib.resources import files
from typing import Final, TextIO

from wavefence.report.drawing import Drawing, Links
from wavefence.report.grouping import Groups, cause_key
from wavefence.report.terminal import printable
from wavefence.report.writer import Checked, Totals, Writer, location, position
from wavefence.results import Place, Race, Step, identifying_texts

# Keeps the page small enough for a browser. Past this many rows only functions with findings are drawn,
# and past twice as many, none.
MAX_ROWS: Final = 1_000_000
# They run as one script, in this order.
_SCRIPTS: Final = ("dom", "data", "address", "filters", "race", "list", "code", "search", "main")


def _asset(name: str) -> str:
    return files("wavefence.report").joinpath("page", name).read_text(encoding="ascii")


def _key(*parts: str | None) -> str:
    """For links. It is made of no line or position, so it means the same in a later report."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:10]


def _source_lines(place: Place) -> list[str]:
    """Its own, and then those of the calls that were inlined."""
    lines = [place.source, *place.source.inlined_from] if place.source else []
    return [printable(f"{each.file}:{each.line}") for each in lines]


def _race(race: Race, rows: list[int]) -> dict[str, object]:
    sides = [
        {
            "row": row,
            "place": position(side.place),
            "wave": side.wave,
            "lane": side.lane,
            "writes": side.writes,
            "phases": [side.first_phase, side.last_phase],
            "ranges": side.ranges,
        }
        for row, side in zip(rows, race.sides, strict=True)
    ]
    return {"sides": sides, "byte": race.byte, "trip": race.trip}


def _finding(links: Links, kernel_key: str) -> dict[str, object]:
    finding = links.finding
    return {
        "key": _key(kernel_key, finding.rule, *identifying_texts([step.text for step in finding.steps])),
        "rule": finding.rule,
        "severity": finding.severity,
        "risk": finding.risk,
        "group": finding.group,
        "cycles": finding.cycles,
        "source": _source_lines(finding),
        "race": finding.race and _race(finding.race, links.sides),
        "file": printable(finding.file),
        "message": printable(finding.message),
        "fix": printable(finding.fix or ""),
        "calls": [printable(location(call)) for call in finding.expanded_from],
        "steps": [
            {
                "row": row,
                "place": position(step),
                "text": printable(step.text),
                "remark": printable(step.remark),
                "source": "".join(map(os.path.basename, _source_lines(step)[:1])),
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
        self._groups = Groups()
        self._causes: dict[Hashable, int] = {}
        self._count = 0
        self._numbers: dict[int, int] = {}  # of findings, by `id`; only those that groups keep are looked up
        self._script = "\n".join(['"use strict";', *[_asset(f"{name}.js") for name in _SCRIPTS]])
        digest = base64.b64encode(hashlib.sha256(self._script.encode()).digest()).decode()
        stream.write(_asset("head.html").format(script_hash=digest, style=_asset("style.css")))

    def _write_data(self, attribute: str, data: object) -> None:
        text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c").replace(">", "\\u003e")
        self.stream.write(f'<script type="application/json" {attribute}>{text}</script>\n')

    def _add_finding(self, links: Links, kernel_key: str) -> dict[str, object]:
        finding = links.finding
        self._groups.add(finding)
        self._numbers[id(finding)] = self._count
        self._count += 1
        cause = self._causes.setdefault(cause_key(finding), len(self._causes))
        return _finding(links, kernel_key) | {"cause": cause}

    def add(self, checked: Checked) -> None:
        report = checked.report
        reported = {id(finding) for finding in report.findings}
        for drawing in checked.drawings:
            key = _key(os.path.normpath(report.path), report.mcpu, drawing.function)
            findings = [
                self._add_finding(links, key) for links in drawing.links if id(links.finding) in reported
            ]
            name = drawing.links[0].finding.demangled if drawing.links else drawing.function
            kernel = {
                "key": key,
                "name": printable(name or "(no name)"),
                "symbol": printable(drawing.function),
                "file": printable(report.path),
                "gpu": report.mcpu,
                "findings": findings,
            }
            self._write_data('class="kernel"', kernel)
            if self._rows < MAX_ROWS * (2 if findings else 1):
                self._rows += len(drawing.texts)
                self._write_data(f'id="code-{self._kernels}"', _code(drawing))
            self._kernels += 1
        for gap in report.unchecked:
            self._write_data(
                'class="gap"', {"place": printable(location(gap)), "text": printable(gap.reason)}
            )

    def finish(self, totals: Totals) -> None:
        for place, text in self._groups.assumptions():
            self._write_data('class="assumed"', {"place": printable(place), "text": printable(text)})
        self._write_data('id="examples"', [self._numbers[id(each.example)] for each in self._groups.ranked()])
        self._write_data('id="totals"', str(totals))
        self.stream.write(f"<script>{self._script}</script>\n</body>\n</html>\n")
