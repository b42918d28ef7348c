/* Macros and arithmetic that are the same on every platform. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

/* To GCC, plain `printf` is the dialect of the system's own library, which may be older than C99.
 */
#ifdef __clang__
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#else
#define PRINTF_LIKE(text, first) __attribute__((format(gnu_printf, text, first)))
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define LOAM_SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define LOAM_SANITIZED 1
#endif
#endif
#ifndef LOAM_SANITIZED
#define LOAM_SANITIZED 0
#endif

/* For values that race harmlessly: these order nothing. */
#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define POKE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define NEVER UINT64_MAX

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* `unit` is a power of two. */
static inline size_t round_up(size_t value, size_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}

static inline size_t round_down(size_t value, size_t unit) {
    return value & ~(unit - 1);
}

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

struct extent {
    char *low, *high;
};

static inline bool extent_holds(struct extent extent, const void *address) {
    return (const char *)address >= extent.low && (const char *)address < extent.high;
}

typedef void range_fn(void *arg, char *start, char *end);

/* One turn of a loop that waits for another processor. */
static inline void os_spin(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
