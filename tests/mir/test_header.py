"""A function's header is read into settings and typed fields, in either of YAML's styles."""

import pytest

from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.isa import registers

BLOCK = """
alignment: 256
frameInfo:
  maxAlignment:    8
  hasCalls:        true  # occupancy: 1
stack:
  - { id: 0, size: 4, alignment: 32,
      callee-saved-register: '$vgpr40', callee-saved-restored: true }
  - { id: 1, size: 4, alignment: 4, callee-saved-register: '$vgpr41' }
calleeSavedRegisters: [ '$vgpr40',
                        '$vgpr42' ]
machineFunctionInfo:
  stackPtrOffsetReg: '$sgpr32'
  wwmReservedRegs:
    - '$vgpr2'
    - '$vgpr3'
  vgprForAGPRCopy: '$vgpr63'
  argumentInfo:
    dispatchPtr: { reg: '$sgpr4_sgpr5' }
  occupancy: '8'
"""
FLOW = """
frameInfo: { hasCalls: true, maxAlignment: 32 }
stack: [ { id: 0, callee-saved-register: '$vgpr40' }, { id: 1, callee-saved-register: '$vgpr41' } ]
calleeSavedRegisters: [ '$vgpr40', '$vgpr42' ]
machineFunctionInfo: { stackPtrOffsetReg: '$sgpr32', wwmReservedRegs: [ '$vgpr2', '$vgpr3' ],
  vgprForAGPRCopy: '$vgpr63', occupancy: 8 }
"""


def info(header):
    text = f"---\nname: f{header}body: |\n  bb.0:\n    S_ENDPGM 0\n...\n"
    return read_mir(text, "f.mir", MirOptions("gfx908")).functions[0].code.mir


def units(names):
    return sum(registers.named(name).units for name in names.split())


@pytest.mark.parametrize("header", [BLOCK, FLOW], ids=["block", "flow"])
def test_both_styles_give_the_same(header):
    mir = info(header)
    assert [mir.setting(key) for key in ("hasCalls", "occupancy", "Calls")] == ["true", "8", ""]
    assert (mir.has_machine_function_info, mir.max_alignment) == (True, 32)
    assert (mir.set_aside, mir.vgpr_for_agpr_copy) == (units("sgpr32 vgpr2 vgpr3 vgpr63"), units("vgpr63"))
    assert (mir.saved_in_frame, mir.callee_saved) == (units("vgpr40 vgpr41"), units("vgpr40 vgpr42"))


def test_an_empty_list_of_callee_saved_registers_differs_from_none():
    assert (info("\n").callee_saved, info("\ncalleeSavedRegisters: [ ]\n").callee_saved) == (None, 0)
    assert not info("\n").has_machine_function_info
