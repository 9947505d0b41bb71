"""A reference machine for a whole work-group, to hold the race checker against.

The machine (`parser`, `alu`, `wave`, `schedules`, `machine`) imports nothing from wavefence. The generator
(`dialect`, `tree`, `accesses`, `programs`) writes kernels for it, and `agreement` compares the two verdicts.
"""
