import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavefence.isa import registers
from wavefence.isa.registers import find_register, named, registers_in, whole_registers


@pytest.mark.parametrize(
    ("name", "assembly", "index", "dwords"),
    [
        ("vgpr7", "v7", 7, 1),
        ("vgpr1022_vgpr1023", "v[1022:1023]", 1022, 2),
        ("agpr4_agpr5_agpr6", "a[4:6]", 4, 3),
        ("sgpr104_sgpr105", "s[104:105]", 104, 2),
        ("ttmp15", "ttmp15", 15, 1),
        ("vgpr3_lo16", "v3.l", 3, 0),
        ("vgpr3_hi16", "v3.h", 3, 0),
    ],
)
def test_numbered_registers(name, assembly, index, dwords):
    register = named(name)
    assert (register.assembly_name(), register.index, register.count // 2) == (assembly, index, dwords)
    assert register.units.bit_count() == register.count
    if dwords:
        assert registers.numbered(register.file, index, dwords) is register


@pytest.mark.parametrize(
    "name",
    [
        "",
        "vgpr",
        "vgpr01",
        "vgpr1024",
        "sgpr106",
        "ttmp16",
        "vgpr0_vgpr2",
        "vgpr0_sgpr1",
        "vgpr²",
        "v0",
        "VCC",
    ],
)
def test_names_that_are_no_registers(name):
    assert find_register(name) is None


@pytest.mark.parametrize(
    ("whole", "low", "high"),
    [
        ("vcc", "vcc_lo", "vcc_hi"),
        ("exec", "exec_lo", "exec_hi"),
        ("flat_scr", "flat_scr_lo", "flat_scr_hi"),
        ("sgpr2_sgpr3", "sgpr2", "sgpr3"),
        ("vgpr9", "vgpr9_lo16", "vgpr9_hi16"),
    ],
)
def test_a_register_is_its_two_halves(whole, low, high):
    assert named(whole).units == named(low).units + named(high).units
    assert named(low).first < named(high).first


def test_no_register_has_no_units_and_can_be_asked_for_its_index():
    assert (registers.NO_REGISTER.units, registers.NO_REGISTER.index) == (0, 0)


def test_the_files_do_not_overlap():
    names = [
        "sgpr105",
        "ttmp0",
        "ttmp15",
        "vcc",
        "exec",
        "m0",
        "scc",
        "tensorcnt",
        "agpr0",
        "agpr255",
        "vgpr0",
    ]
    units = [named(name).units for name in names] + [registers.virtual("%0", registers.VGPR).units]
    assert sum(units).bit_count() == sum(each.bit_count() for each in units)
    assert [bool(each & registers.VECTOR_UNITS) for each in units] == [False] * 8 + [True] * 3 + [False]


_UNITS = st.sets(st.sampled_from([*range(12), *range(named("vgpr0").first, named("vgpr8").first)]))


@given(_UNITS, st.sampled_from(["noreg", "vcc", "exec_lo", "scc"]))
def test_a_set_of_units_splits_into_registers(numbers, special):
    units = sum(1 << number for number in numbers) | named(special).units
    assert sum(register.units for register in registers_in(units)) == units


def test_a_run_of_units_is_one_register():
    units = named("vgpr1_hi16").units | named("vgpr2_vgpr3").units | named("vcc").units
    assert [register.name for register in registers_in(units)] == ["vgpr1_hi16", "vgpr2_vgpr3", "vcc"]


@given(_UNITS)
def test_whole_registers(numbers):
    expected = sum(3 << number for number in {number & ~1 for number in numbers})
    assert whole_registers(sum(1 << number for number in numbers)) == expected


def test_a_call_preserves_the_callee_saved_registers():
    """AMDGPUUsage, "Non-Kernel Functions"."""
    preserved = registers.preserved_by("csr_amdgpu")
    assert [number for number in range(32, 66) if preserved & named(f"vgpr{number}").units] == [
        *range(40, 48),
        *range(56, 64),
    ]
    assert not preserved & named("vcc").units
    assert registers.preserved_by("csr_none") is None
