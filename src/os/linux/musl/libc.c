/* The small things that musl has in a way of its own. */
#include "os/linux/linux.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

/* The second of the three signals that musl keeps for itself. */
const int libc_cancel_signal = 33;

/* musl's default is 128 KiB, but a trace callback may have been tried only on the first thread. */
#define OWN_THREAD_STACK MIB

/* The kernel puts these bytes above the arguments, the environment and the auxiliary vector. */
uintptr_t libc_stack_start(void) {
    return getauxval(AT_RANDOM);
}

/* After a fork, any thread has the process's id. pthread_getattr_np() is the last resort, since on
 * the first thread it makes a system call for each page of the stack. */
static bool started_the_program(void) {
    if (gettid() != getpid()) return false;
    struct extent first = os_main_stack(), own;
    return extent_holds(first, __builtin_frame_address(0)) ||
           (os_pthread_stack(&own) && extent_holds(first, own.high - 1));
}

bool os_is_initial_thread(void) {
    static OS_THREAD_LOCAL enum { UNKNOWN, INITIAL, LATER } own;
    if (own == UNKNOWN) own = started_the_program() ? INITIAL : LATER;
    return own == INITIAL;
}

/* musl never unwinds: cleanup handlers and destructors run below the frame that exits. */
bool os_is_exiting(os_thread_ref thread) {
    (void)thread;
    return false;
}

/* A thread exits holding the lock of musl's list of threads, which the kernel then clears. musl
 * 1.2.3 forgets to ask for that again in a forked child. So if the thread that forked exits first,
 * Loam's own threads could never end, nor the process with them. */
static int *cleared_at_exit;

static void ask_again_for_clearing(void) {
    syscall(SYS_set_tid_address, cleared_at_exit);
}

__attribute__((constructor(101))) static void learn_what_is_cleared(void) {
    if (prctl(PR_GET_TID_ADDRESS, &cleared_at_exit) == 0 && cleared_at_exit)
        pthread_atfork(NULL, NULL, ask_again_for_clearing);
}

struct launch {
    void *(*fn)(void *);
    void *arg;
    const sigset_t *blocked;
    uint32_t started; /* futex */
};

static void *block_and_run(void *data) {
    struct launch *launch = data, own = *launch;
    pthread_sigmask(SIG_SETMASK, own.blocked, NULL);
    __atomic_store_n(&launch->started, 1, __ATOMIC_RELEASE); /* pairs with libc_start_thread() */
    os_wake(&launch->started, 1);
    return own.fn(own.arg);
}

/* The new thread inherits a mask that lacks only the stop signal, and adds that itself. */
bool libc_start_thread(pthread_t *thread, const sigset_t *blocked, void *(*fn)(void *), void *arg) {
    struct launch launch = {fn, arg, blocked, 0};
    sigset_t inherited = *blocked, previous;
    pthread_attr_t attributes;
    sigdelset(&inherited, stop_signal);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, OWN_THREAD_STACK);
    bool masked = pthread_sigmask(SIG_BLOCK, &inherited, &previous) == 0;
    bool started = pthread_create(thread, &attributes, block_and_run, &launch) == 0;
    if (masked) pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    while (started && !__atomic_load_n(&launch.started, __ATOMIC_ACQUIRE))
        os_wait(&launch.started, 0, NEVER);
    return started;
}

/* musl has no unwinder. A program has one if it links libgcc's or LLVM's, as for C++. */
#pragma weak _Unwind_Backtrace
#pragma weak _Unwind_GetIP

struct walk {
    void **frames;
    int count, most;
};

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *arg) {
    struct walk *walk = arg;
    walk->frames[walk->count++] = (void *)_Unwind_GetIP(frame);
    return walk->count < walk->most ? _URC_NO_REASON : _URC_END_OF_STACK;
}

int os_backtrace(void **frames, int most) {
    struct walk walk = {frames, 0, most};
    if (_Unwind_Backtrace && _Unwind_GetIP) _Unwind_Backtrace(note_frame, &walk);
    return walk.count;
}

/* It takes no lock here. */
const char *os_error_text(int error) {
    return strerror(error);
}
