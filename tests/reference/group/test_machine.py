"""The work-group machine on small programs whose answers are known."""

import ast
import random
from pathlib import Path

import pytest

from .dialect import Dialect
from .machine import (
    BETWEEN_WAVES,
    DIFFERENT_VALUES,
    EQUAL_VALUES,
    LOADED_VALUES,
    WITHIN_A_WAVE,
    Machine,
    unordered_pairs,
)
from .schedules import HangError
from .wave import ASYNC_LOADS, BARRIER_WAIT, DS, END, READ, SIGNAL, VMEM, WRITE, Access, Inputs, Wait

# v1 is the work-item's own dword, v2 that of the same lane in the other wave, and s8 the wave's first.
START = """v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, {bytes}, v1 | v_readfirstlane_b32 s8, v1 | v_mov_b32 v3, 0
    | v_mov_b32 v4, 0 | s_mov_b32 m0, s8"""
PUT, GET, GET_OWN = "ds_write_b32 v1, v3", "ds_read_b32 v9, v2", "ds_read_b32 v9, v1"
SPARE = "ds_write_b32 v1, v3 offset:4096"
DRAIN, BAR = "s_waitcnt lgkmcnt(0)", "s_barrier"
SYNC = f"{DRAIN} | {BAR}"
DMA, LOAD = "buffer_load_dword v1, s[12:15], 0 offen lds", "global_load_dword v8, v1, s[4:5]"
COPY_IN = "global_load_async_to_lds_b32 v1, v1, s[4:5]"
COPY_OUT = "global_store_async_from_lds_b32 v1, v1, s[4:5]"
ARRIVE, LEAVE, DONE = "s_barrier_signal -1", "s_barrier_wait -1", "s_wait_dscnt 0"
IF_FIRST, IF_SECOND = (f"s_cmp_eq_u32 s8, 0 | s_cbranch_scc{n} .La" for n in (0, 1))
TWICE = "s_mov_b32 s9, 0 | .Ll: | {} | s_add_u32 s9, s9, 1 | s_cmp_lt_u32 s9, 2 | s_cbranch_scc1 .Ll"
SWAP = "v_xor_b32 v1, 512, v1 | v_xor_b32 v2, 512, v2"
BELOW = "v_cmp_gt_u32 vcc, {}, v0 | s_and_saveexec_b64 s[10:11], vcc"


def machine_for(code, gpu="gfx942", size=None):
    lanes = 64 if gpu.startswith("gfx9") else 32
    lines = [line.strip() for line in f"{code} | s_endpgm".split("|")]
    return Machine(Dialect(gpu, lanes).file(lines, size or (2 * lanes, 1, 1)))


