; C = A * B^T for one 16 x 16 tile, on one wave of an MI300 (gfx942). A and B are 16 x K halves, C is
; floats, and K is a multiple of 64. While the matrix unit works on one buffer, the other is loading.
;
; One wait in the loop is too loose. Try `wavefence check examples/gemm.s`.

        .amdgcn_target "amdgcn-amd-amdhsa--gfx942"

        .set A0, 8                              ; two buffers for each matrix, of 4 VGPRs each
        .set B0, 12
        .set A1, 16
        .set B1, 20

        .text
        .globl gemm
        .p2align 8
        .type gemm,@function
gemm:
        s_load_dwordx4 s[4:7], s[0:1], 0x0      ; A, B
        s_load_dwordx2 s[8:9], s[0:1], 0x10     ; C
        s_load_dword s10, s[0:1], 0x18          ; K
        v_and_b32 v1, 15, v0                    ; this lane's row
        v_lshrrev_b32 v2, 4, v0                 ; and its 8 of every 32 columns
        v_accvgpr_write_b32 a0, 0
        v_accvgpr_write_b32 a1, 0
        v_accvgpr_write_b32 a2, 0
        v_accvgpr_write_b32 a3, 0
        s_waitcnt lgkmcnt(0)
        v_mul_lo_u32 v3, v1, s10
        v_lshl_add_u32 v3, v2, 3, v3
        v_lshlrev_b32 v3, 1, v3
        global_load_dwordx4 v[A0:A0+3], v3, s[4:5]
        global_load_dwordx4 v[B0:B0+3], v3, s[6:7]

.Lloop:
        global_load_dwordx4 v[A1:A1+3], v3, s[4:5] offset:64
        global_load_dwordx4 v[B1:B1+3], v3, s[6:7] offset:64
        s_sub_u32 s10, s10, 64
        s_cmp_lg_u32 s10, 0
        s_cselect_b32 s11, 128, 0               ; the last prefetch stays in bounds
        v_add_u32 v3, s11, v3
        s_waitcnt vmcnt(2)                      ; buffer 0 is here
        v_mfma_f32_16x16x16_f16 a[0:3], v[A0:A0+1], v[B0:B0+1], a[0:3]
        v_mfma_f32_16x16x16_f16 a[0:3], v[A0+2:A0+3], v[B0+2:B0+3], a[0:3]
        global_load_dwordx4 v[A0:A0+3], v3, s[4:5]
        global_load_dwordx4 v[B0:B0+3], v3, s[6:7]
        s_waitcnt vmcnt(3)                      ; buffer 1 is here
        v_mfma_f32_16x16x16_f16 a[0:3], v[A1:A1+1], v[B1:B1+1], a[0:3]
        v_mfma_f32_16x16x16_f16 a[0:3], v[A1+2:A1+3], v[B1+2:B1+3], a[0:3]
        s_cbranch_scc1 .Lloop

        v_lshlrev_b32 v4, 8, v2                 ; rows 4 * (lane / 16) to that + 3
        v_lshl_add_u32 v4, v1, 2, v4
        s_nop 3                                 ; the last MFMA has to finish
        global_store_dword v4, a0, s[8:9]
        global_store_dword v4, a1, s[8:9] offset:64
        global_store_dword v4, a2, s[8:9] offset:128
        global_store_dword v4, a3, s[8:9] offset:192
        s_endpgm
.Lend:
        .size gemm, .Lend - gemm

        .rodata
        .p2align 6
        .amdhsa_kernel gemm
          .amdhsa_user_sgpr_kernarg_segment_ptr 1
          .amdhsa_kernarg_size 28
          .amdhsa_next_free_sgpr 12
          .amdhsa_next_free_vgpr 28
          .amdhsa_accum_offset 24
        .end_amdhsa_kernel
