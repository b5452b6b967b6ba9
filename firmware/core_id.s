// unsigned aieplug_core_id(), for compilers that have no intrinsic for it.
        .text
        .globl aieplug_core_id
aieplug_core_id:
        ret lr
        mov r0, CORE_ID
        .rept 4
        nop
        .endr
