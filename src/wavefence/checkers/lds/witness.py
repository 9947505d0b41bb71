"""The waves, lanes and byte that show a conflict, and the barriers on either side of it."""

from collections.abc import Iterator

from wavefence.checkers.finding import RaceWitness
from wavefence.checkers.lds import events, uses
from wavefence.checkers.lds.events import Access, Node
from wavefence.checkers.lds.launch import LARGEST_GROUP
from wavefence.checkers.lds.layouts import Layout, byte_ranges, lane_starts
from wavefence.checkers.lds.overlaps import Part
from wavefence.checkers.lds.steps import Point
from wavefence.checkers.wave_access import WaveAccess
from wavefence.isa.arithmetic import WORD
from wavefence.values.terms import Term


class Witness:
    def __init__(self, waves: tuple[int, int], lanes: tuple[int, int], byte: int) -> None:
        self.waves = waves  # of the earlier access and the later
        self.lanes = lanes
        self.byte = byte


def _lane_at(layout: Layout, wave: int, offset: int) -> int:
    """The first lane that can reach this offset."""
    pattern, start, possible, certain, repeats, _ = layout.ranges[wave]
    reach = layout.width + sum([stride * (count - 1) for stride, count in repeats])
    lanes = [lane for lane in range(64) if (certain or possible) >> lane & 1]
    starts = [start + lane_starts(pattern, 1 << lane)[0] for lane in lanes]
    return next((lane for lane, at in zip(lanes, starts, strict=True) if at <= offset < at + reach), lanes[0])


def _meetings(earlier: Part, later: Part, waves: int) -> Iterator[tuple[int, Witness]]:
    """For each pair of the first waves that share a byte: how many of the two certainly touch it."""
    for first, first_start in earlier.bytes_beside(later):
        for second, second_start in later.bytes_beside(earlier):
            first.fill()
            second.fill()
            low = min(first_start + first.low, second_start + second.low)
            for one in range(min(len(first.ranges), waves)):
                mine = (first.certain[one] or first.possible[one]) << first_start + first.low - low
                for other in range(min(len(second.ranges), waves) if mine else 0):
                    theirs = second.certain[other] or second.possible[other]
                    shared = mine & theirs << second_start + second.low - low
                    if shared:
                        byte = low + (shared & -shared).bit_length() - 1
                        lanes = (
                            _lane_at(first, one, byte - first_start),
                            _lane_at(second, other, byte - second_start),
                        )
                        rank = int(first.certain[one] != 0) + int(second.certain[other] != 0)
                        yield rank, Witness((one, other), lanes, byte)


def meet_in_first(earlier: Part, later: Part, waves: int) -> bool:
    return any(True for _ in _meetings(earlier, later, waves))


def witness_of(earlier: Part, later: Part) -> Witness:
    """Of two different waves, from bytes that are certain where there are any."""
    best: tuple[int, Witness] | None = None
    for rank, witness in _meetings(earlier, later, LARGEST_GROUP):
        if witness.waves[0] != witness.waves[1] and (best is None or rank > best[0]):
            best = rank, witness
            if rank == 2:
                break
    assert best is not None  # only a conflict is asked about
    return best[1]


