"""Where wavefence asks for more than the machine needs. docs/machine-model.md lists these rules.

Each one only takes a guarantee away from the machine. They explain findings, and never excuse a fault.
"""

from wavefence.isa.wait_fields import STORE, VM_VSRC, X

from . import operations

_LOCKS = (operations.GDS_SOURCES, operations.STORE_DATA)
_UNORDERED_RESULTS = (operations.GDS, operations.FLAT_LDS)
_VECTOR_PATHS = {"plain", "sampler", "ray"}


class Caution:
    """The rules as they apply to one function."""

    def __init__(self, function):
        self._has_join = any(len(block.predecessors) + (block.index == 0) > 1 for block in function.blocks)
        units = {
            operations.vector_unit(site.instruction) for block in function.blocks for site in block.sites
        }
        self._merges_units = self._has_join and units != {"plain"}

    def _still_first(self, part, instruction):
        """The parts of its own operation that it still proves done."""
        if part.queue == operations.LDS and operations.is_flat(instruction):
            return ()
        return tuple(
            queue
            for queue in part.after
            if queue not in _LOCKS and not (self._has_join and queue.counter == VM_VSRC)
        )

    def _widened_part(self, part, step, instruction):
        if part.queue in _UNORDERED_RESULTS or (self._merges_units and part.path in _VECTOR_PATHS):
            part = part._replace(path="")
        if part.queue.counter in (X, VM_VSRC) and "tied-source-not-read" in instruction.opcode.traits:
            part = part._replace(holds=part.holds | step.writes)
        after = self._still_first(part, instruction)
        # Only operations whose sources share a queue count for each other.
        name = " behind ".join([part.queue.name, *[queue.name for queue in after]])
        return part._replace(queue=part.queue._replace(name=name), after=after)

    def widened(self, step, instruction):
        return step._replace(
            waits=tuple((counter, count) for counter, count in step.waits if counter != STORE or count == 0),
            late_waits=tuple(each for each in step.late_waits if each[0] != STORE),
            parts=tuple(self._widened_part(part, step, instruction) for part in step.parts),
        )
