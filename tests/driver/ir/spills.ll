define amdgpu_kernel void @pressure() "amdgpu-num-vgpr"="12" "amdgpu-num-sgpr"="32" {
  %v1 = call <8 x i32> asm sideeffect "; $0", "=v"()
  %s1 = call <16 x i32> asm sideeffect "; $0", "=s"()
  %v2 = call <8 x i32> asm sideeffect "; $0", "=v"()
  %s2 = call <16 x i32> asm sideeffect "; $0", "=s"()
  call void asm sideeffect "; $0 $1", "v,s"(<8 x i32> %v1, <16 x i32> %s1)
  call void asm sideeffect "; $0 $1", "v,s"(<8 x i32> %v2, <16 x i32> %s2)
  ret void
}

define void @saves_for_its_caller() {
  call void asm sideeffect "", "~{v40},~{v41},~{s34}"()
  ret void
}
