"""A GPU together with the features and modes that code is built for."""

import re
from typing import Final

from wavefence.errors import InputError, did_you_mean
from wavefence.isa import compat, newer, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.tables import Table

HSA_TRIPLE: Final = "amdgcn-amd-amdhsa"

_GPUS: Final = Table("gpus")
_LLVM22_GPUS: Final = Table("llvm22_gpus")
_SCHEDULES: Final = Table("schedules")
_IMPLIED: Final = Table("features").rows()
_GENERATIONS: Final = {
    "gfx13": 13, "gfx12": 12, "gfx11": 11, "gfx10": 10, "gfx9": 9,
    "volcanic-islands": 8, "sea-islands": 7, "southern-islands": 6,
}  # fmt: skip
_WAVE_SIZES: Final = ("wavefrontsize16", "wavefrontsize32", "wavefrontsize64")

# The GPUs that run a generic target's code, as AMDGPUUsage lists them under "AMDGPU Generic Processors".
_MEMBERS: Final = {
    "gfx9-generic": "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
    "gfx9-4-generic": "gfx942 gfx950",
    "gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
    "gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    "gfx11-generic": "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154",
    "gfx11-7-generic": "gfx1170 gfx1171 gfx1172",
    "gfx12-generic": "gfx1200 gfx1201",
    "gfx12-5-generic": "gfx1250 gfx1251",
    "gfx13-generic": "gfx1310",
}
# LLVM 22's tools take these GPUs' code under the name of one that has all of their encodings.
_SAME_ENCODINGS: Final = {"gfx1154": "gfx1153", "gfx12-5-generic": "gfx1250"}
# From LLVM 24: the first stepping of gfx1250, with the same encodings. Its name is also a feature.
STRICT_GPU: Final = "gfx1250-strict"
# Features that are not in the tables. gfx13 has `gfx1250-insts` too, so `gfx125x` marks gfx1250's own series.
OTHER_FEATURES: Final = frozenset([STRICT_GPU, "gfx125x", *compat.NEWER_FEATURES, *compat.LLVM22_FEATURES])


def _restricts_code(feature: str) -> bool:
    """Whether code must allow for a feature, rather than being free to use it."""
    return feature.endswith(("-bug", "-hazard")) or feature == "point-sample-accel"


def is_gpu_triple(triple: str) -> bool:
    """From LLVM 23 on, the architecture can hold the ISA version: `amdgpu9.42-amd-amdhsa`."""
    return triple.startswith(("amdgcn", "amdgpu"))


def gpu_of_triple(triple: str) -> str:
    """Empty unless it names one GPU."""
    found = re.match(r"amdgpu(\d+)\.(\d[0-9a-f])(s?)(-|$)", triple)
    return f"gfx{found[1]}{found[2]}{'-strict' if found[3] else ''}" if found else ""


def is_feature(name: str) -> bool:
    return name in _IMPLIED or name in OTHER_FEATURES


def gpu_names() -> list[str]:
    """Every GPU under its `gfx` name, generic targets included."""
    return sorted([STRICT_GPU] + [name for name in _GPUS.rows() if name.startswith("gfx")])


def is_in_llvm22(gpu: str) -> bool:
    return _LLVM22_GPUS.find(gpu) is not None


def _enable(features: set[str], name: str) -> None:
    if name not in features:
        features.add(name)
        for implied in _IMPLIED.get(name, "").split():
            _enable(features, implied)


def _disable(features: set[str], name: str) -> None:
    """As in LLVM, whatever implies the feature goes with it."""
    features.discard(name)
    for other in list(features):
        if other in features and name in _IMPLIED.get(other, "").split():
            _disable(features, other)


def _resolve_features(own: list[str], too_new: list[str], requests: list[str], llvm_version: int) -> set[str]:
    features: set[str] = set()
    for name in own:
        _enable(features, name)
    features.difference_update(too_new)
    if "gfx1250-insts" in features and "gfx13" not in features:
        features.add("gfx125x")
    if llvm_version:
        features.update(compat.QUIRKS[llvm_version])
    for name, (marker, since) in compat.NEWER_FEATURES.items():
        if marker in features and not 0 < llvm_version < since:
            features.add(name)
    if any(request.lstrip("+") in _WAVE_SIZES for request in requests):
        features.difference_update(_WAVE_SIZES)
    for request in requests:
        name = request.lstrip("+-")
        if is_feature(name):
            (_disable if request.startswith("-") else _enable)(features, name)
    return features


