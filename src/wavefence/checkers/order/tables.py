"""The memory model as tables, to be compared with "Memory Model" in LLVM's AMDGPUUsage.rst.

That document spells out a code sequence for each operation, ordering, scope and address space.
They all come from two smaller tables: the steps that an ordering takes, which are the same on
every GPU, and what each step is at each scope, which depends on the generation.
"""

# ruff: noqa: E501 (a row of a table is one line)

from typing import Final

# policy    set the cache policy bits of the scope's `load`, `store` or `rmw` column
# wait      before it, wait for the earlier accesses to the spaces of the `wait` column
# release   before it, `write back`, and then wait likewise
# acquire   after it, wait for the access itself, and then `invalidate`
#
# A fence is no access: it has nothing of its own to wait for, and it leaves no instruction behind.
# A compare-exchange adds the steps of its failure ordering to those of the `rmw` column.
STEPS: Final = """
ordering  | load                | store          | rmw                    | failure         | fence
unordered |                     |                |                        |                 |
monotonic | policy              | policy         | policy                 |                 |
acquire   | policy acquire      |                | policy acquire         | acquire         | wait acquire
release   |                     | policy release | policy release         |                 | release
acq_rel   |                     |                | policy release acquire |                 | release acquire
seq_cst   | policy wait acquire | policy release | policy release acquire | release acquire | release acquire
"""

# The tables of scopes. Wavefront and singlethread scope need nothing anywhere, and GPUs without
# clusters take agent scope for cluster scope. A row with a `mode` replaces the one above it in that
# mode. `wait` names the address spaces whose accesses can be seen out of order at that scope;
# `+release` adds those that matter only under release or stronger orderings.

# "Memory Model GFX6-GFX9". A workgroup shares one L1 cache, which keeps its accesses in order. On
# gfx6, and under PAL and Mesa, BUFFER_WBINVL1 stands in for BUFFER_WBINVL1_VOL, here and on gfx90a.
GFX6: Final = """
scope     | load | wait           | +release | invalidate
workgroup |      | lds            | lds-dma  |
agent     | glc  | global lds gds |          | BUFFER_WBINVL1_VOL
system    | glc  | global lds gds |          | BUFFER_WBINVL1_VOL
"""

# "Memory Model GFX90A". In tgsplit mode a workgroup spans several L1 caches, and has no LDS.
GFX90A: Final = """
scope     | mode    | load | wait           | +release | write back          | invalidate
workgroup |         |      | lds            | lds-dma  |                     |
workgroup | tgsplit | glc  | global gds     |          |                     | BUFFER_WBINVL1_VOL
agent     |         | glc  | global lds gds |          |                     | BUFFER_WBINVL1_VOL
agent     | tgsplit | glc  | global gds     |          |                     | BUFFER_WBINVL1_VOL
system    |         | glc  | global lds gds |          | BUFFER_WBL2 sc0 sc1 | BUFFER_INVL2, BUFFER_WBINVL1_VOL
system    | tgsplit | glc  | global gds     |          | BUFFER_WBL2 sc0 sc1 | BUFFER_INVL2, BUFFER_WBINVL1_VOL
"""

# "Memory Model GFX942", which is also gfx950's. The sc bits name the scope, but in an atomic sc0
# asks for the old value.
GFX942: Final = """
scope     | mode    | load    | store   | rmw | wait           | +release | write back          | invalidate
workgroup |         | sc0     | sc0     |     | lds            | lds-dma  |                     |
workgroup | tgsplit | sc0     | sc0     |     | global gds     |          |                     | BUFFER_INV sc0
agent     |         | sc1     | sc1     |     | global lds gds |          | BUFFER_WBL2 sc1     | BUFFER_INV sc1
agent     | tgsplit | sc1     | sc1     |     | global gds     |          | BUFFER_WBL2 sc1     | BUFFER_INV sc1
system    |         | sc0 sc1 | sc0 sc1 | sc1 | global lds gds |          | BUFFER_WBL2 sc0 sc1 | BUFFER_INV sc0 sc1
system    | tgsplit | sc0 sc1 | sc0 sc1 | sc1 | global gds     |          | BUFFER_WBL2 sc0 sc1 | BUFFER_INV sc0 sc1
"""

