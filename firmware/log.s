// The log functions of include/aieplug/printf.h, for kernels that are not C++, on AIE2 and AIE2P.
// They change only registers that carry arguments.
        .set MAGIC, 0xA1E10601
        .set MARK, 0x60000000
        .set HEADER, 24

        .section .bss.aieplug_log_state
        .weak aieplug_log_state
aieplug_log_state:
        .zero 8

// void aieplug_log_start(void *buffer, unsigned bytes)
        .section .text.aieplug_log_start
        .weak aieplug_log_start
aieplug_log_start:
        movxm p1, #aieplug_log_state
        mova r1, #HEADER
        ltu r1, r0, r1
        jnz r1, #aieplug_log_stop
        lda r2, [p1, #4]
        add r0, r0, #-HEADER
        mova r1, #-2
        lshl r0, r0, r1
        movxm r3, #MAGIC
        mov r4, CORE_ID
        movx r5, #0
        st r3, [p0, #0]
        st r4, [p0, #4]
        st r2, [p0, #8]
        st r0, [p0, #12]
        ret lr
        st r5, [p0, #16]; add r2, r2, #1
        st r5, [p0, #20]
        st r2, [p1, #4]
        st p0, [p1, #0]
        nop

// void aieplug_log_stop(void)
        .section .text.aieplug_log_stop
        .weak aieplug_log_stop
aieplug_log_stop:
        ret lr
        movxm p1, #aieplug_log_state
        mova r0, #0
        st r0, [p1, #0]
        nop
        nop

// void aieplug_log_append(const unsigned *record, unsigned argument_words)
        .section .text.aieplug_log_append
        .weak aieplug_log_append
aieplug_log_append:
        movxm p1, #aieplug_log_state
        lda r1, [p1, #0]
        lda r7, [p0], #4
        mova r2, #24
        lshl r2, r0, r2
        movxm r3, #MARK
        or r2, r2, r3
        movx r3, #2
        nop
        jz r1, #.Lreturn
        mov p1, r1
        or r7, r7, r2           // the record's head
        nop
        nop
        nop
        lda r4, [p1, #16]       // used
        lda r5, [p1, #12]       // capacity
        lda r6, [p1, #20]       // dropped
        .rept 4
        nop
        .endr
        add r2, r4, r0
        add r2, r2, #1
        ltu r5, r5, r2
        or r5, r5, r6           // none after the first drop, so that a log has no holes
        jnz r5, #.Ldrop
        lshl r4, r4, r3
        add r4, r4, r1
        add r4, r4, #HEADER
        mov p2, r4
        add r6, r6, #1
        .p2align 4
.Lcopy:
        st r7, [p2], #4
        jz r0, #.Lcopied
        add r0, r0, #-1
        .rept 4
        nop
        .endr
        lda r7, [p0], #4
        j #.Lcopy
        .rept 5
        nop
        .endr
        .p2align 4
.Lcopied:
        st r2, [p1, #16]
        .p2align 4
.Lreturn:
        ret lr
        .rept 5
        nop
        .endr
        .p2align 4
.Ldrop:
        ret lr
        st r6, [p1, #20]
        .rept 4
        nop
        .endr
