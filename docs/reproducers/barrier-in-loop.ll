; Two waves swap values through LDS. llc leaves out the wait for the store before the first barrier.
; llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx942
@lds = addrspace(3) global [128 x i32] poison

define amdgpu_kernel void @f() "amdgpu-flat-work-group-size"="128,128" {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %other = xor i32 %id, 64
  %mine = getelementptr i32, ptr addrspace(3) @lds, i32 %id
  %theirs = getelementptr i32, ptr addrspace(3) @lds, i32 %other
  br label %loop
loop:
  %trip = phi i32 [0, %entry], [%next, %loop]
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %value = load i32, ptr addrspace(3) %theirs
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %sum = add i32 %value, %id
  store i32 %sum, ptr addrspace(3) %mine
  %next = add i32 %trip, 1
  %again = icmp ult i32 %next, 100
  br i1 %again, label %loop, label %end
end:
  ret void
}
