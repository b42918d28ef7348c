/* A lock of one word. Its functions are signal-safe. */
#pragma once

#include "base/common.h"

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

/* Asks `gives_up` after each wait, which is for at most `period` nanoseconds. Returns whether it
 * has the lock. */
bool lock_acquire_unless(struct lock *lock, bool (*gives_up)(void), uint64_t period);

void lock_wake_one(struct lock *lock);

static inline void lock_release(struct lock *lock) {
    if (__atomic_exchange_n(&lock->word, LOCK_FREE, __ATOMIC_RELEASE) == LOCK_CONTENDED)
        lock_wake_one(lock);
}
