// unsigned long long aieplug_cycles(), for Peano, whose get_cycles() has no definition.
        .text
        .globl aieplug_cycles
        .type aieplug_cycles,@function
        .p2align 4
aieplug_cycles:
        mov r25:r24, cntr
        ret lr
        nop
        nop
        nop
        mov r0, r24
        mov r1, r25
