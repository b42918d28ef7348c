#include "small_stack.h"

#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { SIZE = 256 * 1024, PAINT = 0xa5 };

size_t stack_taken_by(void (*fn)(void)) {
    static ucontext_t outside, inside;
    static unsigned char *stack;
    if (!stack) stack = malloc(SIZE);
    if (!stack) abort();
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = memset(stack, PAINT, SIZE), .ss_size = SIZE};
    inside.uc_link = &outside;
    makecontext(&inside, fn, 0);
    swapcontext(&outside, &inside);
    size_t untouched = 0;
    while (stack[untouched] == PAINT) untouched++;
    return SIZE - untouched;
}
