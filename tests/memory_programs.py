"""Random MIR files full of memory instructions, to hold our passes against llc's."""

import random

_EXEC = "implicit $exec"
_FLAT = "implicit $exec, implicit $flat_scr"
_SAMPLE = "{v}, {v}, {image}, {buffer}, 1, 1, 0, {c}, 0, 0, 0, 0, 0, implicit $exec"
_LDS = "implicit $m0, implicit $exec"

# {d} is a result and {v} a source; doubled, they are pairs. {c} is a cache policy.
_LOADS = [
    f"{{d}} = GLOBAL_LOAD_DWORD {{vv}}, 0, {{c}}, {_EXEC}",
    f"{{dd}} = GLOBAL_LOAD_DWORDX2_SADDR {{ss}}, {{v}}, 0, {{c}}, {_EXEC}",
    f"$vgpr1 = GLOBAL_LOAD_SHORT_D16 {{vv}}, 0, {{c}}, $vgpr1, {_EXEC}",
    f"{{d}} = FLAT_LOAD_DWORD {{vv}}, 0, {{c}}, {_FLAT}",
    f"{{d}} = SCRATCH_LOAD_DWORD_ST 0, {{c}}, {_FLAT}",
    f"{{d}} = SCRATCH_LOAD_DWORD_SADDR $sgpr0, 0, {{c}}, {_FLAT}",
    f"{{d}} = BUFFER_LOAD_DWORD_OFFEN {{v}}, {{buffer}}, 0, 0, {{c}}, 0, {_EXEC}",
    f"{{d}} = TBUFFER_LOAD_FORMAT_X_OFFSET {{buffer}}, 0, 0, 1, {{c}}, 0, {_EXEC}",
    f"{{d}} = IMAGE_LOAD_V1_V1_gfx10 {{v}}, {{image}}, 1, 0, 0, {{c}}, 0, 0, 0, 0, 0, {_EXEC}",
    f"{{d}} = IMAGE_SAMPLE_V1_V2_nsa_gfx10 {_SAMPLE}",
    f"{{d}} = IMAGE_SAMPLE_V1_V2_gfx12 {_SAMPLE}",
    f"{{d}} = DS_READ_B32 {{v}}, 0, 0, {_LDS}",
    "$sgpr{small} = S_LOAD_DWORD_IMM {ss}, 0, 0",
    "$sgpr8 = S_BUFFER_LOAD_DWORD_IMM {buffer}, 0, 0",
]  # fmt: skip
_STORES = [
    f"GLOBAL_STORE_DWORD {{vv}}, {{v}}, 0, {{c}}, {_EXEC}",
    f"FLAT_STORE_DWORD {{vv}}, {{v}}, 0, {{c}}, {_FLAT}",
    f"BUFFER_STORE_DWORD_OFFSET {{v}}, {{buffer}}, 0, 0, {{c}}, 0, {_EXEC}",
    f"DS_WRITE_B32 {{v}}, {{v}}, 0, 0, {_LDS}",
]
_UPDATES = [
    f"GLOBAL_ATOMIC_ADD {{vv}}, {{v}}, 0, {{c}}, {_EXEC}",
    f"{{d}} = FLAT_ATOMIC_CMPSWAP_RTN {{vv}}, {{vv}}, 0, 1, {_FLAT}",
    f"BUFFER_ATOMIC_ADD_OFFSET {{v}}, {{buffer}}, 0, 0, {{c}}, {_EXEC}",
    f"{{d}} = DS_ADD_RTN_U32 {{v}}, {{v}}, 0, 0, {_LDS}",
    f"BUFFER_LOAD_DWORD_LDS_OFFSET {{buffer}}, 0, 0, {{c}}, 0, {_LDS}",
    f"BUFFER_STORE_LDS_DWORD {{buffer}}, 0, 0, {{c}}, 0, {_LDS}",
]
_OTHERS = [
    "S_NOP 0",
    "S_NOP 1",
    "{d} = IMPLICIT_DEF",
    "KILL {v}",
    "KILL {vv}",
    "SCHED_BARRIER 0",
    "WAVE_BARRIER",
    "S_DCACHE_INV",
    f"BUFFER_WBINVL1 {_EXEC}",
    f"{{d}} = V_MOV_B32_e32 {{v}}, {_EXEC}",
    "ATOMIC_FENCE {ordering}, {scope}",
    "ATOMIC_FENCE {ordering}, {scope}",
    f"BUNDLE {{{{\n{{d}} = V_MOV_B32_e32 0, {_EXEC}\nS_NOP 0\n}}}}",
    f"BUNDLE {{{{\n$vgpr0 = DS_READ_B32 {{v}}, 0, 0, {_LDS}\nKILL internal $vgpr0\n}}}}",
]