# "Memory Model GFX10-GFX11". In WGP mode a workgroup spans two L0 caches. In CU mode a release still
# waits, since another wave of the group may pass it on to a wider scope. The outer cache is
# invalidated first, or the inner one could refill from it.
GFX10: Final = """
scope     | mode   | load    | wait           | +release       | invalidate
workgroup |        | glc     | global lds     | lds-dma        | BUFFER_GL0_INV
workgroup | cumode |         | lds            | global lds-dma |
agent     |        | glc dlc | global lds gds |                | BUFFER_GL1_INV, BUFFER_GL0_INV
system    |        | glc dlc | global lds gds |                | BUFFER_GL1_INV, BUFFER_GL0_INV
"""
GFX11: Final = """
scope     | mode   | load | wait           | +release       | invalidate
workgroup |        | glc  | global lds     | lds-dma        | BUFFER_GL0_INV
workgroup | cumode |      | lds            | global lds-dma |
agent     |        | glc  | global lds gds |                | BUFFER_GL1_INV, BUFFER_GL0_INV
system    |        | glc  | global lds gds |                | BUFFER_GL1_INV, BUFFER_GL0_INV
"""

# "Memory Model GFX12". Every access has a scope field.
GFX12: Final = """
scope     | mode   | load | store | rmw | wait       | +release | write back    | invalidate
workgroup |        | se   | se    | se  | global lds |          |               | GLOBAL_INV se
workgroup | cumode |      |       |     | lds        | global   |               |
cluster   |        | se   | se    | se  | global lds |          |               | GLOBAL_INV se
agent     |        | dev  | dev   | dev | global lds |          |               | GLOBAL_INV dev
system    |        | sys  | sys   | sys | global lds |          | GLOBAL_WB sys | GLOBAL_INV sys
"""

# "Memory Model GFX125x". CU mode is on unless it is turned off. A workgroup shares a cache, but
# through two ports that keep no order between them; and a device may have several L2 caches.
GFX125X: Final = """
scope     | mode   | load | store | rmw | wait       | write back    | invalidate
workgroup |        | se   | se    | se  | global lds |               | GLOBAL_INV se
workgroup | cumode |      |       |     | global lds |               |
cluster   |        | se   | se    | se  | global lds |               | GLOBAL_INV se
agent     |        | dev  | dev   | dev | global lds | GLOBAL_WB dev | GLOBAL_INV dev
system    |        | sys  | sys   | sys | global lds | GLOBAL_WB sys | GLOBAL_INV sys
"""

SCOPES: Final = {
    "gfx6": GFX6, "gfx90a": GFX90A, "gfx942": GFX942, "gfx10": GFX10, "gfx11": GFX11, "gfx12": GFX12,
    "gfx125x": GFX125X,
}  # fmt: skip

# The "Non-Atomic" rows of each generation's code sequences. A volatile access to global or scratch
# memory is also waited for. Before gfx12, where they share bits, volatile overrides nontemporal.
NON_ATOMIC: Final = """
model   | volatile load | volatile store | nontemporal load | nontemporal store | last use
gfx6    | glc           |                | glc slc          | glc slc           |
gfx90a  | glc           |                | glc slc          | glc slc           |
gfx942  | sc0 sc1       | sc0 sc1        | nt               | nt                |
gfx10   | glc dlc       |                | slc              | glc slc           |
gfx11   | glc dlc       | dlc            | slc dlc          | glc slc dlc       |
gfx12   | sys           | sys            | th-nt            | th-nt             | th-lu
gfx125x | sys           | sys            | th-nt            | th-nt             | th-lu
"""

# The names above, as a field of the `cpol` operand and the value that it gets.
POLICY_FIELDS: Final = {
    "glc": (1, 1), "slc": (2, 2), "dlc": (4, 4),
    "sc0": (1, 1), "nt": (2, 2), "sc1": (16, 16),
    "th-nt": (7, 1), "th-lu": (7, 3),
    "se": (24, 8), "dev": (24, 16), "sys": (24, 24), "nv": (32, 32),
}  # fmt: skip


def rows(table: str) -> list[dict[str, str]]:
    """Each row's cells by their headings."""
    cells = [[cell.strip() for cell in line.split("|")] for line in table.strip().split("\n")]
    return [dict(zip(cells[0], row, strict=True)) for row in cells[1:]]
