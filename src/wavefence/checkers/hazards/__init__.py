"""Pipeline hazards: a producer leaves something at risk, and a consumer comes too soon."""
