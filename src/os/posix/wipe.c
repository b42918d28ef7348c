/* This is assembly because a function in C would have a frame, with a gap of its own. The stack
 * pointer moves first, so that no tool sees a write below it, and a register tells unwinders where
 * it was. Scratch registers are cleared too, since compilers push them to align a frame. */
#include "os/os.h"

#define DEEP "1536"
#define LIGHT "256"

#define BEGIN(name) ".globl " name "\n.hidden " name "\n.type " name ", %function\n" name ":\n"
#define END(name) ".size " name ", . - " name "\n"

/* clang-format off */
#ifdef __x86_64__
__asm__(".pushsection .text\n"
        ".p2align 4\n"
        ".cfi_startproc\n"
        BEGIN("os_call_lightly_wiped")
        "    lea -" LIGHT "(%rsp), %rax\n"
        "    jmp 1f\n"
        END("os_call_lightly_wiped")
        BEGIN("os_call_wiped")
        "    lea -" DEEP "(%rsp), %rax\n"
        "1:  mov %rsp, %r10\n"
        ".cfi_def_cfa_register %r10\n"
        "    mov %rax, %rsp\n"
        "    xorps %xmm0, %xmm0\n"
        "    movq $0, (%rax)\n" /* a call leaves the stack pointer one word off alignment */
        "    add $8, %rax\n"
        "    lea -56(%r10), %r11\n"
        "2:  movaps %xmm0, (%rax)\n"
        "    movaps %xmm0, 16(%rax)\n"
        "    movaps %xmm0, 32(%rax)\n"
        "    movaps %xmm0, 48(%rax)\n"
        "    add $64, %rax\n"
        "    cmp %r11, %rax\n"
        "    jb 2b\n"
        "    movaps %xmm0, (%rax)\n"
        "    movaps %xmm0, 16(%rax)\n"
        "    movaps %xmm0, 32(%rax)\n"
        "    movq $0, 48(%rax)\n"
        "    mov %r10, %rsp\n"
        ".cfi_def_cfa_register %rsp\n"
        "    mov %rdi, %r11\n"
        "    mov %rsi, %rdi\n"
        "    mov %rdx, %rsi\n"
        "    mov %rcx, %rdx\n"
        "    mov %r8, %rcx\n"
        "    mov %r9, %r8\n"
        "    xor %eax, %eax\n"
        "    xor %r9d, %r9d\n"
        "    xor %r10d, %r10d\n"
        "    jmp *%r11\n"
        END("os_call_wiped")
        ".cfi_endproc\n"
        ".popsection");
#else
__asm__(".pushsection .text\n"
        ".p2align 4\n"
        ".cfi_startproc\n"
        BEGIN("os_call_lightly_wiped")
        "    sub x9, sp, #" LIGHT "\n"
        "    b 1f\n"
        END("os_call_lightly_wiped")
        BEGIN("os_call_wiped")
        "    sub x9, sp, #" DEEP "\n"
        "1:  mov x10, sp\n"
        ".cfi_def_cfa_register x10\n"
        "    mov sp, x9\n"
        "2:  stp xzr, xzr, [x9, #16]\n"
        "    stp xzr, xzr, [x9], #32\n"
        "    cmp x9, x10\n"
        "    b.lo 2b\n"
        "    mov sp, x10\n"
        ".cfi_def_cfa_register sp\n"
        "    mov x16, x0\n"
        "    mov x0, x1\n"
        "    mov x1, x2\n"
        "    mov x2, x3\n"
        "    mov x3, x4\n"
        "    mov x4, x5\n"
        "    br x16\n"
        END("os_call_wiped")
        ".cfi_endproc\n"
        ".popsection");
#endif
/* clang-format on */

static void do_nothing(void) {}

void os_wipe_stack(void) {
    CALL_WIPED(do_nothing, 0);
}
