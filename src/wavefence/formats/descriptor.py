"""Kernel descriptors: as bytes, as `.amdhsa_*` directives, and as version 2's `amd_kernel_code_t`.

Each form is first read into settings that go by the names of the directives, less `.amdhsa_`.

Sources: LLVM's AMDGPUUsage, "Kernel Descriptor" and ".amdhsa_kernel"; AMDKernelCodeTInfo.h for version 2.
"""

from typing import Final

from wavefence.formats.listing.linear import FunctionSymbol
from wavefence.ir.kernel import SYSTEM_SGPRS, USER_SGPRS, DeclaredAt, KernelDescriptor
from wavefence.isa.target import Target

PREFIX: Final = ".amdhsa_"
SIZE: Final = 64  # bytes
VERSION_2_SIZE: Final = 80  # as far as it is read
VGPR_BLOCKS: Final = "granulated_workitem_vgpr_count"
SGPR_BLOCKS: Final = "granulated_wavefront_sgpr_count"
_PRELOAD_LENGTH: Final = "user_sgpr_kernarg_preload_length"
_SGPR_GRANULE: Final = 8
_SGPRS_WITH_INIT_BUG: Final = 96

# The first bit of each register, with the descriptor read as one little-endian number.
_RSRC3: Final = 352
_RSRC1: Final = 384
_RSRC2: Final = 416
_PROPERTIES: Final = 448
_PRELOAD: Final = 464
# The first bit and the width of each setting.
_COMMON_BITS: Final = {
    VGPR_BLOCKS: (_RSRC1, 6),
    SGPR_BLOCKS: (_RSRC1 + 6, 4),
    "workgroup_processor_mode": (_RSRC1 + 29, 1),
    "enable_private_segment": (_RSRC2, 1),
    "user_sgpr_count": (_RSRC2 + 1, 5),
    **{"system_sgpr_" + name: (_RSRC2 + 7 + at, 1) for at, name in enumerate(SYSTEM_SGPRS)},
    "system_vgpr_workitem_id": (_RSRC2 + 11, 2),
    **{"user_sgpr_" + name: (_PROPERTIES + at, 1) for at, name in enumerate(USER_SGPRS)},
    "wavefront_size32": (_PROPERTIES + 10, 1),
}
_CURRENT_BITS: Final = {
    **_COMMON_BITS,
    "group_segment_fixed_size": (0, 32),
    "private_segment_fixed_size": (32, 32),
    "kernarg_size": (64, 32),
    "uses_dynamic_stack": (_PROPERTIES + 11, 1),
}
_VERSION_2_BITS: Final = {
    **_COMMON_BITS,
    "uses_dynamic_stack": (_PROPERTIES + 20, 1),
    "private_segment_fixed_size": (480, 32),
    "group_segment_fixed_size": (512, 32),
    "kernarg_size": (576, 64),
}
# The other names of each setting: those of version 2, and that for GPUs with no architected flat scratch.
_OTHER_NAMES: Final = {
    VGPR_BLOCKS: "compute_pgm_rsrc1_vgprs",
    SGPR_BLOCKS: "compute_pgm_rsrc1_sgprs",
    "workgroup_processor_mode": "enable_wgp_mode compute_pgm_rsrc1_wgp_mode",
    "enable_private_segment": "system_sgpr_private_segment_wavefront_offset "
    "enable_sgpr_private_segment_wave_byte_offset compute_pgm_rsrc2_scratch_en",
    "user_sgpr_count": "compute_pgm_rsrc2_user_sgpr",
    "system_sgpr_workgroup_id_x": "enable_sgpr_workgroup_id_x compute_pgm_rsrc2_tgid_x_en",
    "system_sgpr_workgroup_id_y": "enable_sgpr_workgroup_id_y compute_pgm_rsrc2_tgid_y_en",
    "system_sgpr_workgroup_id_z": "enable_sgpr_workgroup_id_z compute_pgm_rsrc2_tgid_z_en",
    "system_sgpr_workgroup_info": "enable_sgpr_workgroup_info compute_pgm_rsrc2_tg_size_en",
    "system_vgpr_workitem_id": "enable_vgpr_workitem_id compute_pgm_rsrc2_tidig_comp_cnt",
    **{"user_sgpr_" + name: "enable_sgpr_" + name for name in USER_SGPRS},
    "wavefront_size32": "enable_wavefront_size32",
    "uses_dynamic_stack": "is_dynamic_callstack",
    "private_segment_fixed_size": "workitem_private_segment_byte_size",
    "group_segment_fixed_size": "workgroup_group_segment_byte_size",
    "kernarg_size": "kernarg_segment_byte_size",
}
_OTHER_DIRECTIVES: Final = (
    "next_free_vgpr", "next_free_sgpr", "accum_offset", "reserve_vcc", "reserve_flat_scratch", "tg_split",
    _PRELOAD_LENGTH, "user_sgpr_kernarg_preload_offset", "named_barrier_count", "wavefront_size",
)  # fmt: skip
_SETTINGS: Final = {
    **{name: name for name in [*_CURRENT_BITS, *_OTHER_DIRECTIVES]},
    **{other: name for name, others in _OTHER_NAMES.items() for other in others.split()},
}


