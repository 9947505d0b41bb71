"""`wavefence llc`: our passes on MIR, and at their places in llc's own pipeline."""
