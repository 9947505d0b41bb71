; Callers before callees, functions without names, an odd name, an unused one and a realigned stack.
@0 = addrspace(1) global i32 0

define amdgpu_kernel void @1(ptr addrspace(1) %out) {
  call void @2()
  call void @"it's \22odd\22"()
  store i32 1, ptr addrspace(1) %out
  ret void
}

define internal void @unused() {
  ret void
}

define void @2() {
  store volatile i32 1, ptr addrspace(1) @0
  ret void
}

define void @"it's \22odd\22"() {
  %slot = alloca i32, align 256, addrspace(5)
  store volatile i32 0, ptr addrspace(5) %slot, align 256
  ret void
}