def setting_named(word: str) -> str:
    """The setting that a directive or a version 2 field gives. Empty if we have no use for it."""
    return _SETTINGS.get(word.removeprefix(PREFIX), "")


def _bits(content: int, first: int, width: int) -> int:
    return content >> first & (1 << width) - 1


def _rounded_up(count: int, granule: int) -> int:
    return -(-max(count, 1) // granule) * granule


def _vgpr_granule(target: Target) -> int:
    if target.has("gfx90a-insts"):
        return 8
    return (8 if target.wave32 else 4) * (2 if target.has("1024-addressable-vgprs") else 1)


class DescriptorSettings:
    """One descriptor as it is read. A setting that is missing from `values` has the assembler's default."""

    def __init__(self, is_version_2: bool) -> None:
        # A header of version 2 starts out as all zeros.
        zeros = (VGPR_BLOCKS, SGPR_BLOCKS, "user_sgpr_count", "system_sgpr_workgroup_id_x")
        self.values: dict[str, int] = dict.fromkeys(zeros, 0) if is_version_2 else {}
        self.unevaluated: list[str] = []
        self.lines: dict[str, DeclaredAt] = {}

    def add(self, name: str, value: int | None, where: DeclaredAt) -> None:
        self.lines[name] = where
        if value is None:
            self.unevaluated.append(name)
        else:
            self.values[name] = value

    def wave_size(self) -> int:
        """32 or 64, or 0 if the descriptor does not say."""
        if "wavefront_size32" in self.values:
            return 32 if self.values["wavefront_size32"] else 64
        return {5: 32, 6: 64}.get(self.values.get("wavefront_size", 0), 0)

    def apply_to(self, symbol: FunctionSymbol) -> None:
        """Give a kernel its descriptor and its modes. What is not stated is as in the symbol's target."""
        symbol.target = self._with_modes(symbol.target)
        found = symbol.kernel.descriptor = self._descriptor(symbol.target)
        symbol.kernel.reserved_vgprs = (
            found.vgprs if VGPR_BLOCKS in self.values else found.next_free_vgpr
        ) or 0
        symbol.kernel.descriptor_lines = self.lines
        symbol.preloads_arguments = self._is_set(_PRELOAD_LENGTH)

    def _is_set(self, name: str, default: int = 0) -> bool:
        return self.values.get(name, default) != 0

    def _count(self, name: str, default: int | None = None) -> int | None:
        return None if name in self.unevaluated else self.values.get(name, default)

    def _with_modes(self, target: Target) -> Target:
        if self.wave_size():
            target = target.with_wave_size(self.wave_size() == 32)
        cu_mode = not self._is_set("workgroup_processor_mode", int(not target.has("cumode")))
        if target.has_two_wave_sizes and cu_mode != target.has("cumode"):
            target = target.with_features("+cumode" if cu_mode else "-cumode")
        is_split = self._is_set("tg_split", int(target.has("tgsplit")))
        if is_split != target.has("tgsplit"):
            target = target.with_features("+tgsplit" if is_split else "-tgsplit")
        return target

    def _vgprs(self, target: Target) -> int | None:
        used, blocks = self._count("next_free_vgpr"), self._count(VGPR_BLOCKS)
        if blocks is not None:
            return (blocks + 1) * _vgpr_granule(target)
        return None if used is None else _rounded_up(used, _vgpr_granule(target))

    def _reserved_sgprs(self, target: Target) -> int:
        """VCC, the XNACK mask and flat scratch follow the others in that order, up to the last in use."""
        if target.has("architected-flat-scratch") or self._is_set("reserve_flat_scratch", 1):
            return 6 if target.generation >= 8 else 4
        return 4 if target.may_replay else 2 if self._is_set("reserve_vcc", 1) else 0

    def _sgprs(self, target: Target, user_sgpr_count: int) -> int | None:
        used, blocks = self._count("next_free_sgpr"), self._count(SGPR_BLOCKS)
        if target.generation >= 10:
            return None
        if blocks is not None:
            return (blocks + 1) * _SGPR_GRANULE
        if used is None:
            return None
        if target.has("sgpr-init-bug"):
            return _SGPRS_WITH_INIT_BUG
        if self._is_set(_PRELOAD_LENGTH):
            used = max(used, user_sgpr_count)
        return _rounded_up(used + self._reserved_sgprs(target), _SGPR_GRANULE)

    def _descriptor(self, target: Target) -> KernelDescriptor:
        values = self.values
        user = [name for name in USER_SGPRS if self._is_set("user_sgpr_" + name)]
        preloaded = values.get(_PRELOAD_LENGTH, 0)
        user_count = values.get("user_sgpr_count", sum([USER_SGPRS[name] for name in user]) + preloaded)
        system = [
            name
            for name in SYSTEM_SGPRS
            if self._is_set("system_sgpr_" + name, int(name == "workgroup_id_x"))
        ]
        return KernelDescriptor(
            group_segment_fixed_size=self._count("group_segment_fixed_size", 0),
            private_segment_fixed_size=self._count("private_segment_fixed_size", 0),
            kernarg_size=self._count("kernarg_size", 0),
            uses_dynamic_stack=self._is_set("uses_dynamic_stack"),
            enables_private_segment=self._is_set("enable_private_segment"),
            vgprs=self._vgprs(target),
            accum_offset=self._count("accum_offset"),
            sgprs=self._sgprs(target, user_count),
            next_free_vgpr=self._count("next_free_vgpr"),
            next_free_sgpr=self._count("next_free_sgpr"),
            user_sgprs=tuple(user),
            user_sgpr_count=user_count,
            kernarg_preload_length=preloaded,
            kernarg_preload_offset=values.get("user_sgpr_kernarg_preload_offset", 0),
            system_sgprs=tuple(system),
            workitem_id_dimensions=min(max(values.get("system_vgpr_workitem_id", 0), 0) + 1, 3),
            named_barrier_count=values.get("named_barrier_count", 0),
            wave_size=32 if target.wave32 else 64,
            workgroup_processor_mode=target.has_two_wave_sizes and not target.has("cumode"),
            tg_split=target.has("tgsplit"),
            unevaluated=tuple(self.unevaluated),
        )


def entry_offset(content: bytes) -> int:
    """From the start of a descriptor of either version to its kernel's code."""
    return int.from_bytes(content[16:24], "little", signed=True)


def decode_descriptor(content: bytes, is_version_2: bool, target: Target) -> DescriptorSettings:
    bits = int.from_bytes(content, "little")
    settings = DescriptorSettings(is_version_2)
    values = settings.values
    for name, (first, width) in (_VERSION_2_BITS if is_version_2 else _CURRENT_BITS).items():
        values[name] = _bits(bits, first, width)
    if is_version_2:
        return settings
    if target.has("kernarg-preload"):
        values[_PRELOAD_LENGTH] = _bits(bits, _PRELOAD, 7)
        values["user_sgpr_kernarg_preload_offset"] = _bits(bits, _PRELOAD + 7, 9)
    if target.has("gfx90a-insts"):
        values["accum_offset"] = 4 * (_bits(bits, _RSRC3, 6) + 1)
        values["tg_split"] = _bits(bits, _RSRC3 + 16, 1) | int(target.has("tgsplit"))
    if target.has("gfx1250-insts"):
        values["user_sgpr_count"] = _bits(bits, _RSRC2 + 1, 6)
        values["named_barrier_count"] = _bits(bits, _RSRC3 + 14, 3)
    return settings
