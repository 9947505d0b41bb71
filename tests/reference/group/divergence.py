"""Random kernels whose lanes diverge, as compilers and authors write them.

A few VGPRs hold slot numbers. They are written under one mask and used under another, and most of their
values keep a wave to its own slots, so that a race often hangs on what a single write left in idle lanes.
"""

import random

from .accesses import (
    ADDRESS,
    FIRST,
    FLAG,
    INDEX,
    ITEM,
    LANE,
    LOADED,
    POINTER,
    RECORD,
    RESULT,
    SCRATCH,
    Accesses,
)
from .control import Control
from .dialect import GPUS, Dialect
from .tree import ACCESS, BARRIER, MASK, OTHER, Program, Statement

SLOTS = ("v32", "v33", "v34")
SOME_FLAGS = "v35"  # 0 in the lanes that have not loaded theirs
FIRST_COUNTER, SPILL = 36, "v44"  # a VGPR for each depth counts trips
LAUNCHED, SPARE, FIRST_SAVED = 40, 42, 44  # masks; there are two saved ones for each depth
DEEPEST = 3


class DivergentGenerator:
    def __init__(self, gpu, choices):
        is_wide = gpu.startswith("gfx9") or (gpu != "gfx1250" and choices.random() < 0.4)
        self.choices, self.dialect = choices, Dialect(gpu, 64 if is_wide else 32)
        self.lanes = self.dialect.wave_size
        self.lds = Accesses(self.dialect, (self.lanes * choices.choice((2, 2, 4)), 1, 1), choices)
        self.control = Control(self.dialect, self.lds, choices)
        self.has_data = choices.random() < 0.3
        self.is_structured = choices.random() < 0.5
        self.exec, self.vcc = self.dialect.exec, self.dialect.vcc
        self.launched, self.spare = map(self.dialect.mask_register, (LAUNCHED, SPARE))

    def chance(self, probability):
        return self.choices.random() < probability

    def on_masks(self, name, *operands):
        return f"s_{name}_{self.dialect.mask_type} {', '.join(operands)}"

    def saved(self, depth):
        return [self.dialect.mask_register(FIRST_SAVED + 4 * depth + 2 * n) for n in range(2)]

    def comparison(self):
        """A relation and its operands."""
        choose, lanes = self.choices.choice, self.lanes
        if self.has_data and self.chance(0.4):
            self.control.uses_flags = True
            return choose(("ne", "eq")), f"0, {choose((FLAG, SOME_FLAGS))}"
        if self.control.has_arguments and self.chance(0.25):
            self.control.tests += [lambda first, _: first > 0, lambda first, _: first > 5]
            self.control.bounds_ids = True
            return choose(("gt", "le")), f"{FIRST}, {choose((LANE, ITEM))}"
        if self.chance(0.1):
            return choose(("gt", "le")), f"{lanes}, {choose(SLOTS)}"
        register, bounds = choose(((LANE, (1, 5, 16, lanes // 2)), (ITEM, (1, 16, lanes, lanes + 8))))
        return choose(("gt", "gt", "le", "le", "eq", "ne")), f"{choose(bounds)}, {register}"

    def compare(self):
        relation, operands = self.comparison()
        return f"v_cmp_{relation}_u32 {self.vcc}, {operands}"

    def compare_into_exec(self):
        relation, operands = self.comparison()
        return f"v_cmpx_{relation}_u32 {'vcc, ' * (self.dialect.generation < 10)}{operands}"

    def new_slot(self, target):
        """The lines that set a slot. Its number modulo the group's size says whose it is."""
        choose, items, source = self.choices.choice, self.lds.items, self.choices.choice((target, *SLOTS))
        ways = [
            ([f"v_mov_b32 {target}, {ITEM}"], 4),
            ([f"v_xor_b32 {target}, {choose((1, 16, items))}, {choose((ITEM, source))}"], 3),
            ([f"v_xor_b32 {target}, {self.lanes}, {choose((ITEM, source))}"], 2),
            ([f"{self.dialect.add} {target}, {items}, {source}"], 2),
            ([f"v_mov_b32 {target}, {source}"], 2),
            ([self.compare(), f"v_cndmask_b32 {target}, {source}, {choose(SLOTS)}, {self.vcc}"], 1),
            ([f"v_readfirstlane_b32 {SCRATCH}, {source}", f"v_mov_b32 {target}, {SCRATCH}"], 0.5),
            ([self.read_lane(source), f"v_mov_b32 {target}, {SCRATCH}"], 0.7),
            ([self.read_lane(source), f"v_writelane_b32 {target}, {SCRATCH}, {self.any_lane()}"], 0.5),
            ([f"v_writelane_b32 {target}, 0, {self.any_lane()}"], 0.3),
        ]
        if self.has_data:
            ways += [([f"v_and_b32 {target}, 15, {INDEX}", f"v_xor_b32 {target}, {target}, {ITEM}"], 0.5)]
        return self.choices.choices(*zip(*ways, strict=True))[0]

    def any_lane(self):
        return self.choices.choice((0, 5, self.lanes - 1))

    def read_lane(self, source):
        return f"v_readlane_b32 {SCRATCH}, {source}, {self.any_lane()}"

    def assignment(self):
        target = self.choices.choice(SLOTS)
        lines = [line for _ in range(self.choices.choice((1, 1, 2))) for line in self.new_slot(target)]
        return Statement(OTHER, lines)

    def load_flags(self):
        load = f"{self.dialect.load('global', 1)} {SOME_FLAGS}, {RECORD}, {POINTER}"
        select = [self.compare(), f"v_cndmask_b32 {SOME_FLAGS}, 0, {FLAG}, {self.vcc}"]
        return Statement(OTHER, self.choices.choice(([load, self.dialect.wait("load", 0)], select)))

    def access(self):
        writes = self.chance(0.3)
        operands = f"{ADDRESS}, v{LOADED}" if writes else f"v{RESULT}, {ADDRESS}"
        address = f"v_lshlrev_b32 {ADDRESS}, 2, {self.choices.choice(SLOTS)}"
        return Statement(ACCESS, [address, f"{self.dialect.ds(writes, 4)} {operands}"])

    def own_write(self):
        lines = [f"v_lshlrev_b32 {ADDRESS}, 2, {ITEM}", f"{self.dialect.ds(True, 4)} {ADDRESS}, v{LOADED}"]
        return Statement(ACCESS, lines)

    def barrier(self):
        arrive, wait = self.dialect.barrier()
        return Statement(BARRIER, [self.dialect.wait("ds", 0), *arrive, *wait])

    def skipped_if_idle(self, head, body, tail):
        if self.chance(0.5):
            label = next(self.control.labels)
            head, tail = [*head, f"s_cbranch_execz {label}"], [f"{label}:", *tail]
        return Statement(MASK, head, body, tail)

    def restore(self, saved):
        ways = [("or", self.exec, saved)] * 4 + [("or", saved, self.exec), ("mov", saved)]
        name, *sources = self.choices.choice(ways)
        return self.on_masks(name, self.exec, *sources)

    # The regions. Each takes its depth.

    def if_then(self, depth):
        saved, _ = self.saved(depth)
        copy = self.on_masks("mov", saved, self.exec)
        head = self.choices.choice(
            [[self.compare(), self.on_masks("and_saveexec", saved, self.vcc)]] * 3
            + [
                [copy, self.compare_into_exec()],
                [self.compare(), copy, self.on_masks("andn2", self.exec, self.exec, self.vcc)],
                [
                    self.compare(),
                    copy,
                    self.on_masks("and", self.spare, saved, self.vcc),
                    self.on_masks("mov", self.exec, self.spare),
                ],
            ]
        )
        tail = [self.restore(saved)]
        if self.lanes == 32 and self.chance(0.2):
            head += [f"v_writelane_b32 {SPILL}, {saved}, {depth}", f"s_mov_b32 {saved}, 0"]
            tail.insert(0, f"v_readlane_b32 {saved}, {SPILL}, {depth}")
        return self.skipped_if_idle(head, self.block(depth + 1), tail)

    def if_else(self, depth):
        (saved, other), on = self.saved(depth), self.on_masks
        head = [self.compare(), on("and_saveexec", saved, self.vcc), on("xor", other, self.exec, saved)]
        middle = self.choices.choice(
            (
                [on("or_saveexec", other, other), on("xor", self.exec, self.exec, other)],
                [on("andn2_saveexec", other, other)],
            )
        )
        arms = [self.skipped_if_idle([], self.block(depth + 1), []) for _ in range(2)]
        arms.insert(1, Statement(OTHER, middle))
        return Statement(OTHER, head, arms, [on("or", self.exec, self.exec, other)])

    def divergent_loop(self, depth):
        (done, _), on, top = self.saved(depth), self.on_masks, next(self.control.labels)
        counter, source = f"v{FIRST_COUNTER + depth}", self.choices.choice((LANE, ITEM))
        trips = (
            f"v_bfe_u32 {counter}, {source}, {self.choices.choice((0, 4, 5))}, {self.choices.choice((1, 2))}"
        )
        if self.has_data and self.chance(0.5):
            self.control.uses_flags, trips = True, f"v_mov_b32 {counter}, {FLAG}"
        tail = [
            f"v_cmp_eq_u32 {self.vcc}, 0, {counter}",
            f"{self.dialect.add} {counter}, -1, {counter}",
            on("or", done, self.vcc, done),
            on("andn2", self.exec, self.exec, done),
            f"s_cbranch_execnz {top}",
            on("or", self.exec, self.exec, done),
        ]
        head = [trips, on("mov", done, "0"), f"{top}:"]
        return Statement(OTHER, head, self.block(depth + 1, keeps_exec=True), tail)

    def whole_wave(self, depth):
        saved, _ = self.saved(depth)
        head = [self.on_masks("or_saveexec", saved, self.launched)]
        return Statement(MASK, head, self.block(depth + 1), [self.on_masks("mov", self.exec, saved)])

    def uniform_branch(self, depth):
        control = self.control
        condition = control.on_arguments() if control.has_arguments else control.on_wave()
        return control.branch(condition, self.block(depth + 1))

    def uniform_loop(self, depth):
        return self.control.loop(lambda: self.block(depth + 1), self.choices.choice((2, 3)))

    def unstructured(self, depth):
        """A change of EXEC, or of a saved mask, that no region accounts for."""
        on, saved = self.on_masks, self.choices.choice(self.saved(self.choices.randrange(max(depth, 1))))
        ways = [
            [on("mov", self.exec, self.launched)],
            [on("xor", self.exec, self.exec, self.launched)],
            [self.compare_into_exec()],
            [self.compare(), on("mov", self.exec, self.vcc)],
            [on(self.choices.choice(("or", "and", "xor", "andn2")), self.exec, self.exec, saved)],
            [on("mov", saved, self.choices.choice((self.exec, self.launched, "0")))],
            [self.compare(), on(self.choices.choice(("or", "and", "xor")), saved, saved, self.vcc)],
        ]
        if self.lanes == 64:
            ways += [[f"s_mov_b32 exec_hi, {self.choices.choice((0, -1))}"]]
        return Statement(OTHER, self.choices.choice(ways))

    def block(self, depth, keeps_exec=False):
        """`keeps_exec` is for the body of a divergent loop, which might otherwise never end."""
        was_structured, self.is_structured = self.is_structured, self.is_structured or keeps_exec
        room = (1.5, 1, 0.5, 0)[min(depth, DEEPEST)]
        weights = {
            lambda _: self.assignment(): 5,
            lambda _: self.access(): 1,
            lambda _: self.load_flags(): 3 * self.has_data,
            lambda _: self.barrier(): 0.3 * (depth == 0),
            self.if_then: 3 * room,
            self.if_else: 1.5 * room,
            self.divergent_loop: room,
            self.whole_wave: 0.4 * room,
            self.uniform_branch: room,
            self.uniform_loop: 0.4 * room,
            self.unstructured: 1.5 * (not self.is_structured),
        }
        makers = self.choices.choices(list(weights), list(weights.values()), k=self.choices.randint(1, 3))
        statements = [make(depth) for make in makers]
        self.is_structured = was_structured
        return statements

    def program(self):
        start = [
            self.on_masks("mov", self.launched, self.exec),
            *(f"v_mov_b32 {each}, 0" for each in (SPILL, SOME_FLAGS)),
        ]
        masks = [each for depth in range(DEEPEST) for each in self.saved(depth)]
        start += [self.on_masks("mov", each, self.exec) for each in masks]
        start += [f"v_xor_b32 {each}, {self.lanes * self.chance(0.2)}, {ITEM}" for each in SLOTS]
        statements = [self.own_write(), *self.block(0), self.access()]
        if self.chance(0.5):
            statements[-1] = self.skipped_if_idle([self.compare_into_exec()], statements[-1:], [])
        definitions = [self.control.arguments(), *self.lds.definitions()]
        statements.insert(0, Statement(OTHER, start))
        return Program(self.dialect, self.lds.size, definitions, statements, self.control.inputs)


def divergent_program(number, seed=0):
    """The GPUs take turns."""
    return DivergentGenerator(GPUS[number % len(GPUS)], random.Random(f"{seed}/{number}")).program()
