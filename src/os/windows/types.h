/* The types and constants that os/os.h leaves to a port. This leaves out <windows.h>, whose macros
 * would take many everyday names. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef unsigned long os_thread_ref; /* a thread's id */
typedef unsigned os_key;
typedef uint32_t os_once_flag;

#define OS_KEY_ROUNDS 4
#define OS_SIGNAL_LIMIT 23
#define OS_RESTART_SIGNAL (-1)

/* The thread's environment block. */
static inline void *os_thread_pointer(void) {
    void *block;
    __asm__("movq %%gs:0x30, %0" : "=r"(block));
    return block;
}

/* GCC reaches such a variable through a function, and libgcc's calls malloc() at a thread's first
 * use. So Loam has its own, in locals.c. */
#define OS_THREAD_LOCAL __thread
#ifndef __clang__
void *__emutls_get_address(void *variable) __asm__("os_thread_local");
#endif

#define OS_SUSPENDS 1

struct os_suspension {
    uintptr_t integers[16];
    uintptr_t vectors[32 * 8]; /* a copy may be passing through any of them */
    void *handle;
};

struct write_record {
    char *start;
    void *pages[512]; /* too large for the caller's stack */
};

/* No code owns what lies below the stack pointer, so it is cleared in place. A frame here has ten
 * vector registers and four words more than elsewhere. */
#define OS_WIPE_AND_CALL(bytes, fn, ...)                                                           \
    ((uintptr_t(*)(uintptr_t, ...))os_after_wiping(bytes, (void (*)(void))(fn)))(                  \
        (uintptr_t)__VA_ARGS__)
#define CALL_WIPED(fn, ...) OS_WIPE_AND_CALL(2560, fn, __VA_ARGS__)
#define CALL_LIGHTLY_WIPED(fn, ...) OS_WIPE_AND_CALL(512, fn, __VA_ARGS__)

static inline
    __attribute__((always_inline)) void (*os_after_wiping(intptr_t bytes, void (*fn)(void)))(void) {
    intptr_t offset = -bytes;
    __asm__ volatile("xorps %%xmm5, %%xmm5\n"
                     "1: movups %%xmm5, (%%rsp, %0)\n"
                     "movups %%xmm5, 16(%%rsp, %0)\n"
                     "movups %%xmm5, 32(%%rsp, %0)\n"
                     "movups %%xmm5, 48(%%rsp, %0)\n"
                     "add $64, %0\n"
                     "jnz 1b"
                     : "+r"(offset), "+r"(fn)
                     :
                     : "xmm5", "cc", "memory");
    return fn;
}
