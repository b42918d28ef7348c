/* What the kernel and the C library leave on a stack: signal frames and the bases of coroutines. */
#pragma once

#include "os/stack.h"

/* A place where a stack begins inside the memory that was searched. */
struct stack_base {
    char *at;          /* NULL if there is none */
    char *interrupted; /* for a signal stack, the lowest address in use on the stack before it */
};

/* Prepares the functions below. It is not for a stop or a signal handler. */
void os_learn_frames(void);

/* The first base in `range` of any makecontext() coroutine, or of a signal stack that holds
 * `in_use` and starts no lower than `floor`. It may be left over from one that has ended. */
struct stack_base os_find_stack_base(struct extent range, const char *floor, const char *in_use);

/* Given a signal handler's third argument: the lowest address that the interrupted code may be
 * using, or NULL unless its registers and its stack are known to be all that it needs. */
char *os_interrupted_stack(const void *context);

/* Reports the registers in such a context. The gaps between them hold whatever was there before. */
void os_each_register_range(const void *context, range_fn *report, void *arg);
