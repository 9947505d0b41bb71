"""gfx12's hazards on scalar registers that a VALU has read."""
