"""Whole-process CPU time and peak memory of commands."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

_MIB = 1 << 20
_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Cost:
    cpu: float  # user and system seconds, of all its processes
    wall: float
    peak_mib: float  # the largest resident set of any one process


def cost_of(command: Command) -> Cost:
    """Findings are a result like any other, but a command that fails has measured nothing."""
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in ((0, 1, 3) if "check" in command else (0,)):
            errors.seek(0)
            raise SystemExit(f"{command[0]} {command[1]} failed:\n{errors.read(2000).decode()}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024 / _MIB)


def best_costs(commands: list[Command], repeats: int) -> list[Cost]:
    """The commands take turns, so that a busy spell of the machine hits them alike."""
    rounds = [[cost_of(command) for command in commands] for _ in range(repeats)]
    return [min(costs, key=lambda cost: cost.cpu) for costs in zip(*rounds, strict=True)]


def _descendants(pid: int) -> list[int]:
    lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    children = [int(child) for listed in lists for child in listed.split()]
    return children + [each for child in children for each in _descendants(child)]


def _anonymous_mib(pid: int) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields.get("RssAnon", "0").split()[0]) * 1024 / _MIB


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
    return Cost(cost.cpu, cost.wall, max(samples))
