/* The program runs as a child in this process's group, with the signal mask and dispositions that
 * this process was given. Signals are blocked here and taken one by one, so there is no handler. */
#include "child.h"

#include "commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the program inherits. */
struct signal_state {
    sigset_t mask;
    struct sigaction on_child;
};

/* Runs in the child. If the program cannot be started, errno goes down the pipe `report`. */
__attribute__((noreturn)) static void become(char **argv, const struct signal_state *inherited,
                                             pid_t parent, int report) {
    /* SIGKILL cannot be passed on, so the kernel is asked to do it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(EXIT_OWN_FAILURE);
    sigaction(SIGCHLD, &inherited->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inherited->mask, NULL);
    execvp(argv[0], argv);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) > 0 ? EXIT_CANNOT_RUN : EXIT_OWN_FAILURE);
}

/* The terminal signals the whole group, so the child has those signals already. A hang-up is the
 * exception: it goes to the session's leader alone. */
static bool should_pass_on(const siginfo_t *info, pid_t child) {
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGALRM || (info->si_signo == SIGHUP && getsid(0) == getpid());
    return info->si_signo != SIGCHLD && info->si_pid != child;
}

static struct ending supervise(pid_t child, const sigset_t *taken) {
    int status = 0;
    struct rusage usage = {0};
    while (wait4(child, &status, WNOHANG, &usage) == 0) {
        siginfo_t info;
        if (sigwaitinfo(taken, &info) > 0 && should_pass_on(&info, child))
            kill(child, info.si_signo);
    }
    return (struct ending){child, status, usage.ru_maxrss * 1024};
}

bool child_run(char **argv, struct ending *ending) {
    /* Job control has to stop this process too, or the shell would wait for ever. */
    sigset_t taken;
    sigfillset(&taken);
    sigdelset(&taken, SIGTSTP);
    sigdelset(&taken, SIGTTIN);
    sigdelset(&taken, SIGTTOU);
    struct signal_state inherited;
    sigprocmask(SIG_BLOCK, &taken, &inherited.mask);
    /* While SIGCHLD is ignored, the kernel throws a child's status away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited.on_child);

    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0) return false;
    pid_t parent = getpid(), child = fork();
    if (child == 0) become(argv, &inherited, parent, report[1]);
    int cause = errno;
    close(report[1]);
    bool started = child > 0 && read(report[0], &cause, sizeof cause) == 0;
    close(report[0]);

    if (child > 0) *ending = supervise(child, &taken);
    errno = cause;
    return started;
}

void child_mirror(int status) {
    if (WIFEXITED(status)) exit(WEXITSTATUS(status));
    int number = WTERMSIG(status);
    /* A core file of this process would overwrite the program's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    exit(128 + number); /* the first process of a container cannot be killed that way */
}
