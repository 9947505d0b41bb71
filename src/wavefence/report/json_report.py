"""The report for programs."""

import json
from typing import Final, TextIO

from wavefence.api.checking import Checked
from wavefence.report.writer import JsonList, Totals, Writer
from wavefence.results import Skipped

VERSION: Final = 1


class JsonWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._files = JsonList(stream)
        stream.write(f'{{"version": {VERSION}, "files": [')

    def add(self, checked: Checked) -> None:
        self._files.append(checked.report)

    def skip(self, skipped: list[Skipped]) -> None:
        self.stream.write('\n], "skipped": [')
        entries = JsonList(self.stream)
        for each in skipped:
            entries.append(each)

    def finish(self, totals: Totals) -> None:
        self.stream.write(f'\n], "summary": {json.dumps(vars(totals))}}}\n')
