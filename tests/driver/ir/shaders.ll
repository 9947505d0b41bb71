define amdgpu_cs void @main() "amdgpu-dynamic-vgpr-block-size"="16" {
  call amdgpu_gfx void @aligned()
  ret void
}

define amdgpu_gfx void @aligned() {
  %slot = alloca i32, align 64, addrspace(5)
  store volatile i32 0, ptr addrspace(5) %slot, align 64
  ret void
}

define amdgpu_ps half @rounds(float %x) {
  %y = call half @llvm.fptrunc.round.f16.f32(float %x, metadata !"round.upward")
  ret half %y
}
