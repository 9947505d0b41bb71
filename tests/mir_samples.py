"""Hand-written MIR in unusual but valid spellings, each of which llc reads."""

import textwrap


def _file(body, header="", ir="", name="f", body_key="body: |"):
    text = f"--- |\n{textwrap.indent(textwrap.dedent(ir).strip(), '  ')}\n...\n" if ir else ""
    header = textwrap.dedent(header).strip("\n") + "\n" if header else ""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "  ")
    return f"{text}---\nname: {name}\n{header}{body_key}\n{body}\n...\n"


def _block(*lines, **rest):
    return _file("bb.0:\n" + "".join(f"  {line}\n" for line in lines), **rest)


_END = "S_ENDPGM 0"
_MOVE = "$vgpr0 = V_MOV_B32_e32 0, implicit $exec"
_COMPARE = "V_CMP_EQ_U32_e32 0, $vgpr0, implicit-def $vcc, implicit $exec"
_LOAD = "$vgpr0 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, implicit $exec"
_SPILL = "SCRATCH_STORE_DWORD_SADDR $vgpr0, {0}, 0, 0, implicit $exec, implicit $flat_scr"
_PLAIN = _block(_MOVE, _END)
_DEBUG_IR = """
    define void @f() !dbg !3 {
        #dbg_value(i32 0, !5, !DIExpression(), !6)
      ret void, !dbg !6
    }
    !llvm.dbg.cu = !{!0}
    !llvm.module.flags = !{!2}
    !0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)
    !1 = !DIFile(filename: "a.c", directory: "/")
    !2 = !{i32 2, !"Debug Info Version", i32 3}
    !3 = distinct !DISubprogram(name: "f", retainedNodes: !4, spFlags: DISPFlagDefinition, unit: !0)
    !4 = !{}
    !5 = !DILocalVariable(name: "x", scope: !3)
    !6 = !DILocation(line: 2, scope: !3)
"""
_BLOCKS_IR = """
    @table = external addrspace(1) global i32
    @"odd name" = external addrspace(1) global i32
    define void @f(ptr addrspace(1) %p) {
    entry:
      %slot = alloca i32, addrspace(5)
      br label %a-b
    a-b:
      br label %last.one
    last.one:
      ret void
    }
"""

