"""Random kernels with barriers. Each joins a few idioms of real kernels, written to be right or nearly so,
and then takes some small random changes. Only the machine says whether the result has a race.
"""

import random
import re

from .accesses import ADDRESS, CONSTANT, ITEM, ITEMS, LANE, LOADED, SCRATCH, WAVE, WAVES, Accesses, Place
from .control import Control
from .dialect import GPUS, Dialect
from .tree import ACCESS, BARRIER, MASK, OTHER, WAIT, Program, Statement, walk

SPARE_BUFFER = 4  # beyond any ring


def _group_size(wave_size, choices):
    waves = choices.choices(range(1, 9), (2, 10, 4, 8, 1, 1, 1, 2))[0]
    items, dimensions = waves * wave_size, choices.choices((1, 2, 3), (6, 3, 1))[0]
    is_partial = choices.random() < 0.2
    if dimensions == 1:
        return items - is_partial * choices.choice((1, wave_size // 2, wave_size - 1)), 1, 1
    z = 1 if dimensions == 2 else choices.choice((2, 2, 3, 4) if is_partial else (2, 4))
    widths = (3, 5, 12, 20, 48) if is_partial else (2, 4, 8, 16, 32, 64)
    x = choices.choice([x for x in widths if items // 64 // z <= x <= items // (2 * z)] or [2])
    return x, min(64, items // (x * z)), z


class Generator:
    def __init__(self, gpu, choices):
        is_wide = gpu.startswith("gfx9") or (gpu != "gfx1250" and choices.random() < 0.25)
        self.choices, self.dialect = choices, Dialect(gpu, 64 if is_wide else 32)
        self.lds = Accesses(self.dialect, _group_size(self.dialect.wave_size, choices), choices)
        self.control = Control(self.dialect, self.lds, choices)

    def chance(self, probability):
        return self.choices.random() < probability

    def place(self, number=None):
        return Place((self.choices.choice((0, 0, 0, 1)) if number is None else number) * self.lds.buffer)

    def wait(self, counter, count=0):
        return Statement(WAIT, [self.dialect.wait(counter, count)])

    def barrier(self):
        arrive, wait = self.dialect.barrier()
        between = [self.spare_access()] if wait and self.chance(0.15) else []
        return Statement(BARRIER, arrive, between, wait)

    def sync(self, ds=0, dma=0):
        return [*[self.wait("dma", dma)] * self.lds.uses_dma, self.wait("ds", ds), self.barrier()]

    def spare_access(self):
        """One that meets no other wave's."""
        return self.lds.ds(self.chance(0.5), self.place(SPARE_BUFFER), self.lds.wave_slot())

    def fill(self, place):
        return self.lds.dma(place) if self.lds.uses_dma and self.chance(0.8) else self.lds.write(place)

    def reads(self, place):
        return [self.lds.read(place) for _ in range(self.choices.choice((1, 1, 2)))]

    # The idioms. Each leaves nothing in flight and ends with a barrier.

    def exchange(self):
        place = self.place()
        return [self.fill(place), *self.sync(), *self.reads(place), *self.sync()]

    def within_waves(self):
        """Each wave keeps to its own slots, so only its copies need waits."""
        lds, place, statements = self.lds, self.place(), []
        for _ in range(self.choices.choice((1, 2))):
            if lds.uses_dma:
                statements += [self.wait("ds"), lds.dma(place)]
                younger = self.choices.choice([[], [lds.dma(place, 1)], [lds.plain_load()]])
                statements += [*younger, self.wait("dma", 0 if self.dialect.has_async else len(younger))]
            else:
                statements += [lds.write(place, is_private=True)]
            statements += [lds.read(place, is_private=True)] + [self.wait("dma")] * lds.uses_dma
        return statements + self.sync()

    def loose_wait(self):
        place, count = self.place(), self.choices.choice((1, 1, 2, 3))
        if self.lds.uses_dma:
            spare = [self.lds.dma(self.place(SPARE_BUFFER + 1 + n // 2), n % 2) for n in range(count)]
            if not self.dialect.has_async and self.chance(0.4):
                spare[-1] = self.lds.plain_load()
            first = [self.lds.dma(place), *spare, *self.sync(dma=count)]
        else:
            first = [
                self.lds.write(place),
                *(self.spare_access() for _ in range(count)),
                *self.sync(ds=count),
            ]
        return [*first, *self.reads(place), *self.sync()]

    def repeated(self):
        def body():
            statements = self.idiom()
            if self.chance(0.25):
                index = self.choices.randrange(len(statements))
                if statements[index].role != OTHER:  # which may set registers that the rest needs
                    statements[index] = self.control.branch(self.control.on_counter(), [statements[index]])
            return statements

        return [self.control.loop(body)]

    def pipeline(self):
        """Reads one buffer of a ring while others are filled."""
        lds, depth = self.lds, self.choices.choice((2, 2, 2, 3, 3, 4))
        ahead = self.choices.choice((0, depth - 1, depth - 1, max(1, depth - 2)))
        fill, slack = lds.dma if lds.uses_dma else lds.write, max(0, ahead - 1)

        def trip(places):
            if ahead == 0:
                return [fill(places[0]), *self.sync(), *self.reads(places[0])]
            if lds.uses_dma:
                return [fill(places[ahead]), *self.reads(places[0]), *self.sync(dma=slack)]
            return [*self.reads(places[0]), fill(places[ahead]), *self.sync(ds=min(slack, 1))]

        if self.chance(0.2):
            start, places = [], [self.place(n) for n in range(depth)]

            def body():
                return [each for n in range(depth) for each in trip(places[n:] + places[:n])]

        else:
            ring = self.control.ring(depth, may_be_vector=not lds.uses_dma)
            start, places = [Statement(OTHER, ring.start)], ring.places

            def body():
                return trip(places) + [Statement(OTHER, lines) for lines in ring.advance]

        prologue = [fill(place) for place in places[:ahead]] + (self.sync() if ahead else [])
        is_nested = len(self.control.open_loops) < 2 and self.chance(0.15)
        loop = self.control.loop((lambda: [self.control.loop(body)]) if is_nested else body)
        epilogue = self.reads(places[0]) if ahead else [fill(places[0])]
        if ahead and self.chance(0.3):
            epilogue += [lds.write(self.choices.choice((places[-1], self.place(depth - 1))))]
        return [*start, *prologue, loop, *epilogue, *self.sync()]

    def ping_pong(self):
        """The upper waves run one barrier behind."""
        control, lds, half = self.control, self.lds, max(1, self.control.waves // 2)
        first, second = self.place(0), self.place(1)

        def stagger(is_for_upper):
            if is_for_upper and self.chance(0.3):
                return control.mask([self.barrier()], ("le", half * lds.lanes, ITEM))
            condition = control.wave_is_below(half)
            return control.branch(condition.negated() if is_for_upper else condition, [self.barrier()])

        def body():
            if self.chance(0.4):
                partner = [f"v_xor_b32 {ADDRESS}, {half * lds.lanes // 2}, {ITEM}"], ADDRESS
                write = lds.ds(True, first, lds.wave_slot())
                return [write, *self.sync(), lds.ds(False, first, partner), *self.sync()]
            statements = []
            for written, read in ((first, second), (second, first)):
                statements += [self.fill(written), *self.reads(read), *self.sync(), self.barrier()]
            return statements

        return [stagger(True), control.loop(body), stagger(False), *self.sync()]

    def reduction(self):
        lds, place, steps = self.lds, self.place(), self.choices.choice((2, 3, 4))

        def step(stride):
            partner = [f"{self.dialect.add} {ADDRESS}, {stride}, {ITEM}"], ADDRESS
            accesses = [lds.ds(False, place, partner), lds.ds(True, place, ([], ITEM))]
            return [self.control.mask(accesses, ("gt", stride, ITEM)), *self.sync()]

        statements = [lds.ds(True, place, ([], ITEM)), *self.sync()]
        if self.chance(0.5):
            statements += [each for n in range(steps) for each in step(lds.slots >> n + 1)]
        else:
            stride = next(self.control.sgprs)
            halve = Statement(OTHER, [f"s_lshr_b32 {stride}, {stride}, 1"])
            statements += [Statement(OTHER, [f"s_mov_b32 {stride}, {lds.slots // 2}"])]
            statements += [self.control.loop(lambda: [*step(stride), halve], steps)]
        return [*statements, lds.ds(False, place, lds.shared_slot()), *self.sync()]

    def histogram(self):
        lds, place = self.lds, self.place()
        counts = [lds.atomic(place, lds.any_slot()) for _ in range(self.choices.choice((1, 2)))]
        return [lds.write(place), *self.sync(), *counts, *self.sync(), lds.read(place), *self.sync()]

    def table(self):
        """Several waves write the same slots."""
        lds, place = self.lds, self.place()
        values = self.choices.choice((CONSTANT, CONSTANT, LOADED, LOADED, ITEMS, WAVES))
        write = lds.ds(True, place, lds.shared_slot(), values=values)
        return [write, *self.sync(), *self.reads(place), *self.sync()]

    def roles(self):
        """Some waves write and the others read, each with barrier instructions of their own."""
        place = self.place()
        writers = [self.fill(place), *self.sync(), self.barrier()]
        readers = [self.barrier(), *self.reads(place), *self.sync()]
        return [self.control.either(self.control.on_wave(), writers, readers)]

    def early_end(self):
        control, place = self.control, self.place()
        condition = (
            control.on_arguments() if control.has_arguments and self.chance(0.3) else control.on_wave()
        )
        end = control.branch(condition, [Statement(OTHER, ["s_endpgm"])])
        statements = [self.fill(place), *self.sync(), *self.reads(place), *self.sync()]
        statements.insert(self.choices.choice((0, 1, len(statements) // 2, len(statements))), end)
        return statements

    def related_branches(self):
        control, place = self.control, self.place()
        first = control.on_arguments()
        second, third = (self.choices.choice((first, first, first.negated(), None)) for _ in range(2))
        return [
            control.branch(first, [self.fill(place)]),
            control.branch(second or control.on_arguments(), self.sync()),
            control.branch(third or control.on_arguments(), self.reads(place)),
            *self.sync(),
        ]

    def advancing(self):
        """Addresses that never repeat, and may reach the next wave's slots on the last trip."""
        lds, place, step = self.lds, self.place(), self.choices.choice((2, 4, 8, 16))
        step = max(step, lds.lanes // 16)

        def body():
            counter = self.control.open_loops[-1][0]
            lines = [
                f"s_mul_i32 {SCRATCH}, {counter}, {step}",
                f"{self.dialect.add} {ADDRESS}, {SCRATCH}, {ITEM}",
            ]
            write = lds.ds(True, place, (lines, ADDRESS), values=LOADED)
            return [self.control.mask([write], ("gt", step, LANE)), self.wait("ds")]

        own = lds.ds(False, place, ([f"v_mad_u32_u24 {ADDRESS}, {WAVE}, {lds.lanes}, {LANE}"], ADDRESS))
        trips = lds.lanes // step + self.choices.choice((-1, 0, 0, 1))
        return [own, self.control.loop(body, trips), *self.sync()]

    def idiom(self):
        depth = len(self.control.open_loops)
        weights = {
            self.exchange: 3,
            self.within_waves: 1 + 2 * self.lds.uses_dma,
            self.loose_wait: 2,
            self.repeated: (4, 1, 0)[depth],
            self.pipeline: (7, 1, 0)[depth],
            self.ping_pong: (2.5, 0.3, 0)[depth],
            self.reduction: (1.5, 0.3, 0)[depth],
            self.histogram: 1,
            self.table: 1.5,
            self.roles: 1.5,
            self.early_end: 1.5,
            self.related_branches: 10 * self.control.has_arguments,
            self.advancing: (1, 0, 0)[depth],
        }
        return self.choices.choices(list(weights), list(weights.values()))[0]()

    # The changes. Each takes a statement's list, its index there, and the roles of the statements round it.

    def remove(self, statements, index, _):
        statements[index : index + 1] = statements[index].body

    def loosen(self, statements, index, _):
        looser = re.sub(r"\d+(?=\)?$)", lambda count: str(int(count[0]) + 1), statements[index].head[0])
        statements[index] = Statement(WAIT, [looser])

    def move(self, statements, index, _):
        """Moves a barrier past a neighbour, or takes the neighbour between its signal and its wait."""
        other = index + self.choices.choice((-1, 1))
        if 0 <= other < len(statements) and statements[other].role in (ACCESS, WAIT):
            if statements[index].tail and self.chance(0.7):
                statements[index].body.append(statements.pop(other))
            else:
                statements[index], statements[other] = statements[other], statements[index]

    def add_access(self, statements, index, _):
        lds, place = self.lds, self.place()
        makers = (lds.read, lds.write, self.fill, lambda place: lds.atomic(place, lds.any_slot()))
        statements.insert(index + self.choices.randrange(2), self.choices.choice(makers)(place))

    def guard(self, statements, index, outer):
        control, body = self.control, [statements[index]]
        if MASK in outer:
            return
        if self.chance(0.9 if control.has_flags else 0.5):
            statements[index] = control.mask(body)
        elif control.has_arguments:
            statements[index] = control.branch(control.on_arguments(), body)
        else:
            statements[index] = control.branch(control.on_wave(), body)

    def change(self, statements, how, roles):
        spots = [spot for spot in walk(statements) if spot[0][spot[1]].role in roles]
        if spots:
            how(*self.choices.choice(spots))

    def program(self):
        choices, control = self.choices, self.control
        statements = [each for _ in range(choices.choice((1, 1, 2))) for each in self.idiom()]
        while statements[-1].role in (WAIT, BARRIER):  # nothing follows that they could protect
            statements.pop()
        changes = {
            (self.remove, (BARRIER,)): 6,
            (self.remove, (WAIT,)): 2,
            (self.loosen, (WAIT,)): 4,
            (self.move, (BARRIER,)): 3,
            (self.add_access, (ACCESS, BARRIER)): 2,
            (self.guard, (BARRIER, WAIT)): 2,
        }
        for how, roles in choices.choices(
            list(changes), list(changes.values()), k=choices.choice((0, 1, 1, 1, 2, 2))
        ):
            self.change(statements, how, roles)
        for _ in range(choices.choice((0, 0, 1, 2)) + control.has_flags):
            self.change(statements, self.guard, (ACCESS,))
        definitions = [control.arguments(), *self.lds.definitions()]
        return Program(self.dialect, self.lds.size, definitions, statements, control.inputs)


def random_program(number, seed=0):
    """The GPUs take turns."""
    return Generator(GPUS[number % len(GPUS)], random.Random(f"{seed}/{number}")).program()
