"""Measure the installed wavefence against its peers, and print the speed tables of docs/figures.md."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from inputs import Inputs, instructions_in, llvm
from shapes import SHAPES
from timing import Command, Ratio, cost_of, cost_without_mapped_pages, median_of, take_turns

WAVEFENCE = Path(sys.executable).with_name("wavefence")
_LATE_PASSES = ["si-memory-legalizer", "si-insert-waitcnts", "si-insert-hard-clauses", "post-RA-hazard-rec"]
_CHECK = ["check", "--no-cache"]
_ONE_WAVE = "--select=wait,hazard,clause"
_GPUS = ["gfx803", "gfx942", "gfx1201"]
_MOST_GROWTH = 15  # at ten times the size
_PEER_COLUMNS = "work", "peer", "ours (s)", "peer (s)", "ratio", "bar", "ours (MiB)", "peer (MiB)"


def _row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _table(*columns: str) -> None:
    print()
    _row(*columns)
    _row(*["---"] * len(columns))


def _compare(work: str, ours: Command, peer: Command, bar: float | None, rounds: int) -> None:
    sides = take_turns([[WAVEFENCE, *ours], peer], rounds)
    ratio = Ratio(*sides, "cpu")
    times = [f"{median_of(costs, 'cpu'):.3f}" for costs in sides]
    peaks = [round(median_of(costs, "peak_mib")) for costs in sides]
    verdict = "none" if bar is None else f"{bar:g}" + ("" if ratio.median <= bar else ", missed")
    _row(work, Path(peer[0]).name, *times, ratio, verdict, *peaks)


def _compare_passes(work: str, mir_for: Callable[[str, str], Path], passes: list[str], bar: float) -> None:
    for gpu in _GPUS:
        mir = mir_for(gpu, passes[0])
        flags: Command = [f"-mcpu={gpu}", f"-run-pass={','.join(passes)}", mir, "-o", "-"]
        title = f"{work}, {gpu}, {instructions_in(mir):,} instructions"
        _compare(title, ["llc", *flags], [llvm("llc"), *flags], bar, 9)


def passes(inputs: Inputs) -> None:
    _compare_passes("waits on random kernels", inputs.random_mir, ["si-insert-waitcnts"], 1.5)
    _compare_passes("four passes on libclc", inputs.library_mir, _LATE_PASSES, 0.5)
    _compare_passes("four passes on random kernels", inputs.random_mir, _LATE_PASSES, 0.5)


def compile(inputs: Inputs) -> None:
    for work, path, bar, rounds in (
        ("one random kernel", inputs.random_ir(1), None, 15),
        ("160 random kernels", inputs.random_ir(160), 1.8, 3),
        ("libclc", inputs.library_ir(), 1.8, 3),
    ):
        for gpu in ("gfx942", "gfx1201"):
            flags: Command = [f"-mcpu={gpu}", "-enable-ipra=0", path, "-o", "-"]
            title = f"compiling {work}, {gpu}, {path.stat().st_size / 1e3:,.0f} kB of IR"
            _compare(title, ["llc", *flags], [llvm("llc"), *flags], bar, rounds)


def sources(inputs: Inputs) -> None:
    for maker, path in (("llc's", inputs.compiled_source()), ("AITER's", inputs.handwritten_source())):
        peer: Command = [llvm("llvm-mc"), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", path]
        title = f"`check`, {instructions_in(path):,} instructions of {maker} assembly"
        ours: Command = [*_CHECK, "--mcpu=gfx942", path]
        _compare(f"{title}, waits, hazards and clauses", [*ours, _ONE_WAVE], peer, 0.8, 15)
        _compare(f"{title}, all rules", ours, peer, 0.8, 5)


def start(inputs: Inputs) -> None:
    ours: Command = [*_CHECK, "--mcpu=gfx942", inputs.small_source()]
    _compare("`check`, a 100-line kernel", ours, [sys.executable, "-c", "pass"], 5, 30)


def binaries(inputs: Inputs) -> None:
    kernels = sorted(inputs.aiter().rglob("*.co"))
    peer: Command = [llvm("llvm-objdump"), "-d", *kernels]
    _compare(f"`check -j1`, AITER's {len(kernels):,} binaries", [*_CHECK, "-j1", inputs.aiter()], peer, 1, 3)


def sample(inputs: Inputs) -> None:
    """An ordinary run, in which the costs of first sight count for more than in all of AITER."""
    kernels = sorted(inputs.aiter().rglob("*.co"))[::20]
    peer: Command = [llvm("llvm-objdump"), "-d", *kernels]
    title = f"`check -j1`, every 20th of AITER's binaries ({len(kernels)})"
    selected: Command = [*_CHECK, "-j1", _ONE_WAVE, *kernels]
    _compare(f"{title}, waits, hazards and clauses", selected, peer, 0.7, 5)
    _compare(f"{title}, all rules", [*_CHECK, "-j1", *kernels], peer, 1.5, 5)
    cached: Command = ["check", "-j1", *kernels]
    cost_of([WAVEFENCE, *cached])
    _compare(f"{title}, all rules, from the cache", cached, peer, 0.15, 5)


def _growth_row(inputs: Inputs, name: str) -> None:
    shape = SHAPES[name]
    paths = [inputs.shape(name, size) for size in (1_000, 10_000)]
    flags: Command = [f"--mcpu={shape.gpu}", f"--format={shape.report}"]
    small, large = take_turns([[WAVEFENCE, *_CHECK, *flags, path] for path in paths], 3)
    cells: list[object] = []
    is_met = True
    for measure, unit in (("cpu", 1), ("peak_mib", 1), ("output_bytes", 1e6)):
        ratio = Ratio(large, small, measure)
        cells += [f"{median_of(large, measure) / unit:.2f}", ratio]
        is_met &= ratio.median <= _MOST_GROWTH
    _row(name, f"{instructions_in(paths[1]):,}", *cells, f"{_MOST_GROWTH}" + ("" if is_met else ", missed"))


def scaling(inputs: Inputs) -> None:
    """Each figure is of the larger size, and its ratio is to a tenth of that size."""
    _table("shape", "instructions", "seconds", "ratio", "MiB", "ratio", "report (MB)", "ratio", "bar")
    for name in SHAPES:
        _growth_row(inputs, name)


def cores(inputs: Inputs) -> None:
    _table("work", "-j1 (wall s)", "-j2 (wall s)", "speed-up")
    commands: list[Command] = [[WAVEFENCE, *_CHECK, jobs, inputs.aiter()] for jobs in ("-j1", "-j2")]
    sides = take_turns(commands, 3)
    times = [f"{median_of(costs, 'wall'):.1f}" for costs in sides]
    _row("`check` on AITER's binaries", *times, Ratio(*sides, "wall"))


def library(inputs: Inputs) -> None:
    _table("work", "CPU (s)", "wall (s)", "largest process, mapped pages aside (MiB)")
    for name, path in (("bitsandbytes'", inputs.bitsandbytes()), ("rocSPARSE's", inputs.rocsparse())):
        cost = cost_without_mapped_pages([WAVEFENCE, *_CHECK, path])
        title = f"`check` on {name} {path.stat().st_size / 1e6:,.0f} MB library"
        _row(title, round(cost.cpu), round(cost.wall), round(cost.peak_mib))


_AGAINST_PEERS = [passes, compile, sources, start, sample, binaries]
_PARTS: dict[str, Callable[[Inputs], None]] = {
    part.__name__: part for part in [*_AGAINST_PEERS, scaling, cores, library]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=_PARTS, default=list(_PARTS), help="run just these parts"
    )
    parser.add_argument("--inputs", type=Path, default=Path("build/benchmarks"), help="where inputs are kept")
    arguments = parser.parse_args()
    chosen = [part for name, part in _PARTS.items() if name in arguments.only]
    inputs = Inputs(arguments.inputs)
    subprocess.run([WAVEFENCE, "--version"], check=True)
    if chosen[0] in _AGAINST_PEERS:
        _table(*_PEER_COLUMNS)
    with tempfile.TemporaryDirectory() as cache_home:
        os.environ["XDG_CACHE_HOME"] = cache_home
        for part in chosen:
            part(inputs)


if __name__ == "__main__":
    main()