def conflicts(code, gpu="gfx942", arguments=(), memory=bytes(4)):
    start = START.format(bytes=256 if gpu.startswith("gfx9") else 128)
    return machine_for(f"{start} | {code}", gpu).run(Inputs(arguments, memory))


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (f"{PUT} | {SYNC} | {GET}", None),
        (f"{PUT} | {DRAIN} | {GET}", BETWEEN_WAVES),
        (f"{PUT} | {BAR} | {DRAIN} | {GET}", BETWEEN_WAVES),
        (f"{GET} | {BAR} | {PUT}", BETWEEN_WAVES),
        (f"{PUT} | ds_write_b32 v2, v3", BETWEEN_WAVES),
        (f"{PUT} | {GET_OWN} | {PUT}", None),
        (f"{GET} | {GET_OWN}", None),
        (f"{PUT} | {SPARE} | s_waitcnt lgkmcnt(1) | {BAR} | {GET}", None),
        (f"{PUT} | {SPARE} | s_waitcnt lgkmcnt(2) | {BAR} | {GET}", BETWEEN_WAVES),
        ("ds_write_b8 v1, v3 | ds_read_u16 v9, v2 offset:2", None),
        ("ds_write_b8 v1, v3 offset:3 | ds_read_u16 v9, v2 offset:2", BETWEEN_WAVES),
        ("ds_add_u32 v1, v3 | ds_max_i32 v2, v3", None),
        (f"ds_add_u32 v1, v3 | {GET}", BETWEEN_WAVES),
        ("ds_write_b32 v3, v4", EQUAL_VALUES),
        ("ds_write_b32 v3, v0", DIFFERENT_VALUES),
        (f"{LOAD} | v_add_u32 v8, 1, v8 | ds_write_b32 v3, v8", LOADED_VALUES),
        ("v_mov_b32 v3, 0x80000000 | ds_write_b32 v3, v0", None),
        # loops
        (TWICE.format(f"{PUT} | {SYNC} | {GET} | {SYNC}"), None),
        (TWICE.format(f"{PUT} | {SYNC} | {GET} | {DRAIN}"), BETWEEN_WAVES),
        (TWICE.format(f"{PUT} | {SYNC} | {GET} | {SWAP}"), None),
        (TWICE.format(f"{PUT} | {SYNC} | {GET} | {SWAP}") + f" | {SWAP} | {PUT}", BETWEEN_WAVES),
        # EXEC
        (f"{BELOW.format(64)} | {PUT} | {GET}", None),
        (f"{BELOW.format(65)} | {PUT} | {GET}", BETWEEN_WAVES),
        (f"{PUT} | {BELOW.format(64)} | {SYNC} | s_mov_b64 exec, s[10:11] | {GET}", None),
        (
            f"{PUT} | {BELOW.format(64)} | s_cbranch_execz .La | {SYNC} | .La: | s_mov_b64 exec, -1 | {GET}",
            BETWEEN_WAVES,
        ),
        # barriers are counted, wherever they stand
        (f"{IF_FIRST} | {PUT} | {SYNC} | s_endpgm | .La: | {BAR} | {GET}", None),
        (f"{IF_SECOND} | {BAR} | .La: | {PUT} | {SYNC} | {GET}", BETWEEN_WAVES),
        (f"{IF_SECOND} | {BAR} | .La: | {PUT} | {SYNC} | {BAR} | {GET}", None),
        (f"{PUT} | {IF_SECOND} | s_endpgm | .La: | {BAR} | {GET}", None),
        (f"{PUT} | {IF_SECOND} | s_endpgm | .La: | {GET}", BETWEEN_WAVES),
        # DMA
        (f"{DMA} | {GET_OWN}", WITHIN_A_WAVE),
        (f"{GET_OWN} | {DMA}", WITHIN_A_WAVE),
        (f"{GET_OWN} | {DRAIN} | {DMA} | {DMA}", None),
        (f"{DMA} | {LOAD} | s_waitcnt vmcnt(1) | {BAR} | {GET}", None),
        (f"{LOAD} | {DMA} | s_waitcnt vmcnt(1) | {BAR} | {GET}", BETWEEN_WAVES),
        (f"{DMA} | {SYNC} | {GET}", BETWEEN_WAVES),
    ],
)
def test_conflicts(code, kind):
    assert {each.kind for each in conflicts(code)} == {kind} - {None}


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (f"{PUT} | {DONE} | {ARRIVE} | {LEAVE} | {GET}", None),
        (f"{PUT} | {ARRIVE} | {DONE} | {LEAVE} | {GET}", BETWEEN_WAVES),
        (f"{PUT} | {DONE} | {ARRIVE} | {GET} | {LEAVE}", BETWEEN_WAVES),
        (f"{COPY_IN} | {COPY_IN}", WITHIN_A_WAVE),
        (f"{COPY_IN} | s_wait_asynccnt 0 | {COPY_IN}", None),
        (f"{COPY_OUT} | {COPY_OUT} | {GET}", None),
        (f"{COPY_OUT} | {PUT}", WITHIN_A_WAVE),
        (f"{COPY_IN} | {COPY_IN} offset:512 | s_wait_asynccnt 1 | {GET_OWN}", None),
        (f"{COPY_IN} | {COPY_OUT} offset:512 | s_wait_asynccnt 1 | {GET_OWN}", WITHIN_A_WAVE),
    ],
)
def test_split_barriers_and_asynchronous_copies(code, kind):
    assert {each.kind for each in conflicts(code, "gfx1250")} == {kind} - {None}


def test_a_wait_without_a_signal_hangs():
    with pytest.raises(HangError):
        conflicts(f"{PUT} | {LEAVE}", "gfx1201")


def test_a_race_names_its_waves_lines_and_byte():
    (race,) = conflicts(f"{BELOW.format(65)} | {PUT} | v_mov_b32 v2, 0x102 | ds_read_u8 v9, v2")
    assert (race.waves, race.byte, race.lines[0] - race.lines[1]) == ((0, 1), 0x102, 2)


def test_arguments_and_loaded_data_choose_the_run():
    skips = f"s_load_dword s9, s[0:1], 4 | {PUT} | s_cmp_eq_u32 s9, 7 | s_cbranch_scc1 .La"
    skips += f" | {SYNC} | .La: | {GET}"
    assert [bool(conflicts(skips, arguments=(7, n))) for n in (0, 7)] == [False, True]
    masks = f"{GET} | {LOAD} | v_cmpx_ne_u32 vcc, 0, v8 | {PUT}"
    assert [bool(conflicts(masks, memory=bytes([n] * 4))) for n in (0, 1)] == [False, True]


ONE_LANE = "s_mov_b64 exec, 4 | v_mov_b32 v1, 32 | s_mov_b32 m0, 64"


