#include "os/sync.h"

#include "os/checker.h"
#include "os/tls.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SECOND = 1000000000, LOCK_SPINS = 200 };

__thread bool on_marking_thread;

uint64_t os_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static void futex(uint32_t *word, int operation, uint32_t value, const struct timespec *timeout) {
    int saved = errno;
    syscall(SYS_futex, word, operation, value, timeout, NULL, 0);
    errno = saved;
}

void os_wait(uint32_t *word, uint32_t expected, uint64_t timeout) {
    struct timespec span = {(time_t)(timeout / SECOND), (long)(timeout % SECOND)};
    futex(word, FUTEX_WAIT_PRIVATE, expected, timeout == NEVER ? NULL : &span);
}

void os_wake(uint32_t *word, int threads) {
    futex(word, FUTEX_WAKE_PRIVATE, (uint32_t)threads, NULL);
}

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

bool os_start_thread(pthread_t *thread, const char *name, void *(*fn)(void *), void *arg) {
    sigset_t all;
    pthread_attr_t attributes;
    sigfillset(&all);
    /* A fault in a program's trace callback should still reach the program's handler. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    /* The caller's own mask stays open: it may wait here for a lock of the C library's that a
     * thread stopped by another heap holds, and that stop has to reach the caller too. */
    if (pthread_attr_init(&attributes) != 0) return false;
    bool started = pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
                   pthread_create(thread, &attributes, fn, arg) == 0;
    pthread_attr_destroy(&attributes);
    if (started) pthread_setname_np(*thread, name);
    if (started && os_checker() == MEMCHECK) os_tls_show_vector((void *)*thread);
    return started;
}

void os_join_thread(pthread_t thread) {
    int previous;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    pthread_join(thread, NULL);
    pthread_setcancelstate(previous, NULL);
}

void os_drop_descriptors(void) {
    if (!LOAM_SANITIZED) close_range(0, ~0U, CLOSE_RANGE_UNSHARE);
}
