"""Pipeline hazards: dependencies between instructions for which the hardware has no interlock."""
