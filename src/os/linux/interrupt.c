/* Sending and handling the stop signal, which Loam shares with the program and with any second copy
 * of itself. Each copy tags what it sends, keeps that to itself, and passes on all the rest. */
#include "os/linux/linux.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int stop_signal = SIGPWR;

static struct sigaction earlier_action; /* its address is this copy's tag */
static os_answer_fn *answer;
static bool installed;
static bool sends_untagged; /* the system refuses to send a tag */

/* A parked thread must not run the program's handlers, which may move references about. Signals
 * that end the process or report a fault stay open. */
static void quiet_signals(sigset_t *set) {
    static const int open[] = {SIGINT, SIGQUIT, SIGTERM, SIGABRT, SIGSEGV, SIGBUS};
    sigfillset(set);
    for (size_t i = 0; i < sizeof open / sizeof *open; i++) sigdelset(set, open[i]);
}

void os_call_quietly(void *(*fn)(void *), void *arg) {
    sigset_t quiet, previous;
    quiet_signals(&quiet);
    bool changed = pthread_sigmask(SIG_BLOCK, &quiet, &previous) == 0;
    fn(arg);
    if (changed) pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* Inside a blocking system call, cancellation would unwind through the handler at once. It comes as
 * a signal, which sigaddset() refuses to name. */
#define CANCEL_BIT (1UL << (libc_cancel_signal - 1))

/* No other handler blocks cancellation and leaves SIGTERM open. */
static bool is_loams(const struct sigaction *action) {
    return (*(const unsigned long *)&action->sa_mask & CANCEL_BIT) &&
           !sigismember(&action->sa_mask, SIGTERM);
}

static bool is_own(const siginfo_t *info, bool wanted) {
    if (!info) return wanted; /* from a later handler that has none to pass on */
    if (info->si_code == SI_QUEUE) return info->si_value.sival_ptr == &earlier_action;
    if (is_loams(&earlier_action)) return false; /* it can tell as well as this one */
    if (info->si_code == SI_TKILL) return PEEK(sends_untagged) && info->si_pid == getpid();
    /* Past RLIMIT_SIGPENDING the kernel drops the tag, and the sender with it. */
    return wanted && info->si_code == SI_USER && !info->si_pid;
}

static void on_stop_signal(int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    bool wanted = PEEK(answer)(context);
    if (earlier_action.sa_handler != SIG_DFL && earlier_action.sa_handler != SIG_IGN &&
        !is_own(info, wanted)) {
        if (earlier_action.sa_flags & SA_SIGINFO)
            earlier_action.sa_sigaction(number, info, context);
        else
            earlier_action.sa_handler(number);
    }
    errno = saved_errno;
}

static void install_handler(void) {
    struct sigaction action = {.sa_sigaction = on_stop_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    quiet_signals(&action.sa_mask);
    *(unsigned long *)&action.sa_mask |= CANCEL_BIT;
    POKE(installed, sigaction(stop_signal, &action, &earlier_action) == 0);
}

/* Returns whether the signal was open before. */
static bool change_mask(int how) {
    sigset_t set, before;
    sigemptyset(&set);
    sigaddset(&set, stop_signal);
    return pthread_sigmask(how, &set, &before) == 0 && !sigismember(&before, stop_signal);
}

bool os_hold_interrupts(void) {
    return change_mask(SIG_BLOCK);
}

void os_allow_interrupts(void) {
    change_mask(SIG_UNBLOCK);
}

bool os_interrupt_is_pending(void) {
    sigset_t set;
    return sigpending(&set) == 0 && sigismember(&set, stop_signal);
}

void os_accept_interrupts(os_answer_fn *fn) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    POKE(answer, fn);
    pthread_once(&once, install_handler);
    os_allow_interrupts();
}

static bool is_handled(void) {
    struct sigaction action;
    return sigaction(stop_signal, NULL, &action) == 0 ? is_loams(&action) : PEEK(installed);
}

enum interrupt_outcome os_interrupt(int thread_id) {
    siginfo_t info = {.si_signo = stop_signal, .si_code = SI_QUEUE};
    info.si_pid = getpid();
    info.si_value.sival_ptr = &earlier_action;
    /* With no handler, the signal would end the process without a word. */
    struct sigaction action;
    if (sigaction(stop_signal, NULL, &action) == 0 ? action.sa_handler == SIG_DFL
                                                   : !PEEK(installed))
        return INTERRUPT_REFUSED;
    long result = syscall(SYS_rt_tgsigqueueinfo, info.si_pid, thread_id, stop_signal, &info);
    if (result != 0 && errno != ESRCH && errno != EAGAIN) {
        POKE(sends_untagged, true);
        result = syscall(SYS_tgkill, info.si_pid, thread_id, stop_signal);
    }
    return result == 0 ? INTERRUPT_SENT : errno == ESRCH ? THREAD_IS_GONE : INTERRUPT_REFUSED;
}

/* ---- Why a thread does not stop ---- */

struct status {
    char name[20];
    bool blocks;
};

static bool read_status(void *arg, char *line) {
    struct status *status = arg;
    const char *field = strsep(&line, "\t");
    if (line && strcmp(field, "Name:") == 0) strncat(status->name, line, sizeof status->name - 1);
    if (!line || strcmp(field, "SigBlk:") != 0) return true;
    status->blocks = strtoull(line, NULL, 16) >> (stop_signal - 1) & 1;
    return false;
}

static struct status status_of(int thread_id) {
    char path[48];
    struct status status = {0};
    snprintf(path, sizeof path, "/proc/self/task/%d/status", thread_id);
    os_each_line(path, read_status, &status);
    return status;
}

void os_thread_name(int thread_id, char *text, size_t size) {
    char own[16] = ""; /* which needs no descriptor */
    bool is_own = thread_id == gettid() && prctl(PR_GET_NAME, own) == 0;
    snprintf(text, size, "%s", is_own ? own : status_of(thread_id).name);
}

static const char *cause_of_silence(int thread_id) {
    if (!is_handled())
        return "Loam's handler for the stop signal has been replaced, or was refused";
    if (status_of(thread_id).blocks) return "it blocks the stop signal";
    if (os_interrupt(thread_id) != INTERRUPT_SENT)
        return "the system refuses to send it the stop signal";
    return "it does not answer the stop signal, which it may be blocking or waiting for";
}

void os_explain_silence(int thread_id, char *text, size_t size) {
    if (stop_signal == SIGPWR)
        snprintf(text, size, "%s (SIGPWR)", cause_of_silence(thread_id));
    else
        snprintf(text, size, "%s (signal %d)", cause_of_silence(thread_id), stop_signal);
}
