; The dead block names a scope first, and is gone when the MIR is printed. The fence keeps the
; number that "agent" had, and llc reads that back as "workgroup".
; llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 -stop-before=si-memory-legalizer -o before.mir
; llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 -run-pass=si-memory-legalizer before.mir
define amdgpu_kernel void @f() {
entry:
  br label %live
dead:
  fence syncscope("wavefront") acquire
  ret void
live:
  fence syncscope("agent") acquire
  ret void
}