def _stored_words(part: Part, other: Part, is_certain: bool) -> Iterator[tuple[int, int, Term | None, int]]:
    """Each word that is known but for a uniform base: its wave, address or -1, that base and the rest."""
    placed, data = part.bytes_beside(other), part.access.data
    for number, value in enumerate(data):
        which, position = divmod(number, len(data) // len(placed))
        layout, start = placed[which]
        for wave, (pattern, offset, possible, certain, repeats, _) in enumerate(layout.ranges):
            term, lanes = value.in_wave(wave), certain if is_certain else possible
            for lane in range(lanes.bit_length() if term.is_uniform and not (repeats and is_certain) else 0):
                if lanes >> lane & 1:
                    address = start + offset + 4 * position + (pattern.deltas[lane] if pattern else 0)
                    word = term.offset + (term.pattern.deltas[lane] if term.pattern else 0) & WORD
                    yield wave, -1 if repeats else address, term.base, word


def stores_differ(earlier: Part, later: Part, is_certain: bool) -> bool:
    """Whether two waves are known to have different words for one address."""
    stored: dict[tuple[int, Term | None], set[tuple[int, int]]] = {}
    for part, other in {earlier: later, later: earlier}.items():
        for wave, address, base, word in _stored_words(part, other, is_certain):
            known = stored.setdefault((address, base), set())
            if any(each[0] != wave and each[1] != word for each in known):
                return True
            known.add((wave, word))
    return False


def _barriers_passed(access: Access, wave: int) -> list[Point | None]:
    """The latest first."""
    return [
        event.point
        for node in access.node.lineage()
        for event in reversed(
            node.events[: node.events.index(access)] if node is access.node else node.events
        )
        if event.kind == events.PASSES and event.waves >> wave & 1
    ]


def barrier_before(access: Access, wave: int) -> Point | None:
    return next(iter(_barriers_passed(access, wave)), None)


def _phase_of(access: Access, wave: int) -> int:
    """How many barriers the wave has passed when it first gets here."""
    return len(_barriers_passed(access, wave))


def race_witness(earlier: Part, later: Part, witness: Witness, is_late: bool) -> RaceWitness:
    """For reports. `is_late` says that the earlier access issued a phase before, and is still in flight."""
    waves, lanes = witness.waves, witness.lanes
    issued, phase = _phase_of(earlier.access, waves[0]), _phase_of(later.access, waves[1])
    # Each phase is that of an access's first run, which in a loop may be a trip before they meet.
    phase = max(phase, issued + is_late)
    sides = [
        WaveAccess(
            waves[at],
            lanes[at],
            part.roles & uses.WRITES != 0,
            phase - (is_late and not at),
            phase,
            byte_ranges(part.bytes_beside(other), waves[at]),
        )
        for at, (part, other) in enumerate([(earlier, later), (later, earlier)])
    ]
    sites = [earlier.access.instruction.site, later.access.instruction.site]
    return RaceWitness(list(zip(sites, sides, strict=True)), witness.byte, later.access.node.trip or None)


def barrier_after(access: Access, wave: int) -> Point | None:
    queue: list[Node] = [access.node]
    seen: set[Node] = set()
    for at, node in enumerate(queue):
        for event in node.events if at else node.events[node.events.index(access) :]:
            if event.kind == events.SIGNALS and event.waves >> wave & 1:
                return event.point
        queue += [each for each in node.successors if each not in seen]
        seen.update(node.successors)
    return None


class Shift:
    """A barrier at which some waves meet others that are at another one, and never catch up with them."""

    def __init__(self, point: Point, waves: tuple[int, int], counts: tuple[int, int]) -> None:
        self.point = point
        self.waves = waves  # one that passes the most barriers, and one that passes the fewest
        self.counts = counts


def lasting_shift(end: Node, waves: int) -> Shift | None:
    """On the first path to this end."""
    passed: list[list[Point]] = [[] for _ in range(waves)]
    for node in reversed(end.lineage()):
        for event in node.events:
            if event.kind == events.SIGNALS and event.point is not None and not event.barrier:
                for wave in range(waves):
                    passed[wave] += [event.point] * (event.waves >> wave & 1)
    most = max(range(waves), key=lambda wave: len(passed[wave]))
    fewest = min(range(waves), key=lambda wave: len(passed[wave]))
    longer, shorter = [each.site for each in passed[most]], [each.site for each in passed[fewest]]
    if len(longer) == len(shorter) or longer[: len(shorter)] == shorter:  # the second has just ended early
        return None
    extra = next(
        (each for each in passed[most] if longer.count(each.site) > shorter.count(each.site)), passed[most][0]
    )
    return Shift(extra, (most, fewest), (len(longer), len(shorter)))
