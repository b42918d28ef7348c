#include "ucontext.h"

#include <stdarg.h>

enum { RBX, RBP, RSI, RDI, RSP = 8, RIP };

void begin_context(void);

/* clang-format off */
__asm__(".macro each_register general, vector, base\n"
        ".set at, 0\n"
        ".irp name, rbx, rbp, rsi, rdi, r12, r13, r14, r15\n"
        "    \\general \\name, \\base\n"
        ".set at, at + 8\n"
        ".endr\n"
        ".set at, 80\n"
        ".irp name, xmm6, xmm7, xmm8, xmm9, xmm10, xmm11, xmm12, xmm13, xmm14, xmm15\n"
        "    \\vector \\name, \\base\n"
        ".set at, at + 16\n"
        ".endr\n"
        ".endm\n"
        ".macro save name, base\n mov %\\name, at(%\\base)\n.endm\n"
        ".macro load name, base\n mov at(%\\base), %\\name\n.endm\n"
        ".macro save_vector name, base\n movups %\\name, at(%\\base)\n.endm\n"
        ".macro load_vector name, base\n movups at(%\\base), %\\name\n.endm\n"
        ".text\n"
        ".globl swapcontext, begin_context\n"
        "swapcontext:\n"
        "    each_register save, save_vector, rcx\n"
        "    mov (%rsp), %rax\n"
        "    mov %rax, 72(%rcx)\n"
        "    lea 8(%rsp), %rax\n"
        "    mov %rax, 64(%rcx)\n"
        "1:  each_register load, load_vector, rdx\n"
        "    mov 64(%rdx), %rsp\n"
        "    xor %eax, %eax\n"
        "    jmp *72(%rdx)\n"
        "begin_context:\n"
        "    mov %rsi, %rcx\n"
        "    mov %rdi, %rdx\n"
        "    call *%rbx\n"
        "    mov %rbp, %rdx\n"
        "    jmp 1b\n");
/* clang-format on */

int getcontext(ucontext_t *context) {
    *context = (ucontext_t){0};
    return 0;
}

/* A callee owns the four words above its return address. */
void makecontext(ucontext_t *context, void (*fn)(void), int count, ...) {
    uintptr_t top = (uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size;
    va_list arguments;
    if (count > 2) abort();
    va_start(arguments, count);
    for (int i = 0; i < count; i++) context->registers[RSI + i] = va_arg(arguments, unsigned);
    va_end(arguments);
    context->registers[RBX] = (uintptr_t)fn;
    context->registers[RBP] = (uintptr_t)context->uc_link;
    context->registers[RSP] = top / 16 * 16 - 4 * sizeof top;
    context->registers[RIP] = (uintptr_t)begin_context;
}