@pytest.mark.parametrize(
    ("gpu", "size", "code", "starts", "width"),
    [
        ("gfx942", None, f"{ONE_LANE} | ds_read_b96 v[8:10], v1 offset:16", [48], 12),
        ("gfx942", None, f"{ONE_LANE} | ds_read2_b64 v[8:11], v1 offset0:1 offset1:3", [40, 56], 8),
        ("gfx1100", None, f"{ONE_LANE} | ds_load_2addr_stride64_b32 v[8:9], v1 offset1:2", [32, 544], 4),
        ("gfx942", None, f"{ONE_LANE} | ds_read_addtid_b32 v8 offset:4", [76], 4),
        ("gfx950", None, f"{ONE_LANE} | global_load_lds_dwordx4 v1, s[4:5] offset:16", [112], 16),
        ("gfx900", (2, 33, 1), "ds_read_u8 v8, v1", [32], 1),
        ("gfx90a", (2, 33, 1), "ds_read_u8 v8, v0", [32 << 10, (32 << 10) + 1], 1),
        ("gfx90a", (4, 8, 3), "v_bfe_u32 v1, v0, 20, 10 | ds_read_u8 v8, v1", [2], 1),
        (
            "gfx1201",
            (96, 1, 1),
            "s_bfe_u32 s4, ttmp8, 0x50019 | v_mov_b32 v1, s4 | ds_load_u8 v8, v1",
            [2],
            1,
        ),
    ],
)
def test_the_bytes_that_the_last_wave_touches(gpu, size, code, starts, width):
    access, _ = machine_for(code, gpu, size).traces(Inputs())[-1]
    assert access.footprint == sum(1 << start + byte for start in starts for byte in range(width))


def _moves(traces, positions, in_flight):
    """Every single step: a wave goes on, or an access lands. Yields the new state and what landed."""
    for wave, index in in_flight:
        queue = traces[wave][index].queue
        older = any(w == wave and n < index and traces[w][n].queue == queue for w, n in in_flight)
        if queue == ASYNC_LOADS or not older:
            yield positions, in_flight - {(wave, index)}, (wave, index)
    done = [events[:position] for events, position in zip(traces, positions, strict=True)]
    for wave, (events, position) in enumerate(zip(traces, positions, strict=True)):
        if position == len(events):
            continue
        event, own = events[position], [n for w, n in in_flight if w == wave]
        if type(event) is Wait:
            queued = [
                n for n in range(position) if type(events[n]) is Access and events[n].queue == event.queue
            ]
            is_held = any(n in own for n in queued[: max(0, len(queued) - event.count)])
        elif event is BARRIER_WAIT:
            is_held = any(END not in each and each.count(SIGNAL) < done[wave].count(SIGNAL) for each in done)
        else:
            is_held = event is END and bool(own)
        if not is_held:
            issued = {(wave, position)} if type(event) is Access else set()
            yield (*positions[:wave], position + 1, *positions[wave + 1 :]), in_flight | issued, None


def _by_every_schedule(traces):
    accesses = {
        (w, n): e for w, events in enumerate(traces) for n, e in enumerate(events) if type(e) is Access
    }
    start = (0,) * len(traces), frozenset()
    seen, work, orders = {start}, [start], set()
    while work:
        for positions, in_flight, landed in _moves(traces, *work.pop()):
            if landed:
                orders |= {(landed, (w, n)) for w, n in accesses if n >= positions[w] or (w, n) in in_flight}
            if (positions, in_flight) not in seen:
                seen.add((positions, in_flight))
                work.append((positions, in_flight))
    pairs = [(accesses[a], accesses[b]) for a, b in orders if a < b and (b, a) in orders]
    return {(a.line, b.line) for a, b in pairs if WRITE in (a.kind, b.kind)}


def _random_trace(choices, wave, length):
    events, has_signalled = [], False
    for index in range(length):
        queue, what = choices.choice((DS, DS, DS, VMEM, ASYNC_LOADS)), choices.random()
        if what < 0.35:
            events.append(
                Access(100 * wave + index, choices.choice((READ, WRITE, WRITE)), queue, 1, 0, 1, None)
            )
        elif what < 0.65:
            events.append(Wait(queue, choices.choice((0, 0, 1))))
        else:
            events.append(BARRIER_WAIT if has_signalled else SIGNAL)
            has_signalled = not has_signalled
    return [*events, *[BARRIER_WAIT] * has_signalled, END]


def test_starving_each_wave_finds_what_every_schedule_does():
    choices, pairs = random.Random(0), 0
    for waves, length in [(2, 8)] * 80 + [(3, 4)] * 20:
        traces = [_random_trace(choices, wave, length) for wave in range(waves)]
        found = {(first.line, second.line) for _, first, _, second in unordered_pairs(traces)}
        assert found == _by_every_schedule(traces), traces
        pairs += len(found)
    assert pairs > 300


def test_only_the_comparison_imports_wavefence():
    for path in Path(__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        if not path.name.startswith("test_"):
            expected = ["wavefence"] * (path.name == "agreement.py")
            assert [name for name in names if name.startswith("wavefence")] == expected, path
