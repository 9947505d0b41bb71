"""LDS and barriers, judged from one model of the whole work-group.

Every wave is followed with its own ids, EXEC and branches. The barriers that it passes divide its run into
phases, and an access has the phases from its issue to the wait that finishes it. Two accesses conflict if
they are of different waves, share a byte, one writes, they are not both atomic, and their phases overlap.
If both issue in one phase, a barrier is missing (`race-*`). Otherwise a wait is (`lds-*`).

    points, slicing         keep what bears on LDS, which `scheduling` lays out as a list of steps
    execution, loops        run the waves on symbolic values, settling each loop by induction
    footprints, overlaps    the bytes of each access, and which accesses share some
    phases                  which of those no barrier orders
    placement, witness      where a barrier would, and the waves, lanes and byte that show it
    judging, check          the findings of one run, and how precise a run is needed

Limits: values from memory and floating-point results are unknown, as are the shape of a group that reads y or
z without stating its size, and what a call outside the file does. Where a verdict depends on one of these,
it is a warning. Lanes of one wave never race, and nothing is said of global memory.
"""