SAMPLES = {
    "tight spacing": _block("$vgpr0=V_MOV_B32_e32 0,implicit $exec", "$sgpr0=S_MOV_B32 -1", _END),
    "loose spacing": _block("$vgpr0   =   V_MOV_B32_e32   0 ,  implicit   $exec   ", "S_ENDPGM\t0"),
    "comments": _file(f"""
        ; before {{ the first block
        bb.0: ; on a label
          {_MOVE} ; "unclosed, {{ :: =
          $sgpr0 = S_MOV_B32 /* inside, = */ 1
          {_END};
    """),
    "yaml comments": "# top\n" + _PLAIN.replace("name: f", "# a\nname: f # b\n# c").replace("|", "| # d"),
    "comment after the body": _PLAIN.replace("...\n", "# after\ntracksRegLiveness: true\n...\n"),
    "no end marker": _PLAIN.removesuffix("...\n"),
    "no final newline": _PLAIN.removesuffix("\n...\n"),
    "no start marker": _PLAIN.removeprefix("---\n"),
    "two documents without end markers": _PLAIN.removesuffix("...\n") + _block(_END, name="g"),
    "comment on the start marker": _PLAIN.replace("---", "--- # one"),
    "crlf": _block(_MOVE, _END, ir="define void @f() { ret void }").replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + _PLAIN,
    "stripping block scalar": _block(_MOVE, _END, body_key="body:     |-"),
    "space before the colon": _block(_MOVE, _END, body_key="body : |").replace("name:", "name :"),
    "indented document": "---\n" + textwrap.indent(_PLAIN[4:-4], "  ") + "...\n",
    "name last": _PLAIN.replace("name: f\n", "").replace("...", "name: f\n..."),
    "quoted name": _block(_END, name="'it''s'", ir="define amdgpu_ps void @\"it's\"() { ret void }"),
    "double-quoted name": _block(_END, name='"a b"', ir='define amdgpu_ps void @"a b"() { ret void }'),
    "flow-style header": _block(
        _END, header="machineFunctionInfo: { isEntryFunction: true }\nframeInfo: {hasCalls: true}"
    ),
    "empty block": _file(f"bb.0:\nbb.1:\n\n\nbb.2:\n  {_END}"),
    "renumbered blocks": _file(f"""
        bb.7:
          S_CBRANCH_SCC1 %bb.3, implicit undef $scc
        bb.10:
          S_BRANCH %bb.7
        bb.3:
          {_END}
    """),
    "branch to the next block": _file(f"bb.0:\n  S_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.1:\n  {_END}"),
    "three ways": _file(f"""
        bb.0:
          S_CBRANCH_SCC1 %bb.2, implicit undef $scc
          S_CBRANCH_EXECZ %bb.0, implicit $exec
        bb.1:
          {_END}
        bb.2:
          {_END}
    """),
    "probabilities": _file(f"""
        bb.0:
          successors: %bb.1(1), %bb.2 ( 2 )
          S_CBRANCH_SCC1 %bb.2, implicit undef $scc
        bb.1:
          successors: %bb.2
          successors: %bb.0
          S_CBRANCH_SCC1 %bb.0, implicit undef $scc
        bb.2:
          successors:
          {_END}
    """),
    "two weighted lists": _file(f"""
        bb.0:
          successors: %bb.1(0x10)
          successors: %bb.0(0x30)
          S_CBRANCH_SCC1 %bb.0, implicit undef $scc
        bb.1:
          {_END}
    """),
    "live-ins": _block(
        "liveins: $vgpr1 ,$sgpr0", "liveins:", "liveins: $vgpr2_vgpr3:0x3, $vgpr4_vgpr5:12", _END,
        header="tracksRegLiveness: true",
    ),
    "live-ins without tracking": _block("liveins: $vgpr1", _END),
    "block attributes": _file(f"""
        bb.0 (align   16,machine-block-address-taken):
        bb.1(align 4) :
        bb.2 (align 1):
          {_END}
    """),
    "named blocks": _file(
        f"""
        bb.0.entry:
          S_BRANCH %bb.1
        bb.1 (%ir-block.a-b):
          S_BRANCH %bb.2.last.one
        bb.2 (%ir-block.last.one, align 8):
          {_END}
        """,
        ir=_BLOCKS_IR,
    ),
    "instruction on the label's line": _file(f"bb.0: {_END}"),
    "stack objects": _block(
        _SPILL.format("%stack.5") + " :: (store (s32) into %stack.5, addrspace 5)",
        _SPILL.format("%stack.2.slot"), _SPILL.format("%fixed-stack.0"), _END,
        ir=_BLOCKS_IR,
        header="""
            fixedStack:
              - { id: 0, offset: 0, size: 4 }
              - { id: 1, offset: 4, size: 4 }
            stack:
              - id: 5
                size: 4
              - { id: 2, name: slot, size: 4 }
        """,
    ),
    "flow-style stack": _block(
        _SPILL.format("%stack.3"), _END, header="stack: [ { id: 1, size: 4 }, { id: 3, size: 4 } ]"
    ),
    "ties": _block(
        "$vgpr0 = V_FMAC_F32_e32 $vgpr1, $vgpr2, $vgpr0 (tied-def 0), implicit $mode, implicit $exec",
        "$vgpr0 = V_WRITELANE_B32 $sgpr0, 0, $vgpr0(tied-def  0)",
        f"{_MOVE}, implicit $vgpr0(tied-def 0)",
        _END,
    ),
    "flags in any order": _block(
        "renamable dead $vgpr0 = nofpexcept nnan V_ADD_F32_e32 renamable killed $vgpr1, undef $vgpr2, "
        "implicit $exec, implicit $mode",
        "frame-setup S_NOP 0", _END,
    ),
    "implicit operands first": _block("S_CMP_EQ_U32 implicit-def $scc, $sgpr0, 1", _END),
    "a result after the opcode": _block("S_MOV_B32 def $sgpr0, 1", _END),
    "an implicit result before the opcode": _block("$sgpr0, implicit-def $scc = S_NOT_B32 1", _END),
    "numbers": _block(
        "$sgpr0 = S_MOV_B32 007", "$sgpr0 = S_MOV_B32 -0", "$sgpr0 = S_MOV_B32 4294967295",
        "$sgpr0_sgpr1 = S_MOV_B64 18446744073709551615", _END,
    ),
    "delays": _block(
        "S_DELAY_ALU 1", "S_DELAY_ALU 1169", "S_DELAY_ALU .id0_NONE_skip_SAME_id1_NONE",
        "S_DELAY_ALU .id0_TRANS32_DEP_1_skip_SKIP_2_id1_SALU_CYCLE_1", _END,
    ),
    "symbols": _block(
        "$sgpr0 = S_MOV_B32 target-flags(amdgpu-abs32-lo)   @table+8",
        "$sgpr0 = S_MOV_B32 target-flags( amdgpu-abs32-hi ) @table - 8",
        '$sgpr0 = S_MOV_B32 target-flags(amdgpu-abs32-lo) @"odd name" + 0',
        '$sgpr0 = S_MOV_B32 target-flags(amdgpu-abs32-lo) @"table"',
        "$sgpr0 = S_MOV_B32 target-flags(amdgpu-abs32-lo) &external",
        "$sgpr0_sgpr1 = S_GETPC_B64 post-instr-symbol <mcsymbol here>",
        _END, ir=_BLOCKS_IR,
    ),
    "calls": _block(
        "$sgpr30_sgpr31 = SI_CALL $sgpr0_sgpr1, 0, csr_amdgpu, implicit-def $vgpr0",
        "$sgpr30_sgpr31 = SI_CALL $sgpr0_sgpr1, @f, CustomRegMask($sgpr1,$sgpr2)",
        _END, ir=_BLOCKS_IR,
    ),
    "no register": _block("KILL _, $noreg", _END),
    "bundle's first member on its line": _block(f"BUNDLE implicit-def $vgpr0 {{ {_MOVE}", "}", _END),
    "bundle without a header": _block(f"{_MOVE} {{", "S_NOP 0", "}", _END),
    "instruction after a bundle's end": _block("BUNDLE {", "S_NOP 0", f"}} {_END}"),
    "bundles back to back": _block("BUNDLE{", "S_NOP 0", "} BUNDLE { S_NOP 1", "}", _END),
    "vcc in and out of a bundle": _block(_COMPARE, f"{_COMPARE} {{", _COMPARE, "}", _COMPARE, _END),
    "inline assembly": _block(
        'INLINEASM &"; a, {b} = c :: \\22d\\22", 1',
        'INLINEASM &"", 0 /* stale */, 10, def $vgpr0, 2147483657, $vgpr0(tied-def 3), 13, 5',
        'INLINEASM &nop, 25, 12, implicit-def dead early-clobber $vcc, 9, $sgpr0',
        'INLINEASM &"nop", 1', _END,
    ),
    "memory operands": _block(
        f"{_LOAD}::(load (s32))",
        f"{_LOAD} :: (volatile load (s32) from %ir.p + 4, align 4, addrspace 1) , (load (s32), addrspace 1)",
        f'{_LOAD} :: (load syncscope("agent") acquire (s32) from `ptr addrspace(1) poison`)',
        _END, ir=_BLOCKS_IR,
    ),
    "debug information": _block(
        "DBG_VALUE $vgpr0, $noreg, !5, !DIExpression(DW_OP_plus_uconst, 4), debug-location !6",
        f"{_MOVE},   debug-instr-number 1, debug-location   !6",
        "S_ENDPGM 0, debug-location !6", ir=_DEBUG_IR,
    ),
    "frame instructions": _block(
        "frame-setup CFI_INSTRUCTION offset $sgpr0,  4", "CFI_INSTRUCTION escape 0x0f, 0x09", _END
    ),
    "virtual registers": _block(
        "%5:vgpr_32 = V_MOV_B32_e32 0, implicit $exec", "%named:sreg_64 = IMPLICIT_DEF",
        "%2 : sreg_32 = COPY %named.sub0", "%9 = COPY %5", "S_ENDPGM 0, implicit %2, implicit %9",
        header="registers:\n  - { id: 9, class: vgpr_32 }",
    ),
}  # fmt: skip
