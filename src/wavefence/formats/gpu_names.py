"""The names that files have for GPUs, and which code a GPU can run.

Source: LLVM's AMDGPUUsage: "AMDGPU ELF Header", and the table of processors and settings under
"Code Object V2 Note Records".
"""

from typing import Final

from wavefence.isa.target import get_target

_FIRST_MACHINE: Final = 0x20
# By EF_AMDGPU_MACH, eight a row. gfx940 and gfx941 (0x40, 0x4b) were early steppings of gfx942.
_MACHINES: Final = """
    600   601   700   701   702   703   704   -
    801   802   803   810   900   902   904   906
    908   909   90c   1010  1011  1012  1030  1031
    1032  1033  602   705   805   1035  1034  90a
    942   1100  1013  1150  1103  1036  1101  1102
    1200  1250  1151  942   942   -     1201  950
    1310  9-generic 10-1-generic 10-3-generic 11-generic 1152 - 1154
    1153  12-generic 1251 12-5-generic 1172 1170 1171 9-4-generic
    -     -     11-7-generic 13-generic
""".split()  # noqa: SIM905
_GFX1250_STRICT: Final = 0xEB
# Version 2 tells xnack by the stepping. These are the versions that are not simply their GPU's number.
_VERSION_2: Final = {
    "800": "802", "801": "801:xnack+", "804": "803", "810": "810:xnack+",
    "900": "900:xnack-", "901": "900:xnack+", "902": "902:xnack-", "903": "902:xnack+",
    "904": "904:xnack-", "905": "904:xnack+", "906": "906:sramecc-:xnack-", "907": "906:sramecc-:xnack+",
    "90c": "90c:xnack-",
}  # fmt: skip


def gpu_of_machine(machine: int) -> str:
    """From EF_AMDGPU_MACH. Empty if it is none that we know."""
    if machine == _GFX1250_STRICT:
        return "gfx1250-strict"
    index = machine - _FIRST_MACHINE
    return f"gfx{_MACHINES[index]}" if 0 <= index < len(_MACHINES) and _MACHINES[index] != "-" else ""


def version_2_target(major: int, minor: int, stepping: int) -> str:
    """The target ID for an ISA version of code object version 2."""
    number = f"{major}{minor}{stepping:x}"
    return "gfx" + _VERSION_2.get(number, number)


def runs_on(built_for: str, asked: str) -> bool:
    """Both are target IDs, such as `gfx90a:xnack-`. A mode that one leaves open fits either way."""
    gpu, *modes = built_for.split(":")
    wanted, *wanted_modes = asked.split(":")
    members = get_target(gpu).members if gpu.endswith("-generic") and gpu[3:] in _MACHINES else []
    if gpu != wanted and wanted not in [each.gpu for each in members]:
        return False
    return not any(a != b and a[:-1] == b[:-1] for a in modes for b in wanted_modes)
