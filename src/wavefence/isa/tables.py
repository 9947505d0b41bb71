"""Look-ups in the generated tables under data/ (see tools/tables).

A table is sorted, tab-separated text that is searched in place, so a run pays only for the rows
that it uses.
"""

import os
from typing import Final

import wavefence

_DATA: Final = os.path.join(os.path.dirname(wavefence.__file__), "isa", "data")


class Table:
    def __init__(self, name: str) -> None:
        self._name = name
        self._content = b""

    def _load(self) -> bytes:
        if not self._content:
            with open(os.path.join(_DATA, self._name + ".tsv"), "rb") as file:
                self._content = file.read()
        return self._content

    def find(self, key: str) -> list[str] | None:
        """The fields after the key, or None if no row has it."""
        content = self._load()
        wanted = key.encode(errors="replace") + b"\t"
        low, high = 0, len(content)
        while low < high:
            start = content.rfind(b"\n", 0, (low + high) // 2) + 1
            end = content.index(b"\n", start)
            row = content[start:end]
            if row.startswith(wanted):
                return row[len(wanted) :].decode().split("\t")
            if row < wanted:
                low = end + 1
            else:
                high = start
        return None

    def row(self, key: str) -> list[str]:
        fields = self.find(key)
        if fields is None:
            raise KeyError(f"{self._name} has no row {key}")
        return fields

    def rows(self) -> dict[str, str]:
        """The whole table, with each row's fields unsplit."""
        rows: dict[str, str] = {}
        for line in self._load().decode().splitlines():
            key, _, fields = line.partition("\t")
            rows[key] = fields
        return rows
