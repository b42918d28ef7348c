/* What the tests and programs use of POSIX, and MinGW-w64 lacks. The build includes this first, and
 * the libraries need none of it. A call that Windows has nothing like skips the test that makes it.
 */
#pragma once

#include "../../../src/os/windows/libc.h"

#include "dlfcn.h"

#include <fcntl.h>
#include <io.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

/* Skips the running test. */
int lacks(const char *what, ...);

int setenv(const char *name, const char *value, int replace);
int unsetenv(const char *name);
void *reallocarray(void *items, size_t count, size_t size);
char *stpcpy(char *to, const char *from);
void *memrchr(const void *bytes, int byte, size_t size);
void *memmem(const void *bytes, size_t size, const void *part, size_t length);
char *mkdtemp(char *pattern);
FILE *fmemopen(void *bytes, size_t size, const char *mode);
int memfd_create(const char *name, unsigned flags);
ssize_t pread(int file, void *bytes, size_t count, off_t at);

/* Takes /dev/null too, and leaves line ends alone. */
int open_as_posix(const char *name, int flags, ...);
#define open(...) open_as_posix(__VA_ARGS__)
enum { F_GETFD };
#define fcntl(file, command) (_get_osfhandle(file) == -1 ? -(command == F_GETFD) : 0)
#define O_CLOEXEC _O_NOINHERIT
#define pipe(ends) _pipe(ends, 1 << 16, _O_BINARY)
#define program_invocation_name (__argv[0])

enum { _SC_PAGESIZE, _SC_MINSIGSTKSZ, _SC_NPROCESSORS_ONLN };
long sysconf(int name);
#define getpagesize() ((int)sysconf(_SC_PAGESIZE))

/* CTest's own limit ends a test that hangs. */
#define alarm(seconds) ((void)(seconds))
#define pause() sleep(UINT_MAX / 1000)

/* Starts the program again, and runs the current test up to this call. See replay.c. */
pid_t fork_by_replay(void);
#define fork fork_by_replay
#define _cmocka_run_group_tests run_replayably

enum { SIGBUS = SIGSEGV, SIGSYS = SIGSEGV, SIGKILL = 9, SIGUSR1 = 10, SIGUSR2 = 12 };
enum { SIGPWR = -1, SIGXCPU = -1 }; /* as the drop-in reports them */
enum { SA_ONSTACK = 1 };
#define SIGSTKSZ 8192

typedef struct {
    void *ss_sp;
    int ss_flags;
    size_t ss_size;
} stack_t;

typedef _sigset_t sigset_t;

struct sigaction {
    void (*sa_handler)(int);
    int sa_flags;
};

#define sigaction(...) lacks("signals", __VA_ARGS__)
#define sigaltstack(...) lacks("signals", __VA_ARGS__)
#define sigfillset(...) lacks("signals", __VA_ARGS__)
#undef pthread_sigmask
#define GC_pthread_sigmask(...) lacks("signals", __VA_ARGS__)
int pthread_sigmask(int how, const sigset_t *set, sigset_t *old);
#define pthread_getattr_np(...) lacks("pthread_getattr_np()", __VA_ARGS__)
#define mkfifo(...) lacks("FIFOs", __VA_ARGS__)

#define id_in_callbacks(thread) ((void *)(uintptr_t)GC_win32_id_of_pthread(thread))

__attribute__((noreturn)) void pthread_exit(void *result);
