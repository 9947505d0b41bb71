; The scheduler may reorder these accesses only if it has the alias analyses.
define void @reorder(ptr addrspace(1) %a, ptr addrspace(1) %b, ptr addrspace(1) %c, float %x) {
  %y = fdiv float 1.0, %x
  store float %y, ptr addrspace(1) %a, !alias.scope !3, !noalias !4
  %v = load i32, ptr addrspace(1) %b, !alias.scope !4, !noalias !3
  store i32 %v, ptr addrspace(1) %c, !alias.scope !4, !noalias !3
  ret void
}

!0 = distinct !{!0}
!1 = distinct !{!1, !0}
!2 = distinct !{!2, !0}
!3 = !{!1}
!4 = !{!2}
