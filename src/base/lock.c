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

void lock_acquire(struct lock *lock) {
    if (lock_try_briefly(lock)) return;
    /* Pairs with lock_release(), which then knows to wake somebody. */
    while (__atomic_exchange_n(&lock->word, LOCK_CONTENDED, __ATOMIC_ACQUIRE) != LOCK_FREE)
        os_wait(&lock->word, LOCK_CONTENDED, NEVER);
}

void lock_wake_one(struct lock *lock) {
    os_wake(&lock->word, 1);
}
