// What a core runs first, on AIE2 and AIE2P. Zero-initialised data needs no loop here: the linker
// puts its zeros in the image.
        .text
        .globl __start
__start:
        movxm sp, #__stack_start
        mova r0, #0
        movx crRnd, r0          // round down
        movx crSat, r0          // wrap round
        // {calls}
        .rept 8                 // let the last stores land
        nop
        .endr
        done
        .rept 6
        nop
        .endr
        .p2align 4
.Lstopped:
        j #.Lstopped
        .rept 5
        nop
        .endr
