"""Runs one wave on concrete values, and lists what it does to LDS, its counters and the barrier.

No address or branch may depend on what LDS holds, so that this list is the same under every schedule.
A pair of SGPRs that holds a lane mask is one register, apart from its halves.
"""

import re
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from . import alu
from .parser import registers_in

READ, WRITE, ATOMIC = "read", "write", "atomic"
SIGNAL, BARRIER_WAIT, END = "signal", "barrier wait", "end"
# Each queue retires in order. The two asynchronous ones may still reach LDS in any order.
DS, VMEM, ASYNC_LOADS, ASYNC_STORES = "ds", "vmem", "async loads", "async stores"
MOST_STEPS = 100_000

# Scalar loads share lgkmcnt, but they may be the first to finish, so they never help a wait to retire more.
_COUNTED = {
    "lgkmcnt": (DS,),
    "dscnt": (DS,),
    "vmcnt": (VMEM,),
    "loadcnt": (VMEM,),
    "asynccnt": (ASYNC_LOADS, ASYNC_STORES),
    "kmcnt": (),
    "xcnt": (),
}
_DWORDS = {"dword": 1, "dwordx2": 2, "dwordx4": 4, "b32": 1, "b64": 2, "b128": 4}
_DS = re.compile(r"ds_([a-z]+)(2|_2addr)?(st64|_stride64)?(_addtid)?(_rtn)?_[biu](\d+)")
_DS_KINDS = {"read": READ, "load": READ, "write": WRITE, "store": WRITE}
_DS_KINDS |= dict.fromkeys(("add", "max", "min", "or"), ATOMIC)


class UndefinedRegisterError(Exception):
    """A wave reads a register that nothing wrote, or that came from LDS."""


class Inputs(NamedTuple):
    arguments: tuple = ()  # the dwords of the kernel argument segment
    memory: bytes = bytes(4)  # what every pointer points to, repeated without end


class Access(NamedTuple):
    line: int
    kind: str
    queue: str
    footprint: int  # one bit for each byte of LDS
    low: int
    high: int
    stored: tuple | None  # (addresses, EXEC, width, (offset, vectors) for each part); None if it is data


class Load(NamedTuple):
    """Takes a place in a queue, and leaves LDS alone."""

    queue: str


class Wait(NamedTuple):
    queue: str
    count: int


@lru_cache(maxsize=1 << 14)
def _footprint(addresses, lanes, offsets, width, lds_bytes):
    starts = alu.lanes_of(addresses)[alu.flags_of(lanes)]
    touched = (starts[:, None] + [offset + byte for offset in offsets for byte in range(width)]).ravel()
    touched = touched[touched < lds_bytes]  # the hardware drops the rest
    if not touched.size:
        return 0, 0, 0
    low, high = int(touched.min()), int(touched.max()) + 1
    flags = np.zeros(high, bool)
    flags[touched] = True
    return alu.mask_of(flags), low, high


@lru_cache(maxsize=1 << 12)
def _consecutive(base, stride):
    return alu.vector_of(base + alu.LANES * stride)


