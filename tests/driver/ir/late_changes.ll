; Only some of these are changed by llc's branch lowering or its last peepholes.
define amdgpu_kernel void @plain(ptr addrspace(1) %out) {
  %x = load float, ptr addrspace(1) %out, !tbaa !0
  %y = fadd float %x, 1.0
  store float %y, ptr addrspace(1) %out, !tbaa !0
  ret void
}

define amdgpu_ps float @"short branch"(float %x) {
entry:
  %positive = fcmp ogt float %x, 0.0
  br i1 %positive, label %then, label %end, !prof !3
then:
  %y = call float asm sideeffect "", "=v"()
  br label %end
end:
  %z = phi float [ %x, %entry ], [ %y, %then ]
  ret float %z
}

define amdgpu_kernel void @"also plain"(ptr addrspace(1) %out) {
  store i32 1, ptr addrspace(1) %out
  ret void
}

define amdgpu_ps void @discards(float %x) {
  %keep = fcmp ogt float %x, 0.0
  call void @llvm.amdgcn.kill(i1 %keep)
  ret void
}

!0 = !{!1, !1, i64 0}
!1 = !{!"float", !2}
!2 = !{!"types"}
!3 = !{!"branch_weights", i32 1000, i32 1}
