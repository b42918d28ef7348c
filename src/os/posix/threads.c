/* Clocks, and what Loam asks of the program's threads and signals. */
#include "os/os.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

static uint64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
}

uint64_t os_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t os_thread_time(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

void os_yield(void) {
    sched_yield();
}

int os_process_id(void) {
    return getpid();
}

os_thread_ref os_current_thread(void) {
    return pthread_self();
}

bool os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child) == 0;
}

/* Exit handlers run while the other threads still do. */
void os_on_others_killed(void (*fn)(void)) {
    (void)fn;
}

void os_once(os_once_flag *flag, void (*fn)(void)) {
    pthread_once(flag, fn);
}

bool os_make_key(os_key *key, void (*destroy)(void *)) {
    return pthread_key_create(key, destroy) == 0;
}

void *os_key_value(os_key key) {
    return pthread_getspecific(key);
}

bool os_set_key(os_key key, const void *value) {
    return pthread_setspecific(key, value) == 0;
}

int os_defer_cancel(void) {
    int previous;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    return previous;
}

void os_restore_cancel(int previous) {
    pthread_setcancelstate(previous, NULL);
}

void *os_call_with_cleanup(void *(*fn)(void *), void *arg, void (*cleanup)(void *),
                           void *cleanup_arg) {
    void *result;
    pthread_cleanup_push(cleanup, cleanup_arg);
    result = fn(arg);
    pthread_cleanup_pop(0);
    return result;
}

const char *const os_signal_names[] = {"usr1", "usr2", "hup", "int", "quit", "urg", "winch", NULL};
const unsigned os_signal_numbers[] = {SIGUSR1, SIGUSR2, SIGHUP, SIGINT, SIGQUIT, SIGURG, SIGWINCH};

bool os_is_spare_signal(uint64_t number) {
    return number >= (uint64_t)SIGRTMIN && number <= (uint64_t)SIGRTMAX;
}

void os_on_signal(int number, void (*handler)(int number)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigaction(number, &action, NULL);
}

void os_allow_signal(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}
