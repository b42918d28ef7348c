/* The table of system calls in docs/reliability.md: Loam makes no others, and loses no object when
 * a seccomp filter refuses any one. */
#include "support/objects.h"
#include "support/small_stack.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum need {
    OPTIONAL,
    FOR_SIGNALS, /* without it, threads have to poll */
    FOR_LIBC,    /* without it, no program with threads gets far */
};

#define CALL(name, need)                                                                           \
    { #name, SYS_##name, need }

static const struct call {
    const char *name;
    unsigned number;
    enum need need;
} calls[] = {
    CALL(mmap, OPTIONAL),
    CALL(mremap, OPTIONAL),
    CALL(mprotect, OPTIONAL),
    CALL(brk, OPTIONAL),
    CALL(munmap, OPTIONAL),
    CALL(madvise, OPTIONAL),
    CALL(msync, OPTIONAL),
    CALL(process_vm_readv, OPTIONAL),
    CALL(pread64, OPTIONAL),
    CALL(openat, OPTIONAL),
    CALL(read, OPTIONAL),
    CALL(close, OPTIONAL),
    CALL(ioctl, OPTIONAL),
    CALL(userfaultfd, OPTIONAL),
    CALL(fcntl, OPTIONAL),
    CALL(newfstatat, OPTIONAL),
    CALL(fstat, OPTIONAL),
    CALL(prlimit64, OPTIONAL),
    CALL(capget, OPTIONAL),
    CALL(sysinfo, OPTIONAL),
    CALL(sched_getaffinity, OPTIONAL),
    CALL(sched_yield, OPTIONAL),
    CALL(getrandom, OPTIONAL),
    CALL(clone3, OPTIONAL),
    CALL(clone, OPTIONAL),
    CALL(prctl, OPTIONAL),
    CALL(close_range, OPTIONAL),
    CALL(set_robust_list, OPTIONAL),
    CALL(set_tid_address, OPTIONAL),
    CALL(sigaltstack, OPTIONAL),
    CALL(rt_sigprocmask, OPTIONAL),
    CALL(rt_tgsigqueueinfo, OPTIONAL),
    CALL(tgkill, OPTIONAL),
    CALL(write, OPTIONAL),
    CALL(writev, OPTIONAL),
    CALL(flock, OPTIONAL),
    CALL(ftruncate, OPTIONAL),
    CALL(getcwd, OPTIONAL),
    CALL(rt_sigpending, OPTIONAL),
#ifdef SYS_access
    CALL(access, OPTIONAL),
    CALL(unlink, OPTIONAL),
    CALL(open, OPTIONAL),
    CALL(stat, OPTIONAL),
    CALL(lstat, OPTIONAL),
#else
    CALL(faccessat, OPTIONAL),
    CALL(unlinkat, OPTIONAL),
#endif
    CALL(rt_sigaction, FOR_SIGNALS),
    CALL(getpid, FOR_SIGNALS),
    CALL(gettid, FOR_SIGNALS),
    CALL(futex, FOR_LIBC),
    CALL(clock_gettime, FOR_LIBC),
    CALL(rseq, FOR_LIBC),
    CALL(rt_sigreturn, FOR_LIBC),
    CALL(restart_syscall, FOR_LIBC),
    CALL(exit, FOR_LIBC),
    CALL(exit_group, FOR_LIBC),
};

/* ---- Filters, which apply to every thread ---- */

static void install_filter(const struct call *listed, size_t count, unsigned if_listed,
                           unsigned otherwise) {
    struct sock_filter code[2 * COUNT(calls) + 2], *next = code;
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0);
    for (size_t i = 0; i < count; i++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, listed[i].number, 0, 1);
        *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, if_listed);
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise);
    struct sock_fprog program = {(unsigned short)(next - code), code};
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program), 0);
}

static struct trial {
    const struct call *refused; /* or NULL, to allow the table and nothing else */
    int error;
    bool from_the_start; /* rather than once the heap is in use */
    char options[256];
} trial;

static void report_unlisted(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    char text[64];
    int length = snprintf(text, sizeof text, "System call %d is not listed\n", info->si_syscall);
    (void)!write(STDOUT_FILENO, text, (size_t)length);
    _exit(1);
}

static void begin_filtering(void) {
    if (trial.refused) {
        install_filter(trial.refused, 1, SECCOMP_RET_ERRNO | (unsigned)trial.error,
                       SECCOMP_RET_ALLOW);
        return;
    }
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = report_unlisted, .sa_flags = SA_SIGINFO},
              NULL);
    install_filter(calls, COUNT(calls), SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP);
}

/* ---- A program that has objects in every sort of place, and survives a failed call ---- */

static struct fixture own;
static int turn;
enum { STARTED = -1, HANG_SECONDS = 20 };

struct held {
    node *volatile list;
    long length;
};

static void extend(loam_thread *self, struct held *held, long more) {
    for (node *made; more-- && (made = loam_alloc(self, own.nodes, sizeof *made));) {
        LOAM_INIT(self, made, next, held->list);
        made->value = ++held->length;
        held->list = made;
    }
}

static void check(const struct held *held) {
    if (held->length) assert_list(&own, held->list, held->length);
}

static void spin_during_turn(loam_thread *self, int number) {
    while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) == number) /* pairs with pass_turn() */
        if (self && trial.refused && trial.refused->need == FOR_SIGNALS) loam_poll(self);
}

