"""Where LLVM's si-insert-waitcnts counts otherwise than the hardware does.

These exist only to equal llc. They are here and not under `llc` because `check --compat` obeys them too.
All are off by default; `isa.compat` turns them on.
"""

from wavefence.isa.target import Target


class WaitQuirks:
    def __init__(self, target: Target) -> None:
        on = target.has("llvm22-wait-counts")
        # What an instruction issues.
        self.merges_events = on  # replies, newer exports and asynchronous stores are no kinds of their own
        self.counts_scalar_prefetch = on  # a drain of kmcnt waits for it
        self.early_flat_by_mark = on  # a flat access that may count early has no events of its own
        self.locks_dma_data = on  # on gfx6, as if the DMA stored a VGPR
        self.ignores_halves = on  # a 16-bit access claims its whole VGPR
        self.splits_halves = target.has("llvm23-halves")  # unless both are memory accesses
        self.unorders_generic_flat = on  # even if its address is taken to be global
        # What `check` reports.
        self.one_queue_per_counter = on  # it counts with `Scoreboard`
        self.drains_at_barrier = on  # rule `wait-barrier`
        self.invalidate_is_error = on  # rule `wait-invalidate`, a warning otherwise
        self.reload_awaits_spills = on  # on xcnt, a scratch access waits for all older accesses
        self.coherent_stores_dirty = on  # even a scalar store that writes through needs a write-back
        # Where `Scoreboard` retires more than the hardware promises.
        self.trusts_gds_order = on  # though other kinds of event share the counter
        self.trusts_largest_count = on  # the count that means "do not wait" retires older entries
        self.caps_mixed_exports = on  # a full expcnt retires the oldest entry, whatever its kind
        self.trusts_implied_waits = on  # a wait implies xcnt or vm_vsrc even for accesses on other counters
        self.trusts_xcnt_drains = target.has("llvm23-xcnt-drains")
        # What wait insertion emits.
        self.profiles_no_expert_waits = on  # `amdgpu-expand-waitcnt-profiling` leaves them out
