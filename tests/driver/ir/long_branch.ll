; No SGPR is free at the branch, so making it long spills to the emergency slot. Spills to lanes
; before that leave dead objects in the frame, which shift the slot's number.
define void @far(i32 inreg %n) "amdgpu-num-sgpr"="40" {
  %slot = alloca i32, addrspace(5)
  store volatile i32 0, ptr addrspace(5) %slot
  %low = call <16 x i32> asm sideeffect "; $0", "={s[4:19]}"()
  %middle = call <8 x i32> asm sideeffect "; $0", "={s[20:27]}"()
  %high = call <4 x i32> asm sideeffect "; $0", "={s[28:31]}"()
  %top = call i64 asm sideeffect "; $0", "={s[34:35]}"()
  %last = call i64 asm sideeffect "; $0", "={s[36:37]}"()
  %vcc = call i64 asm sideeffect "; $0", "={vcc}"()
  %zero = icmp eq i32 %n, 0
  br i1 %zero, label %end, label %long

long:
  call void asm sideeffect ".space 256", ""()
  br label %end

end:
  call void asm sideeffect "; use", "{s[4:19]},{s[20:27]},{s[28:31]},{s[34:35]},{s[36:37]},{vcc}"(
    <16 x i32> %low, <8 x i32> %middle, <4 x i32> %high, i64 %top, i64 %last, i64 %vcc)
  ret void
}