static void *hold_and_spin(void *unused) {
    pass_turn(&turn, STARTED);
    await_turn(&turn, 1);
    static __thread struct held in_thread_data;
    struct held on_stack = {0};
    loam_thread *self = loam_attach(own.heap);
    if (self) extend(self, &on_stack, 100);
    if (self) extend(self, &in_thread_data, 100);
    pass_turn(&turn, 2);
    spin_during_turn(self, 2);
    check(&on_stack);
    check(&in_thread_data);
    return unused;
}

static void work(void) {
    struct held held = {0};
    extend(own.self, &held, 40000);
    loam_collect(own.self, LOAM_FULL);
    for (int i = 0; i < 3; i++) {
        void **table = loam_malloc(own.self, 2 * MIB);
        struct held young = {0};
        loam_step(own.self, 100000);
        extend(own.self, &young, 100);
        if (table) table[1000] = young.list;
        loam_collect(own.self, LOAM_MINOR);
        check(&young);
    }
    loam_collect(own.self, LOAM_RELEASE);
    check(&held);
}

static void do_nothing(void) {}

static int run_trial(void *unused) {
    pthread_t thread = start_thread(hold_and_spin, unused);
    await_turn(&turn, STARTED); /* until then, the C library has all its signals blocked */
    alarm(HANG_SECONDS);
    bool can_switch = !trial.refused || trial.refused->number != SYS_rt_sigprocmask;
    stack_taken_by(do_nothing);
    if (trial.from_the_start) begin_filtering();
    own.heap = loam_heap_create(trial.options);
    own.self = own.heap ? loam_attach(own.heap) : NULL;
    if (own.self) own.nodes = LOAM_KIND(own.heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next, other);
    if (!own.nodes) _exit(!trial.refused || !*loam_error());
    struct held on_own_stack[32] = {0};
    for (size_t i = 0; i < COUNT(on_own_stack); i++) extend(own.self, &on_own_stack[i], 10);
    pass_turn(&turn, 1);
    spin_during_turn(own.self, 1);
    if (!trial.from_the_start) begin_filtering();
    if (can_switch) stack_taken_by(work);
    work();
    pass_turn(&turn, 3);
    join_thread(own.self, thread);
    for (size_t i = 0; i < COUNT(on_own_stack); i++) check(&on_own_stack[i]);
    if (!trial.refused) assert_true(loam_write_snapshot(own.self, "/dev/null"));
    loam_heap_destroy(own.heap);
    _exit(0);
}

/* Sanitizers make calls of their own, and an emulator takes no filter. */
static void need_filters(void) {
    need_optimised_frames();
    need_threads_across_fork();
}

static void any_call_may_be_refused(struct fixture *f) {
    (void)f;
    need_filters();
    static const int errors[] = {EPERM, ENOSYS, ENOMEM};
    for (size_t i = 0; i < 2 * COUNT(calls); i++) {
        trial = (struct trial){&calls[i / 2], errors[i % COUNT(errors)], i % 2, ""};
        if (trial.refused->need == FOR_LIBC) continue;
        /* musl takes that for a machine with no page protection, and uses the memory anyway. */
        if (trial.refused->number == SYS_mprotect && trial.error == ENOSYS) trial.error = EPERM;
        (void)snprintf(trial.options, sizeof trial.options, "collector=%s,pause=1ms,markers=2",
                       i % 2 ? collector_in_turn(i / 2) : "adaptive");
        int status = status_of_child(run_trial, NULL);
        if (status)
            fail_msg("status %#x when %s fails with %s under %s", (unsigned)status,
                     trial.refused->name, strerror(trial.error), trial.options);
    }
}

static int run_quietly(void *folder) {
    assert_int_equal(chdir(folder), 0);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    return run_trial(NULL);
}

static void no_other_call_is_made(struct fixture *f) {
    need_filters();
    char folder[] = "/tmp/loam-calls-XXXXXX";
    int directory = open(mkdtemp(folder), O_RDONLY);
    trial = (struct trial){.from_the_start = true};
    (void)snprintf(trial.options, sizeof trial.options,
                   "collector=%s,pause=1ms,markers=2,log,stats,sites=64k,trace=t,snapshot=s,"
                   "snapshot-signal=USR2",
                   f->collector);
    assert_int_equal(status_of_child(run_quietly, folder), 0);
    assert_int_equal(unlinkat(directory, "t", 0) | unlinkat(directory, "s", 0) | rmdir(folder), 0);
    close(directory);
}

static void the_manual_lists_every_call(struct fixture *f) {
    (void)f;
    static char manual[64 * KIB];
    int file = open(LOAM_SOURCE_DIR "/docs/reliability.md", O_RDONLY);
    assert_in_range(read(file, manual, sizeof manual - 1), 1, sizeof manual - 2);
    close(file);
    for (size_t i = 0; i < COUNT(calls); i++) {
        char name[40];
        (void)snprintf(name, sizeof name, "`%s`", calls[i].name);
        if (!strstr(strstr(manual, "## System calls"), name)) fail_msg("%s is missing", name);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(any_call_may_be_refused, DEFAULT),
        TEST(no_other_call_is_made, ANY),
        TEST(the_manual_lists_every_call, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
