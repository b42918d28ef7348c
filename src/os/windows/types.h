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

/* A fifth argument would go on the stack, and keep the caller's frame there. So the function is
 * passed as a static chain. */
#define OS_CALL_THROUGH(wiper, fn, ...)                                                            \
    __builtin_call_with_static_chain(os_unknown_wiper(wiper)((uintptr_t)__VA_ARGS__),              \
                                     (void *)(uintptr_t)(fn))
#define CALL_WIPED(fn, ...) OS_CALL_THROUGH(os_call_wiped, fn, __VA_ARGS__)
#define CALL_LIGHTLY_WIPED(fn, ...) OS_CALL_THROUGH(os_call_lightly_wiped, fn, __VA_ARGS__)

typedef uintptr_t os_wiper(uintptr_t first, ...);
os_wiper os_call_wiped, os_call_lightly_wiped;

/* GCC passes no chain to a function that it knows is not nested. */
static inline __attribute__((always_inline)) os_wiper *os_unknown_wiper(os_wiper *wiper) {
    __asm__("" : "+r"(wiper));
    return wiper;
}
