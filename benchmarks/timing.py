"""Whole-process CPU time and peak memory of commands."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from statistics import median

Command = Sequence[str | Path]

# A child's peak memory starts from that of its parent, so the parent is this small program.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
source, sink = os.pipe()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, sink, 1)])
os.close(sink)
size = sum(map(len, iter(lambda: os.read(source, 1 << 16), b"")))
_, status, usage = os.wait4(child, 0)
wall = time.perf_counter() - start
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss, size)
"""
_KIB_PER_MIB = 1024
_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Cost:
    cpu: float  # user and system seconds, of all its processes
    wall: float
    peak_mib: float  # the largest resident set of any one process
    output_bytes: int


def cost_of(command: Command) -> Cost:
    """Findings are a result like any other, but a command that fails has measured nothing."""
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _STOPWATCH, *command], capture_output=True, text=True
    )
    status, cpu, wall, peak_kib, output_bytes = map(float, done.stdout.split())
    if status not in ((0, 1, 3) if "check" in command else (0,)):
        raise SystemExit(f"{command[0]} {command[1]} failed:\n{done.stderr[:2000]}")
    return Cost(cpu, wall, peak_kib / _KIB_PER_MIB, int(output_bytes))


def take_turns(commands: list[Command], rounds: int) -> list[list[Cost]]:
    """Each command's cost in each round. They take turns, so that a busy spell hits them alike."""
    by_round = [[cost_of(command) for command in commands] for _ in range(rounds)]
    return [list(costs) for costs in zip(*by_round, strict=True)]


def median_of(costs: list[Cost], measure: str) -> float:
    """`measure` names a field of `Cost`."""
    return median(map(attrgetter(measure), costs))


class Ratio:
    """One ratio for each round, shown as their median with the lowest and the highest."""

    def __init__(self, above: list[Cost], below: list[Cost], measure: str) -> None:
        value = attrgetter(measure)
        self._ratios = [value(one) / value(other) for one, other in zip(above, below, strict=True)]
        self.median = median(self._ratios)

    def __str__(self) -> str:
        return f"{self.median:.2f} ({min(self._ratios):.2f} to {max(self._ratios):.2f})"


def _descendants(pid: int) -> list[int]:
    lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    children = [int(child) for listed in lists for child in listed.split()]
    return children + [each for child in children for each in _descendants(child)]


def _anonymous_mib(pid: int) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields.get("RssAnon", "0").split()[0]) / _KIB_PER_MIB


def cost_without_mapped_pages(command: Command) -> Cost:
    """Linux keeps no peak of anonymous memory, so it is sampled."""
    samples = [0.0]
    is_done = threading.Event()

    def sample() -> None:
        while not is_done.wait(_SAMPLE_SECONDS):
            with contextlib.suppress(OSError):  # a process has just ended
                samples.extend(_anonymous_mib(pid) for pid in _descendants(os.getpid()))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        cost = cost_of(command)
    finally:
        is_done.set()
        sampler.join()
    return Cost(cost.cpu, cost.wall, max(samples), cost.output_bytes)
