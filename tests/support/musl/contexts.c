/* The coroutines of <ucontext.h>, which musl declares and does not define, for x86-64. They pass at
 * most two arguments, and leave the signal mask alone. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

_Static_assert(offsetof(ucontext_t, uc_mcontext.gregs[REG_R12]) == 72, "as in EACH_REGISTER");

/* Those that a callee preserves, and where a context has them. */
#define EACH_REGISTER(move)                                                                        \
    move("r12", "72") move("r13", "80") move("r14", "88") move("r15", "96") move("rbp", "120")     \
        move("rbx", "128")
#define SAVE(name, offset) "mov %" name ", " offset "(%rdi)\n"
#define LOAD(name, offset) "mov " offset "(%rdi), %" name "\n"
#define FUNCTION(name) ".globl " name "\n.type " name ", @function\n" name ":\n"

/* clang-format off */
#define SAVE_CALLER \
    EACH_REGISTER(SAVE) \
    "lea 8(%rsp), %rax\n" SAVE("rax", "160") \
    "mov (%rsp), %rax\n" SAVE("rax", "168")

__asm__(".pushsection .text\n"
        FUNCTION("getcontext")
        SAVE_CALLER
        "xor %eax, %eax\n"
        "ret\n"
        FUNCTION("swapcontext")
        SAVE_CALLER
        "mov %rsi, %rdi\n"
        FUNCTION("setcontext")
        "1:\n"
        EACH_REGISTER(LOAD)
        LOAD("rsp", "160")
        "xor %eax, %eax\n"
        LOAD("r11", "168")
        LOAD("rsi", "112")
        LOAD("rdi", "104")
        "jmp *%r11\n"
        "end_of_coroutine:\n"
        "mov %rbx, %rdi\n"
        "test %rdi, %rdi\n"
        "jnz 1b\n"
        "call exit@PLT\n"
        ".popsection");
/* clang-format on */

extern __attribute__((visibility("hidden"))) char end_of_coroutine[];

void makecontext(ucontext_t *context, void (*fn)(void), int count, ...) {
    if (count > 2) abort();
    va_list arguments;
    va_start(arguments, count);
    for (int i = 0; i < count; i++)
        context->uc_mcontext.gregs[i ? REG_RSI : REG_RDI] = va_arg(arguments, int);
    va_end(arguments);
    uintptr_t top = (uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size;
    char **return_address = (char **)(top & ~(uintptr_t)15) - 1;
    *return_address = end_of_coroutine;
    context->uc_mcontext.gregs[REG_RSP] = (greg_t)return_address;
    context->uc_mcontext.gregs[REG_RIP] = (greg_t)fn;
    context->uc_mcontext.gregs[REG_RBX] = (greg_t)context->uc_link;
}
