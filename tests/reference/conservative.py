"""Where wavefence asks for more than the machine needs. docs/machine-model.md lists these rules.

Each one only takes a guarantee away from the machine. They explain findings, and never excuse a fault.
"""

from wavefence.isa.wait_fields import STORE, VM_VSRC, X

from . import operations

_LOCKS = (operations.GDS_SOURCES, operations.STORE_DATA)
_VECTOR_PATHS = {"plain", "sampler", "ray"}


def mixes_units_at_joins(function):
    has_join = any(len(block.predecessors) + (block.index == 0) > 1 for block in function.blocks)
    return has_join and any(
        operations.vector_unit(site.instruction) != "plain"
        for block in function.blocks
        for site in block.sites
    )


def _widened_part(part, step, instruction, mixes_units):
    queue = part.queue
    if queue in (operations.GDS, operations.FLAT_MEMORY) or (mixes_units and part.path in _VECTOR_PATHS):
        part = part._replace(path="")
    if queue == operations.LDS and operations.is_flat(instruction):
        part = part._replace(after=())
    if queue.counter in (X, VM_VSRC) and "tied-source-not-read" in instruction.opcode.traits:
        part = part._replace(holds=part.holds | step.writes)
    return part._replace(after=tuple(each for each in part.after if each not in _LOCKS))


def widened(step, instruction, mixes_units):
    return step._replace(
        waits=tuple((counter, count) for counter, count in step.waits if counter != STORE or count == 0),
        late_waits=tuple(each for each in step.late_waits if each[0] != STORE),
        parts=tuple(_widened_part(part, step, instruction, mixes_units) for part in step.parts),
    )
