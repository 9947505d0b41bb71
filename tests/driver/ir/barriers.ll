%pair = type { [2 x target("amdgcn.named.barrier", 0)] }
@own = internal addrspace(3) global target("amdgcn.named.barrier", 0) poison
@shared = internal addrspace(3) global [3 x %pair] poison

define void @callee() {
  call void @llvm.amdgcn.s.barrier.join(ptr addrspace(3) @shared)
  ret void
}

define amdgpu_kernel void @kernel() {
  call void @llvm.amdgcn.s.barrier.join(ptr addrspace(3) @own)
  call void @callee()
  ret void
}
