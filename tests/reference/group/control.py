"""Random branches, EXEC masks, loops and rotating buffers, and the inputs that show all that they can do."""

from itertools import count, product
from math import lcm
from typing import NamedTuple

from . import alu
from .accesses import ALL_WAVES, FIRST, FLAG, ITEM, LANE, SCRATCH, SECOND, TRIPS, WAVE, Place, X, Y, memory
from .tree import BRANCH, LOOP, MASK, OTHER, Statement
from .wave import Inputs

COUNTERS = ("s20", "s21", "s22")  # by the depth of the loop
SAVED_EXEC = 24
FIRST_FREE_SGPR, FIRST_FREE_VGPR = 28, 32
_OPPOSITES = {"eq": "lg", "lg": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


class Condition(NamedTuple):
    lines: list
    if_true: str  # the end of a branch's mnemonic
    if_false: str

    def negated(self):
        return Condition(self.lines, self.if_false, self.if_true)


class Ring(NamedTuple):
    """Buffers that change places."""

    start: list
    places: list
    advance: list


class Control:
    def __init__(self, dialect, accesses, choices):
        self.dialect, self.accesses, self.choices = dialect, accesses, choices
        self.waves = -(-accesses.items // dialect.wave_size)
        self.labels = (f".L{number}" for number in count())
        self.sgprs = (f"s{number}" for number in count(FIRST_FREE_SGPR))
        self.vgprs = (f"v{number}" for number in count(FIRST_FREE_VGPR))
        # Runs multiply with the inputs, so a program has only some of them.
        self.has_trips, self.has_arguments, self.has_flags = (choices.random() < p for p in (0.5, 0.3, 0.12))
        self.trips_type = choices.choice(("u32", "i32"))
        self.open_loops = []  # for each, its counter and its trips, which are None if an argument gives them
        self.tests = []  # of FIRST and SECOND
        self.uses_trips = self.uses_flags = self.bounds_ids = False
        self.period, self.last_special_trip = 1, 0

    def arguments(self):
        load = self.dialect.load
        lines = [f"{load('s', 4)} s[4:7], s[0:1], 0", f"{load('s', 1)} {SECOND}, s[0:1], 16"]
        lines += [self.dialect.wait("scalar", 0)]
        if self.has_trips and self.choices.random() < 0.2:
            lines += [f"{self.choices.choice(('s_and_b32', 's_min_u32'))} {TRIPS}, {TRIPS}, 3"]
        return r"s[4-8]|s\[4", lines

    def inputs(self, is_thorough=False):
        """Trip counts go a whole period beyond what loose waits and tests of the counter can tell apart.

        Waves that drift apart by a barrier on each trip may need more to meet, which `is_thorough` gives.
        """
        trips, margin = [0], 24 * is_thorough
        if self.uses_trips:
            trips = list(range(self.last_special_trip + self.period + 4 + margin))
            trips = trips[2:] + trips[:2] + [alu.DWORD] * (self.trips_type == "i32")
        # The tests compare with 1, 2 and each other, or look at bit 0.
        pairs = product(range(7), repeat=2) if self.tests else [(0, 0)]
        classes = {tuple(test(a, b) for test in self.tests): (a, b) for a, b in pairs}
        arguments = list(classes.values())
        if self.bounds_ids:  # FIRST may also let through some lanes of the second wave, or all lanes
            large = product((self.dialect.wave_size + 20, 1024, 1025), range(3))
            arguments += {
                (min(a, 1024), *(test(a, b) for test in self.tests)): (a, b) for a, b in large
            }.values()
        # Whether two waves race depends on their flags alone, and these give any two all four combinations.
        flags = [ALL_WAVES]
        if self.uses_flags:
            flags += [0, 0xAA, 0x55, 0xCC, 0x33, 0xF0, 0x0F][: 1 + 2 * (self.waves - 1).bit_length()]
        return [
            Inputs((0x1000, 0, n, a, b), memory(self.dialect.wave_size, flagged))
            for flagged, (a, b), n in product(flags, arguments, trips)
        ]

    def _compare(self, relation, register, other, kind="u32"):
        if self.choices.random() < 0.15:
            vcc, relation = self.dialect.vcc, relation.replace("lg", "ne")
            lines = [f"v_mov_b32 v3, {other}", f"v_cmp_{relation}_{kind} {vcc}, {register}, v3"]
            return Condition(lines, "vccnz", "vccz")
        if self.choices.random() < 0.5:
            return Condition([f"s_cmp_{_OPPOSITES[relation]}_{kind} {register}, {other}"], "scc0", "scc1")
        return Condition([f"s_cmp_{relation}_{kind} {register}, {other}"], "scc1", "scc0")

    def _is_odd(self, register):
        line = self.choices.choice((f"s_bitcmp1_b32 {register}, 0", f"s_and_b32 {SCRATCH}, {register}, 1"))
        return Condition([line], "scc1", "scc0")

    def on_arguments(self):
        choices = self.choices
        relation, bound = choices.choice(("eq", "lg", "lt", "gt")), choices.choice((1, 2))
        way = choices.choices(("first", "second", "both", "odd", "trips"), (7, 1, 1, 1, 3 * self.has_trips))[
            0
        ]
        if way == "trips":
            self.uses_trips, self.period = True, lcm(self.period, 2)
            return choices.choice(
                (self._is_odd(TRIPS), self._compare(relation, TRIPS, bound, self.trips_type))
            )
        holds = alu.RELATIONS[relation]
        test, condition = {
            "first": (lambda a, _: holds(a, bound), self._compare(relation, FIRST, bound)),
            "second": (lambda _, b: holds(b, bound), self._compare(relation, SECOND, bound)),
            "both": (holds, self._compare(relation, FIRST, SECOND)),
            "odd": (lambda a, _: a & 1, self._is_odd(FIRST)),
        }[way]
        self.tests.append(test)
        return condition

    def wave_is_below(self, bound):
        if self.choices.random() < 0.3:
            line = f"v_cmp_gt_u32 {self.dialect.vcc}, {bound * self.dialect.wave_size}, {ITEM}"
            return Condition([line], "vccnz", "vccz")
        return self._compare("lt", WAVE, bound)

    def on_wave(self):
        number = self.choices.randrange(self.waves)
        return self.choices.choice(
            (self.wave_is_below(number or 1), self._compare("eq", WAVE, number), self._is_odd(WAVE))
        )

    def on_counter(self):
        """True on all trips of the innermost loop but one, or on every other trip."""
        counter, trips = self.open_loops[-1]
        if self.choices.random() < 0.3:
            self.period = lcm(self.period, 2)
            return self._is_odd(counter)
        trip = self.choices.choice((0, 1, 2, 2, 9) if trips is None else (0, trips - 2, trips - 1, trips))
        if trips is None:
            self.last_special_trip = max(self.last_special_trip, trip)
        return self._compare("lg", counter, max(trip, 0))

    def branch(self, condition, body):
        label = next(self.labels)
        return Statement(
            BRANCH, [*condition.lines, f"s_cbranch_{condition.if_false} {label}"], body, [f"{label}:"]
        )

    def either(self, condition, body, otherwise):
        middle, end = next(self.labels), next(self.labels)
        head = [*condition.lines, f"s_cbranch_{condition.if_false} {middle}"]
        arms = [
            Statement(OTHER, head, body, [f"s_branch {end}", f"{middle}:"]),
            Statement(OTHER, [], otherwise),
        ]
        return Statement(OTHER, [], arms, [f"{end}:"])

    def mask(self, body, comparison=None):
        """Runs `body` in some lanes. Masks do not nest."""
        dialect = self.dialect
        relation, a, b = comparison or self._lane_comparison()
        saved, mask_type = dialect.mask_register(SAVED_EXEC), dialect.mask_type
        head = [
            f"v_cmp_{relation}_u32 {dialect.vcc}, {a}, {b}",
            f"s_and_saveexec_{mask_type} {saved}, {dialect.vcc}",
        ]
        tail = [f"s_or_{mask_type} {dialect.exec}, {dialect.exec}, {saved}"]
        if self.choices.random() < 0.25:
            compare = f"v_cmpx_{relation}_u32 {'vcc, ' * (dialect.generation < 10)}{a}, {b}"
            head = [f"s_mov_{mask_type} {saved}, {dialect.exec}", compare, "s_nop 4"]
            tail = [f"s_mov_{mask_type} {dialect.exec}, {saved}"]
        if self.choices.random() < 0.5:
            label = next(self.labels)
            head, tail = [*head, f"s_cbranch_execz {label}"], [f"{label}:", *tail]
        return Statement(MASK, head, body, tail)

    def _lane_comparison(self):
        choose, lanes, (x, y, _) = self.choices.choice, self.dialect.wave_size, self.accesses.size
        if self.has_flags and self.choices.random() < 0.8:
            self.uses_flags = True
            return "ne", 0, FLAG
        bounds = (
            1,
            lanes - 1,
            lanes,
            lanes + 1,
            2 * lanes,
            self.accesses.items // 2,
            self.accesses.items - 1,
        )
        ways = [(choose(("gt", "gt", "le", "eq")), choose(bounds), ITEM)] * 3 + [
            ("gt", choose((1, 16)), LANE)
        ]
        if y > 1:
            ways += [("gt", choose((1, x // 2)), X), (choose(("eq", "gt")), choose((1, y - 1)), Y)]
        return choose(ways)

    def loop(self, make_body, trips=None):
        choices, counter = self.choices, COUNTERS[len(self.open_loops)]
        is_free = self.has_trips and all(each is not None for _, each in self.open_loops)
        if trips is None and not (is_free and choices.random() < 0.85):
            is_outer = not self.open_loops
            trips = choices.choice((1, 2, 2, 3, 3, 4, 5, 11) if is_outer else (1, 2, 2, 3))
        self.uses_trips |= trips is None
        self.open_loops.append((counter, trips))
        body = make_body()
        self.open_loops.pop()
        top, end, kind = next(self.labels), next(self.labels), self.trips_type
        bound = TRIPS if trips is None else trips
        start, step = f"s_mov_b32 {counter}, 0", f"s_add_{kind} {counter}, {counter}, 1"
        guard = [f"s_cmp_lt_{kind} {bound}, 1", f"s_cbranch_scc1 {end}"] * (trips is None)
        again, test = f"s_cbranch_scc1 {top}", f"s_cmp_lt_{kind} {counter}, {bound}"
        shape = choices.choice(("test first", "test last", "until equal", "count down"))
        if shape == "test first":
            head, tail = [start, f"{top}:", test, f"s_cbranch_scc0 {end}"], [step, f"s_branch {top}"]
        elif shape == "test last":
            head, tail = [start, f"{top}:"], [step, test, again]
        elif shape == "until equal":
            head, tail = [start, *guard, f"{top}:"], [step, f"s_cmp_lg_u32 {counter}, {bound}", again]
        else:
            left = next(self.sgprs)
            head = [start, *guard, f"s_mov_b32 {left}, {bound}", f"{top}:"]
            tail = [step, f"s_sub_{kind} {left}, {left}, 1", f"s_cmp_lg_u32 {left}, 0", again]
        return Statement(LOOP, head, body, [*tail, f"{end}:"])

    def ring(self, depth, may_be_vector):
        """Buffers 0 to `depth` - 1. After an advance, each place is the buffer that the next one was."""
        self.period, size = lcm(self.period, depth), self.accesses.buffer
        ways = ["select", "shuffle"] + ["counter"] * (depth != 3)
        way = self.choices.choice(ways + (["xor"] + ["vector xor"] * may_be_vector) * (depth == 2))
        if way == "counter":
            counter = next(self.sgprs)
            scale = f"s_and_b32 {SCRATCH}, {SCRATCH}, {depth - 1}", f"s_mul_i32 {SCRATCH}, {SCRATCH}, {size}"
            places = [
                Place(0, SCRATCH, (f"s_add_u32 {SCRATCH}, {counter}, {n}", *scale)) for n in range(depth)
            ]
            return Ring([f"s_mov_b32 {counter}, 0"], places, [[f"s_add_u32 {counter}, {counter}, 1"]])
        unit = "v" if way == "vector xor" else "s"
        names = [next(self.vgprs if unit == "v" else self.sgprs) for _ in range(depth)]
        if way == "shuffle":
            moves = zip([SCRATCH, *names], [*names, SCRATCH], strict=True)
            advance = [[f"s_mov_b32 {target}, {source}" for target, source in moves]]
        elif way == "select":
            advance = [
                [
                    f"s_add_u32 {n}, {n}, {size}",
                    f"s_cmp_eq_u32 {n}, {depth * size}",
                    f"s_cselect_b32 {n}, 0, {n}",
                ]
                for n in names
            ]
        else:
            advance = [[f"{unit}_xor_b32 {name}, {size}, {name}"] for name in names]
        start = [f"{unit}_mov_b32 {name}, {n * size}" for n, name in enumerate(names)]
        return Ring(start, [Place(0, name) for name in names], advance)
