"""Write the `llvm22_` tables: what LLVM 22 has otherwise than the LLVM that the other tables come from.

    python tools/tables/older.py FOLDER

FOLDER is src/wavefence/isa/data of a revision that generated it from LLVM 22. Run this after generate.py.
"""

import sys
from pathlib import Path

from dumper import DATA, write_table

# Properties that no pass reads.
IGNORED = {"true16", "move-immediate"}


class Tables:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        profiles, layouts = self.read("opcode_profiles"), self.read("operand_layouts")
        self.opcodes = {name: [*profiles[a], *layouts[b]] for name, (a, b) in self.read("opcodes").items()}
        self.implied = self.read("features")
        self.gpus = self.read("gpus")
        self.schedules = {number: row[0].split(" ") for number, row in self.read("schedules").items()}

    def read(self, name: str) -> dict[str, list[str]]:
        rows = [line.split("\t") for line in (self.folder / f"{name}.tsv").read_text().splitlines()]
        return {row[0]: row[1:] for row in rows}

    def closure(self, features: str) -> set[str]:
        return {each for name in features.split() for each in {name} | self.closure(self.implied[name][0])}

    def latencies(self, gpu: str) -> dict[str, str]:
        """By opcode."""
        schedule = self.schedules[self.gpus[gpu][2]]
        classes = {name: int(row[5]) for name, row in self.opcodes.items()}
        return {name: schedule[at].rpartition(":")[2] for name, at in classes.items() if at < len(schedule)}


def behaviour(row: list[str]) -> tuple[set[str], list[str], list[str]]:
    return set(row[0].split()) - IGNORED, row[1:4], [slot.split(":", 2)[2] for slot in row[6].split()]


def write_opcodes(old: Tables, new: Tables) -> None:
    """Those of MIR that are gone, or have other operands or properties. They take the new schedule class."""
    rows = {}
    for name, row in old.opcodes.items():
        now = new.opcodes.get(name)
        if "pseudo" in row[0].split() and (now is None or behaviour(now) != behaviour(row)):
            rows[name] = "\t".join([*row[:5], now[5] if now else "0", row[6]])
    write_table("llvm22_opcodes", rows)


def write_gpus(old: Tables, new: Tables) -> None:
    """The features that each GPU has gained, and the old latencies of each schedule class that changed."""
    rows = {}
    for gpu in old.gpus:
        gained = new.closure(new.gpus[gpu][3]) & set(old.implied) - old.closure(old.gpus[gpu][3])
        before, after = old.latencies(gpu), new.latencies(gpu)
        by_class: dict[str, set[str]] = {}
        for name in before.keys() & after.keys():
            by_class.setdefault(new.opcodes[name][5], set()).add(before[name])
        changed = {new.opcodes[name][5] for name in before if before[name] != after.get(name, before[name])}
        if any(len(by_class[each]) > 1 for each in changed):
            raise SystemExit(f"on {gpu}, a schedule class joins opcodes whose latencies differed")
        latencies = [f"{each}:{by_class[each].pop()}" for each in sorted(changed, key=int)]
        rows[gpu] = f"{' '.join(sorted(gained))}\t{' '.join(latencies)}"
    write_table("llvm22_gpus", rows)


def main() -> None:
    old, new = Tables(Path(sys.argv[1])), Tables(DATA)
    write_opcodes(old, new)
    write_gpus(old, new)
    # Inline assembly names a class by its number only up to LLVM 22.
    write_table("llvm22_register_classes", {key: row[0] for key, row in old.read("register_classes").items()})


if __name__ == "__main__":
    main()