@lru_cache(maxsize=1 << 12)
def _loaded(memory, addresses, offset):
    dwords = np.frombuffer(memory, "<u4").astype(np.int64)
    return alu.vector_of(dwords[(alu.lanes_of(addresses) + offset) // 4 % len(dwords)])


@lru_cache(maxsize=1 << 12)
def _launch_registers(size, wave_size, packs_ids, number):
    flat = number * wave_size + alu.LANES
    x, y, z = flat % size[0], flat // size[0] % size[1], flat // (size[0] * size[1])
    ids = [x | y << 10 | z << 20] if packs_ids else [x, y, z]
    registers = {f"v{index}": alu.vector_of(each) for index, each in enumerate(ids)}
    registers["exec"] = (1 << min(wave_size, prod(size) - number * wave_size)) - 1
    registers["ttmp8"] = number << 25 | 0x40012345  # the other fields are not zero
    return registers


class Wave:
    def __init__(self, kernel, number, inputs):
        self.kernel, self.inputs = kernel, inputs
        launch = _launch_registers(kernel.size, kernel.wave_size, kernel.packs_ids, number)
        self.registers = kernel.constants | launch
        self.launched = launch["exec"]
        self.data = set()  # the VGPRs whose value depends on what was loaded
        self.scc = None
        self.events = []
        self.line = 0

    def write_lanes(self, name, value):
        registers = self.registers
        if registers["exec"] != self.launched:
            value = alu.select(registers["exec"], value, registers.get(name, alu.ZEROS))
        registers[name] = value

    def access(self, kind, queue, addresses, offsets, width, stored=None):
        where = _footprint(addresses, self.registers["exec"], offsets, width, self.kernel.lds_bytes)
        self.events.append(Access(self.line, kind, queue, *where, stored))


# Each function below decodes one family of instructions into a step. A step takes the wave, and returns the
# label to go to, END, or None to go on.


def _scalar(mnemonic, operands, _):
    function, (result, a, b) = alu.SCALAR[mnemonic.replace("_co_", "_")], operands

    def step(wave):
        registers = wave.registers
        registers[result], wave.scc = function(registers[a], registers[b], wave.scc)

    return step


def _scalar_move(_, operands, __):
    def step(wave):
        wave.registers[operands[0]] = wave.registers[operands[1]]

    def to_upper_lanes(wave):
        wave.registers["exec"] = wave.registers["exec"] & alu.DWORD | wave.registers[operands[1]] << 32

    return to_upper_lanes if operands[0] == "exec_hi" else step


def _scalar_compare(mnemonic, operands, _):
    (_, name, *comparison), (a, b) = mnemonic.split("_"), operands

    def compare(wave):
        wave.scc = alu.holds(*comparison, wave.registers[a], wave.registers[b])

    def test_bit(wave):
        wave.scc = wave.registers[a] >> (wave.registers[b] & 31) & 1 == int(name[-1])

    return compare if name == "cmp" else test_bit


def _save_exec(mnemonic, operands, _):
    function = alu.SCALAR[mnemonic.replace("_saveexec", "")]

    def step(wave):
        registers = wave.registers
        before = registers["exec"]
        registers["exec"], wave.scc = function(registers[operands[1]], before, None)
        registers[operands[0]] = before

    return step


def _scalar_load(_, operands, __):
    def step(wave):
        for index, name in enumerate(registers_in(operands[0]), int(operands[2], 0) // 4):
            wave.registers[name] = wave.inputs.arguments[index]

    return step


def _branch(mnemonic, operands, _):
    label = operands[0]
    return {
        "branch": lambda wave: label,
        "scc0": lambda wave: None if wave.scc else label,
        "scc1": lambda wave: label if wave.scc else None,
        "vccz": lambda wave: None if wave.registers["vcc"] else label,
        "vccnz": lambda wave: label if wave.registers["vcc"] else None,
        "execz": lambda wave: None if wave.registers["exec"] else label,
        "execnz": lambda wave: label if wave.registers["exec"] else None,
    }[mnemonic.rpartition("_")[2]]


def _vector(mnemonic, operands, _):
    result, *sources = operands

    def step(wave):
        values = [wave.registers[source] for source in sources]
        if mnemonic == "v_cndmask_b32":
            wave.write_lanes(result, alu.select(values[2], values[1], values[0]))
        else:
            wave.write_lanes(result, alu.compute(mnemonic, *values))
        if not wave.data.isdisjoint(sources):
            wave.data.add(result)
        elif wave.registers["exec"] == wave.launched:
            wave.data.discard(result)

    return step


def _vector_compare(mnemonic, operands, _):
    _, name, relation, kind = mnemonic.split("_")
    result, (a, b) = "exec" if name == "cmpx" else operands[0], operands[-2:]

    def step(wave):
        registers = wave.registers
        registers[result] = alu.compare(relation, kind, registers[a], registers[b]) & registers["exec"]
        if len(operands) == 3:
            registers[operands[0]] = registers[result]

    return step


def _read_lane(_, operands, __):
    """The lane that is named, whether it is on or not; or else the first that is on."""

    def step(wave):
        lanes = 1 << wave.registers[operands[2]] if operands[2:] else wave.registers["exec"] or 1
        start = 4 * ((lanes & -lanes).bit_length() - 1)
        wave.registers[operands[0]] = int.from_bytes(wave.registers[operands[1]][start : start + 4], "little")

    return step


def _write_lane(_, operands, __):
    result, word, lane = operands

    def step(wave):
        registers = wave.registers
        registers[result] = alu.select(1 << registers[lane], registers[word], registers[result])

    return step


def _ds(mnemonic, operands, modifiers):
    verb, has_two, has_stride, adds_lane, returns, bits = _DS.fullmatch(mnemonic).groups()
    kind, width = _DS_KINDS[verb], int(bits) // 8
    offsets = (modifiers.get("offset", 0),)
    if has_two:
        offsets = tuple(modifiers.get(f"offset{n}", 0) * width * (64 if has_stride else 1) for n in (0, 1))
    rest = list(operands)
    results = registers_in(rest.pop(0)) if kind == READ or returns else ()
    address = None if adds_lane else rest.pop(0)
    parts = [registers_in(operand) for operand in rest]
    sources = [name for part in parts for name in part]

    def step(wave):
        registers = wave.registers
        addresses = _consecutive(registers["m0"] & 0xFFFF, 4) if adds_lane else registers[address]
        stored = None
        if kind == WRITE and wave.data.isdisjoint(sources):
            vectors = [tuple(registers[name] for name in part) for part in parts]
            stored = addresses, registers["exec"], width, tuple(zip(offsets, vectors, strict=True))
        wave.access(kind, DS, addresses, offsets, width, stored)
        for name in results:
            registers.pop(name, None)

    return step


def _memory_load(mnemonic, operands, modifiers):
    dwords, offset = _DWORDS[mnemonic.rpartition("_")[2]], modifiers.get("offset", 0)

    def to_lds(wave):
        wave.access(WRITE, VMEM, _consecutive(wave.registers["m0"], 4 * dwords), (offset,), 4 * dwords)

    def to_registers(wave):
        addresses = wave.registers[operands[1]]
        for index, name in enumerate(registers_in(operands[0])):
            wave.write_lanes(name, _loaded(wave.inputs.memory, addresses, offset + 4 * index))
            wave.data.add(name)
        wave.events.append(Load(VMEM))

    return to_lds if "lds" in operands or "_lds_" in mnemonic else to_registers


def _asynchronous_copy(mnemonic, operands, modifiers):
    kind, queue, address = (WRITE, ASYNC_LOADS, 0) if "_load_" in mnemonic else (READ, ASYNC_STORES, 1)
    offsets, width = (modifiers.get("offset", 0),), int(mnemonic.rpartition("_b")[2]) // 8
    return lambda wave: wave.access(kind, queue, wave.registers[operands[address]], offsets, width)


def _wait(mnemonic, operands, modifiers):
    counts = modifiers
    if mnemonic == "s_wait_loadcnt_dscnt":
        counts = {"loadcnt": int(operands[0], 0) >> 8, "dscnt": int(operands[0], 0) & 63}
    elif mnemonic != "s_waitcnt":
        counts = {mnemonic.removeprefix("s_wait_"): int(operands[0], 0)}
    waits = [Wait(queue, count) for counter, count in counts.items() for queue in _COUNTED[counter]]
    return lambda wave: wave.events.extend(waits)


def _barrier(mnemonic, *_):
    halves = {"": [SIGNAL, BARRIER_WAIT], "_signal": [SIGNAL], "_wait": [BARRIER_WAIT]}
    events = halves[mnemonic.removeprefix("s_barrier")]
    return lambda wave: wave.events.extend(events)


_DECODERS = [
    (r"s_nop|v_nop|s_wait_alu|s_waitcnt_(depctr|vscnt)|global_wb", lambda *_: lambda wave: None),
    (r"s_endpgm", lambda *_: lambda wave: END),
    (r"s_barrier.*", _barrier),
    (r"s_wait.*", _wait),
    (r"s_c?branch.*", _branch),
    (r"s_(bit)?cmp.*", _scalar_compare),
    (r"s_\w+_saveexec_b(32|64)", _save_exec),
    (r"s_mov_b(32|64)", _scalar_move),
    (r"s_load_.*", _scalar_load),
    (r"s_.*", _scalar),
    (r"v_cmpx?_.*", _vector_compare),
    (r"v_read(first)?lane_b32", _read_lane),
    (r"v_writelane_b32", _write_lane),
    (r"v_.*", _vector),
    (r"ds_.*", _ds),
    (r"global_\w+_async_.*", _asynchronous_copy),
    (r"(global|buffer)_load_.*", _memory_load),
]


@lru_cache(maxsize=1 << 14)
def _decode(mnemonic, operands, modifiers):
    for pattern, decoder in _DECODERS:
        if re.fullmatch(pattern, mnemonic):
            return decoder(mnemonic, operands, dict(modifiers))
    raise ValueError(f"the machine has no instruction {mnemonic}")


def decode(kernel):
    return [(line, _decode(*each[:2], tuple(each.modifiers.items()))) for line, each in kernel.code]


def events_of(kernel, steps, number, inputs):
    """What wave `number` does, in program order. `steps` is `decode(kernel)`."""
    wave, position = Wave(kernel, number, inputs), 0
    for _ in range(MOST_STEPS):
        wave.line, step = steps[position]
        try:
            target = step(wave)
        except KeyError as error:
            raise UndefinedRegisterError(f"line {wave.line}: {error}") from error
        if target is None:
            position += 1
        elif target is END:
            return [*wave.events, END]
        else:
            position = kernel.labels[target]
    raise RuntimeError(f"wave {number} does not end")
