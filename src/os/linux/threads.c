/* Futexes, and Loam's own threads. */
#include "os/linux/linux.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SECOND = 1000000000 };

/* From linux/futex.h and linux/close_range.h, which need not be installed. */
enum { WAIT_PRIVATE = 128, WAKE_PRIVATE = 129, UNSHARE_FIRST = 2 };

#define MOST_TIME_TO_DIE (100 * MILLISECOND) /* several time slices on a busy machine */

OS_THREAD_LOCAL bool on_marking_thread;

int os_thread_id(void) {
    return gettid();
}

int os_main_thread_id(void) {
    return getpid();
}

static void futex(uint32_t *word, int operation, uint32_t value, const struct timespec *timeout) {
    int saved = errno;
    syscall(SYS_futex, word, operation, value, timeout, NULL, 0);
    errno = saved;
}

void os_wait(uint32_t *word, uint32_t expected, uint64_t timeout) {
    struct timespec span = {(time_t)(timeout / SECOND), (long)(timeout % SECOND)};
    futex(word, WAIT_PRIVATE, expected, timeout == NEVER ? NULL : &span);
}

void os_wake(uint32_t *word, int threads) {
    futex(word, WAKE_PRIVATE, (uint32_t)threads, NULL);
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
    sigfillset(&all);
    /* A fault in a program's trace callback should still reach the program's handler. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    thread->declined = !libc_begin_starting();
    if (thread->declined) return false;
    bool started = libc_start_thread(&thread->handle, &all, run_thread, thread);
    libc_end_starting();
    if (started) pthread_setname_np(thread->handle, name);
    return started;
}

/* pthread_join() returns while the kernel is still taking the thread apart. It forgets the id and
 * then unlists the thread under one lock, which sigpending() has to wait for. */
void os_join_thread(struct os_thread *thread) {
    int saved = errno, previous = os_defer_cancel();
    sigset_t pending;
    pthread_join(thread->handle, NULL);
    os_restore_cancel(previous);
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
    if (!LOAM_SANITIZED) syscall(SYS_close_range, 0L, (long)~0U, (long)UNSHARE_FIRST);
}
