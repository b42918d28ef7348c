/* Coroutines on stacks that the program chooses, of which the system knows nothing. */
#pragma once

#include <stdint.h>

typedef struct ucontext {
    uintptr_t
        registers[10 + 2 * 10]; /* what a callee keeps, with the stack pointer and the place */
    stack_t uc_stack;
    struct ucontext *uc_link;
} ucontext_t;

int getcontext(ucontext_t *context); /* only to prepare for the next */
void makecontext(ucontext_t *context, void (*fn)(void), int count, ...);
int swapcontext(ucontext_t *from, const ucontext_t *to);