_POINTERS = """
  %a1 = getelementptr inbounds nuw i32, ptr addrspace(1) %a, i64 1
  %flat = addrspacecast ptr addrspace(1) %a1 to ptr
  %back = addrspacecast ptr %flat to ptr addrspace(1)
  %masked = tail call ptr addrspace(1) @llvm.ptrmask.p1.i64(ptr addrspace(1) align 4 %b, i64 -4)
  %kept = call ptr addrspace(1) @identity(i32 0, ptr addrspace(1) %b)
  %g1 = getelementptr i8, ptr addrspace(1) getelementptr inbounds (i8, ptr addrspace(1) @g, i64 4), i64 4
  %nowhere = getelementptr i8, ptr addrspace(1) poison, i64 4
  %either = select i1 true, ptr addrspace(1) %a, ptr addrspace(1) %b
  br label %next
next:
  %only = phi ptr addrspace(1) [ %a1, %0 ]
  ret void
"""
_GLOBALS = """
@g = addrspace(1) global [4 x i32] zeroinitializer
@same = alias [4 x i32], ptr addrspace(1) @g
@weak = weak alias [4 x i32], ptr addrspace(1) @g
declare ptr addrspace(1) @identity(i32, ptr addrspace(1) returned)
declare ptr addrspace(1) @llvm.ptrmask.p1.i64(ptr addrspace(1), i64)
"""
_PLACES = [
    f"%ir.{name}"
    for name in ["a", "b", "a1", "flat", "back", "masked", "kept", "g1", "nowhere", "either", "only"]
]
_PLACES += ["@g", "@same", "@weak", "%ir.a + 4", "%ir.a, align 8"]
_PLACES += [f"`ptr addrspace({space}) poison`" for space in (0, 1, 2, 3, 5, 7)]
_SCOPES = ["", "singlethread", "wavefront", "workgroup", "workgroup", "cluster", "agent"]
_ORDERINGS = {
    "load": ["unordered", "monotonic", "acquire", "seq_cst"],
    "store": ["unordered", "monotonic", "release", "seq_cst"],
    "load store": [
        "monotonic", "acquire", "release", "acq_rel", "seq_cst", "monotonic acquire", "release acquire",
        "monotonic seq_cst", "acquire monotonic",
    ],
}  # fmt: skip
_ATTRIBUTES = ["", "", "", "", "noinline optnone", '"amdgpu-hard-clause-length-limit"="3"']


class _Generator:
    """As a mapping, it fills in the templates' fields."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def __getitem__(self, field):
        pick = self.random.choice
        number = pick([0, 2, 4])
        one, pair = f"$vgpr{self.random.randrange(8)}", f"$vgpr{number}_vgpr{number + 1}"
        result, source = pick(["", "", "", "dead "]), pick(["", "", "", "killed ", "undef "])
        return {
            "d": result + one,
            "dd": result + pair,
            "v": source + one,
            "vv": source + pair,
            "ss": source + pick(["$sgpr0_sgpr1", "$sgpr2_sgpr3"]),
            "buffer": pick(["$sgpr0_sgpr1_sgpr2_sgpr3", "$sgpr4_sgpr5_sgpr6_sgpr7"]),
            "image": "$" + "_".join(f"sgpr{each}" for each in range(8)),
            "c": pick([0, 0, 0, 2, 8, 24]),
            "small": self.random.randrange(6),
            "ordering": pick([4, 5, 6, 7]),
            "scope": self.random.randrange(12),
        }[field]

    def access(self, operation):
        pick = self.random.choice
        flags = ["volatile ", "non-temporal ", '"amdgpu-last-use" ']
        text = "".join(flag for flag in flags if self.random.random() < 0.25) + operation
        if self.random.random() < 0.5:
            scope = pick(_SCOPES)
            scope = pick([scope, scope, f"{scope}-one-as".lstrip("-")])
            text += f' syncscope("{scope}")' * bool(scope) + " " + pick(_ORDERINGS[operation])
        preposition = {"load": "from", "store": "into", "load store": "on"}[operation]
        return f"({text} (s32) {preposition} {pick(_PLACES)})"

    def run(self):
        """Like instructions, with others among them."""
        operation, templates = self.random.choice(
            [("load", _LOADS), ("load", _LOADS), ("store", _STORES), ("load store", _UPDATES)]
        )
        templates = self.random.sample(templates, self.random.choice([1, 1, 2]))
        memory = ""
        for _ in range(self.random.choice([1, 2, 3, 5, 8])):
            if self.random.random() < 0.8:
                accesses = [self.access(operation) for _ in range(self.random.choice([0, 1, 1, 1, 1, 1, 2]))]
                memory = " :: " + ", ".join(accesses) if accesses else ""
            yield self.random.choice(templates).format_map(self) + memory
            while self.random.random() < 0.3:
                yield self.random.choice(_OTHERS).format_map(self)

    def function(self, name):
        lines = [line for _ in range(6) for text in self.run() for line in text.split("\n")]
        body = "".join(f"    {line}\n" for line in lines)
        # llc does not verify a function whose selection failed, so any opcode can meet any GPU.
        return f"---\nname: {name}\nfailedISel: true\nbody: |\n  bb.0:\n{body}    S_ENDPGM 0\n...\n"


def memory_file(seed, functions):
    generator = _Generator(seed)
    names = [f"f{number}" for number in range(functions)]
    ir = _GLOBALS
    for name in names:
        attributes = generator.random.choice(_ATTRIBUTES)
        ir += f"define void @{name}(ptr addrspace(1) %a, ptr addrspace(1) %b) {attributes} {{{_POINTERS}}}\n"
    indented = "".join(f"  {line}\n" for line in ir.strip().split("\n"))
    return f"--- |\n{indented}...\n" + "".join(generator.function(name) for name in names)
