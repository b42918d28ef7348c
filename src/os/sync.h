/* The clock, futexes, a lock and Loam's own threads. All but os_start_thread() are signal-safe. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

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

uint64_t os_now(void);

/* The processor time that the calling thread has had. It costs a system call. */
uint64_t os_thread_time(void);

/* Sleeps while *word is `expected`, for at most `timeout` nanoseconds or NEVER. May return early.
 */
void os_wait(uint32_t *word, uint32_t expected, uint64_t timeout);
void os_wake(uint32_t *word, int threads);

static inline void os_spin(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Zeroed means free. Unlike a pthread mutex, it may be released in a forked child. */
struct lock {
    uint32_t word;
};

enum { LOCK_FREE, LOCK_HELD, LOCK_CONTENDED };

/* Acquiring pairs with the exchange in lock_release(). */
static inline bool lock_try(struct lock *lock) {
    uint32_t expected = LOCK_FREE;
    return __atomic_compare_exchange_n(&lock->word, &expected, LOCK_HELD, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

/* Tries for a few microseconds, which is less than sleeping would cost. */
bool lock_try_briefly(struct lock *lock);
void lock_acquire(struct lock *lock);

static inline void lock_release(struct lock *lock) {
    if (__atomic_exchange_n(&lock->word, LOCK_FREE, __ATOMIC_RELEASE) == LOCK_CONTENDED)
        os_wake(&lock->word, 1);
}

/* Set by the threads that mark, where a program's callbacks may run with no heap lock held. */
extern __thread
    __attribute__((tls_model("initial-exec"), visibility("hidden"))) bool on_marking_thread;

struct os_thread {
    pthread_t handle;
    int id;
    void (*fn)(void *);
    void *arg;
};

/* Starts a thread that receives no signals. `thread` must last until it is joined. Uses malloc. */
bool os_start_thread(struct os_thread *thread, const char *name, void (*fn)(void *), void *arg);

/* Returns once the system no longer counts the thread as part of the process. */
void os_join_thread(struct os_thread *thread);

/* In a forked child, where none of those threads exists. */
void os_threads_after_fork(void);

/* Whether every thread has ended but those that os_start_thread() made. False if it cannot tell. */
bool os_program_has_ended(void);

/* For such a thread that needs no files. While a process's descriptor table is shared, each of its
 * system calls on a file takes extra locks. */
void os_drop_descriptors(void);
