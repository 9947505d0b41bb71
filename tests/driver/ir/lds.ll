; A kernel with preloaded arguments, and with its own use of an unsized LDS array.
@unsized = external addrspace(3) global [0 x i32]

define amdgpu_kernel void @fill(i32 inreg %i, i32 inreg %value) {
  %slot = getelementptr i32, ptr addrspace(3) @unsized, i32 %i
  store i32 %value, ptr addrspace(3) %slot
  ret void
}