class Target:
    """Get one from `get_target`, which shares them, so that they can key caches."""

    def __init__(self, gpu: str, mattr: str, triple: str, llvm_version: int) -> None:
        row = _GPUS.find("gfx1250" if gpu == STRICT_GPU else gpu)
        self.is_newer = row is None  # than our tables, so that it is taken for a relative
        row = row or _GPUS.find(newer.relative_of(gpu) or gpu)
        if row is None:
            raise InputError(f"unknown GPU '{gpu}'{did_you_mean(gpu, gpu_names())}")
        self.gpu = gpu if self.is_newer or gpu == STRICT_GPU else row[0]
        self.known_gpu = row[0]  # its name in our tables
        self.assembler_gpu = _SAME_ENCODINGS.get(row[0], row[0])
        self.mattr = mattr
        self.triple = triple
        self.os = (triple + "--").split("-")[2]  # amdhsa, amdpal, mesa3d or another
        self.llvm_version = llvm_version  # whose rules alone apply, or 0
        # The ISA version decides encodings, and the generation decides behaviour.
        major, minor, stepping = row[1].split(".")
        self.version = (int(major), int(minor), int(stepping))
        requests = [request for request in mattr.lower().replace(" ", "").split(",") if request]
        own = row[3].split() + [STRICT_GPU] * (gpu == STRICT_GPU)
        older = _LLVM22_GPUS.find(row[0]) if llvm_version == 22 else None
        too_new = [*older[0].split(), *compat.LLVM23_RULES] if older else []
        features = _resolve_features(own, too_new, requests, llvm_version)
        # Code for this target must keep the rules of each of these.
        self.members: list[Target] = [self]
        if "llvm22-generic-targets" not in features:
            for name in _MEMBERS.get(self.gpu, "").split():
                member = get_target(name, mattr, triple, llvm_version)
                self.members.append(member)
                features.update([feature for feature in member.features if _restricts_code(feature)])
        self.features: frozenset[str] = frozenset(features)
        generations = [number for name, number in _GENERATIONS.items() if name in self.features]
        self.generation: int = max(generations, default=7 if self.os == "amdhsa" else 6)
        self.wave32 = self.generation >= 10 and "wavefrontsize64" not in self.features
        self.scalar_offset_unit = 4 if self.generation < 8 else 1  # in bytes, of a scalar load's offset
        self.vcc = registers.VCC_LO if self.wave32 else registers.VCC
        # Code that does not say otherwise must also run with page fault replay on.
        xnack_requests = [request for request in requests if request.lstrip("+-") == "xnack"]
        # `+xnack` implies `xnack-support`, even on a GPU that has none.
        unrequested = _resolve_features(own, [], [], 0) if xnack_requests else features
        self.may_replay = "xnack-support" in unrequested and xnack_requests[-1:] != ["-xnack"]
        self._schedule_model = row[2]
        self._llvm22_latencies = older[1] if older else ""
        self._latencies: list[str] = []  # by schedule class

    def has(self, feature: str) -> bool:
        """Whether a feature is on, by its name in `-mattr` or in `isa.compat`."""
        if feature in self.features:
            return True
        if not is_feature(feature) and not any(feature in each for each in compat.QUIRKS.values()):
            raise KeyError(feature)
        return False

    def require_known(self) -> None:
        """Code is written only for a GPU whose own rules we have."""
        if self.is_newer:
            raise InputError(f"{self.gpu} is newer than wavefence's tables, so its code can only be checked")

    def with_features(self, mattr: str) -> "Target":
        return get_target(self.gpu, f"{self.mattr},{mattr}", self.triple, self.llvm_version)

    @property
    def has_two_wave_sizes(self) -> bool:
        return self.generation >= 10 and not self.has("gfx125x")

    def with_wave_size(self, wave32: bool) -> "Target":
        if wave32 == self.wave32 or not self.has_two_wave_sizes:
            return self
        return self.with_features(
            "-wavefrontsize64,+wavefrontsize32" if wave32 else "-wavefrontsize32,+wavefrontsize64"
        )

    def latencies(self, opcode: Opcode) -> list[int]:
        """Cycles until each result is ready. Empty where that depends on the operands."""
        if not self._latencies:
            latencies = _SCHEDULES.row(self._schedule_model)[0].split(" ")
            for each in self._llvm22_latencies.split():
                number, _, cycles = each.partition(":")
                latencies[int(number)] = cycles
            self._latencies = latencies
        if opcode.schedule_class >= len(self._latencies):
            return []
        return [int(each) for each in self._latencies[opcode.schedule_class].split(",") if each]

    def __repr__(self) -> str:
        return f"<{self.gpu} {self.mattr}>"


_targets: Final[dict[tuple[str, str, str, int], Target]] = {}


def get_target(gpu: str, mattr: str = "", triple: str = HSA_TRIPLE, llvm_version: int = 0) -> Target:
    """Unknown features are ignored, as LLVM ignores them."""
    key = (gpu, mattr, triple, llvm_version)
    target = _targets.get(key)
    if target is None:
        target = _targets.setdefault(key, Target(gpu, mattr, triple, llvm_version))
    return target
