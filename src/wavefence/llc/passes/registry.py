"""Our passes by their llc names. A pass's module is imported only when it is asked for."""

from typing import Final, cast

from wavefence.lazy import load
from wavefence.llc.passes.base import Pass

# In the order of llc's pipeline.
_PASSES: Final = {
    "si-post-ra-bundler": "bundler.PostRaBundler",
    "si-memory-legalizer": "legalizer.MemoryLegalizer",
    "si-insert-waitcnts": "waits.InsertWaits",
    "si-insert-hard-clauses": "clauses.InsertHardClauses",
    "post-RA-hazard-rec": "hazards.ResolveHazards",
    "amdgpu-wait-sgpr-hazards": "sgpr_hazards.WaitSgprHazards",
    "amdgpu-insert-delay-alu": "delay_alu.InsertDelayAlu",
}
PASS_NAMES: Final = list(_PASSES)


def pass_class(name: str) -> type[Pass]:
    module, _, attribute = _PASSES[name].rpartition(".")
    return cast(type[Pass], load("llc.passes." + module, attribute))
