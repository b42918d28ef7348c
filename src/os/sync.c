#include "os/sync.h"

#include "os/checker.h"
#include "os/probe.h"
#include "os/tls.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SECOND = 1000000000, LOCK_SPINS = 200 };

#define MOST_TIME_TO_DIE (100 * MILLISECOND) /* several time slices on a busy machine */

__thread bool on_marking_thread;

uint64_t os_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

uint64_t os_thread_time(void) {
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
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

/* The threads that are inside their functions. Only a hint, so its accesses are relaxed. */
static long own_thread_count;

static void *run_thread(void *arg) {
    struct os_thread *thread = arg;
    thread->id = gettid();
    __atomic_fetch_add(&own_thread_count, 1, __ATOMIC_RELAXED);
    thread->fn(thread->arg);
    __atomic_fetch_sub(&own_thread_count, 1, __ATOMIC_RELAXED);
    return NULL;
}

bool os_start_thread(struct os_thread *thread, const char *name, void (*fn)(void *), void *arg) {
    *thread = (struct os_thread){.fn = fn, .arg = arg};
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
                   pthread_create(&thread->handle, &attributes, run_thread, thread) == 0;
    pthread_attr_destroy(&attributes);
    if (started) pthread_setname_np(thread->handle, name);
    if (started && os_checker() == MEMCHECK) os_tls_show_vector((void *)thread->handle);
    return started;
}

/* pthread_join() returns while the kernel is still taking the thread apart. It forgets the id and
 * then unlists the thread under one lock, which sigpending() has to wait for. */
void os_join_thread(struct os_thread *thread) {
    int previous, saved = errno;
    sigset_t pending;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    pthread_join(thread->handle, NULL);
    pthread_setcancelstate(previous, NULL);
    /* A debugger may keep a dead thread listed, and a new one may get its id. */
    for (uint64_t end = os_now() + MOST_TIME_TO_DIE;
         syscall(SYS_tgkill, getpid(), thread->id, 0) == 0 && os_now() < end;)
        sched_yield();
    sigpending(&pending);
    errno = saved;
}

void os_threads_after_fork(void) {
    POKE(own_thread_count, 0);
}

struct census {
    bool first_has_ended;
    long threads; /* with the first, which stays listed until all have ended */
};

static bool read_census(void *arg, char *line) {
    struct census *census = arg;
    if (strncmp(line, "State:\tZ", 8) == 0) census->first_has_ended = true;
    if (strncmp(line, "Threads:", 8) == 0) census->threads = strtol(line + 8, NULL, 10);
    return !census->threads;
}

bool os_program_has_ended(void) {
    struct census census = {0};
    long own = PEEK(own_thread_count);
    os_each_line("/proc/self/status", read_census, &census);
    return census.first_has_ended && census.threads == 1 + own && own == PEEK(own_thread_count);
}

void os_drop_descriptors(void) {
    if (!LOAM_SANITIZED) close_range(0, ~0U, CLOSE_RANGE_UNSHARE);
}
