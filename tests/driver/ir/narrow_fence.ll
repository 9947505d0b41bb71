; llc cannot read the mmra note that narrows this fence to LDS.
define amdgpu_kernel void @narrow(ptr addrspace(1) %out) {
  store i32 1, ptr addrspace(1) %out
  fence syncscope("agent") acq_rel, !mmra !0
  ret void
}

!0 = !{!"amdgpu-synchronize-as", !"local"}
