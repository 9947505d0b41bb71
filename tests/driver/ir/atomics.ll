; Gives every pass of ours something to do.
define amdgpu_kernel void @atomics(ptr addrspace(1) %in, ptr addrspace(1) %out, ptr addrspace(1) %flag) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %first = getelementptr i64, ptr addrspace(1) %in, i32 %id
  %second = getelementptr i64, ptr addrspace(1) %first, i32 8
  %ready = load atomic i32, ptr addrspace(1) %flag syncscope("agent") acquire, align 4
  %a = load i64, ptr addrspace(1) %first
  %b = load i64, ptr addrspace(1) %second
  %sum = add i64 %a, %b
  %less = icmp ult i64 %sum, %a
  %pick = select i1 %less, i32 %ready, i32 %id
  %lane = call i32 @llvm.amdgcn.readfirstlane(i32 %pick)
  store i32 %lane, ptr addrspace(1) %out
  fence syncscope("agent") release
  store atomic i32 1, ptr addrspace(1) %flag syncscope("agent") monotonic, align 4
  ret void
}
