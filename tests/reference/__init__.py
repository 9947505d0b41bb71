"""A second description of the hardware, to hold the wait rules against. See docs/machine-model.md.

The machine (`steps`, `operations`, `semantics`, `machine`, `starving`) imports only the opcode
tables, and is given functions by the readers.
"""
