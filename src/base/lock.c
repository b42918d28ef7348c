#include "base/lock.h"

#include "os/os.h"

/* About as long as a system call that sleeps would take to begin. */
enum { LOCK_SPINS = 200 };

bool lock_try_briefly(struct lock *lock) {
    for (int spins = 0; spins < LOCK_SPINS; spins++) {
        if (PEEK(lock->word) == LOCK_FREE && lock_try(lock)) return true;
        os_spin();
    }
    return false;
}

/* Pairs with lock_release(), which then knows to wake somebody. So a waiter that gives up after
 * this takes no wake-up away with it. */
static bool contend(struct lock *lock) {
    return __atomic_exchange_n(&lock->word, LOCK_CONTENDED, __ATOMIC_ACQUIRE) == LOCK_FREE;
}

void lock_acquire(struct lock *lock) {
    lock_acquire_unless(lock, NULL, NEVER);
}

bool lock_acquire_unless(struct lock *lock, bool (*gives_up)(void), uint64_t period) {
    if (lock_try_briefly(lock) || contend(lock)) return true;
    do {
        os_wait(&lock->word, LOCK_CONTENDED, period);
        if (contend(lock)) return true;
    } while (!gives_up || !gives_up());
    return false;
}

void lock_wake_one(struct lock *lock) {
    os_wake(&lock->word, 1);
}
