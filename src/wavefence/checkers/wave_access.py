"""One wave's part in a race, as both checkers and results hold it."""


class WaveAccess:
    """A phase is the stretch between two barriers, counted from 0."""

    def __init__(
        self,
        wave: int,
        lane: int,
        writes: bool,
        first_phase: int,
        last_phase: int,
        ranges: list[tuple[int, int]],
    ) -> None:
        self.wave = wave
        self.lane = lane
        self.writes = writes
        self.first_phase = first_phase  # in which it issues
        self.last_phase = last_phase  # in which it may still be in flight
        self.ranges = ranges  # the LDS bytes that the wave touches, each as (start, end), without the end
