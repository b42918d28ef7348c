/* Tests use fork() to have a process of their own. Here it starts the program again, which runs
 * only the current test, and gets what each earlier fork() and waitpid() gave until it comes to
 * this one. So the child has the same state as far as the test is deterministic. The parent waits
 * at once. */
#include "fnmatch.h"
#include "left_out.h"
#include "sys/wait.h"

#include <windows.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include <cmocka.h>

#define STORY "LOAM_TEST_REPLAY" /* the test's number, then each fork's status or IN_CHILD */

enum { IN_CHILD = -1, ABORTED = 3, SKIPPED = 77, SOME_CHILD = 1 };

static char story[4096];
static char *unread; /* what is left of the story that this process was given */
static bool is_child;
static int last_status;
static int parents_output, parents_errors;

static void add_to_story(int number) {
    size_t used = strlen(story);
    if (snprintf(story + used, sizeof story - used, " %d", number) >= (int)(sizeof story - used))
        abort();
}

int lacks(const char *what, ...) {
    printf("Windows has no %s\n", what);
    fflush(stdout);
    if (is_child) _exit(SKIPPED);
    skip();
    return -1;
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    return lacks("signals", how, set, old);
}

/* The job ends the child if the parent is killed. */
static DWORD run_child(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
    STARTUPINFOW start = {.cb = sizeof start,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdOutput = (HANDLE)_get_osfhandle(STDOUT_FILENO),
                          .hStdError = (HANDLE)_get_osfhandle(STDERR_FILENO)};
    PROCESS_INFORMATION child;
    static wchar_t program[PATH_MAX];
    DWORD code = ABORTED;
    HANDLE job = CreateJobObjectW(NULL, NULL);
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    GetModuleFileNameW(NULL, program, PATH_MAX);
    assert_true(CreateProcessW(program, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &start,
                               &child));
    AssignProcessToJobObject(job, child.hProcess);
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    CloseHandle(child.hThread);
    CloseHandle(child.hProcess);
    CloseHandle(job);
    return code;
}

pid_t fork(void) {
    if (unread && *unread) {
        last_status = (int)strtol(unread, &unread, 10);
        add_to_story(last_status);
        if (!*unread) { /* the test may have redirected them, and so has its parent */
            dup2(parents_output, STDOUT_FILENO);
            dup2(parents_errors, STDERR_FILENO);
        }
        return last_status == IN_CHILD ? 0 : SOME_CHILD;
    }
    size_t used = strlen(story);
    add_to_story(IN_CHILD);
    SetEnvironmentVariableA(STORY, story);
    story[used] = '\0';
    DWORD code = run_child();
    if (code == SKIPPED) lacks("way to run the child");
    last_status = code == ABORTED ? SIGABRT : code > UINT8_MAX ? SIGSEGV : (int)code << 8;
    add_to_story(last_status);
    return SOME_CHILD;
}

pid_t waitpid(pid_t child, int *status, int options) {
    (void)options;
    *status = last_status;
    return child;
}

static LONG WINAPI report_crash(EXCEPTION_POINTERS *crash) {
    const EXCEPTION_RECORD *record = crash->ExceptionRecord;
    fprintf(stderr, "Exception %#lx at %p, about %#zx\n", record->ExceptionCode,
            record->ExceptionAddress, (size_t)record->ExceptionInformation[1]);
    fflush(stderr);
    TerminateProcess(GetCurrentProcess(), record->ExceptionCode);
    return EXCEPTION_EXECUTE_HANDLER;
}

static const struct CMUnitTest *originals, *current;

static void run_current(void **state) {
    SetUnhandledExceptionFilter(report_crash);
    story[0] = '\0';
    add_to_story((int)(current - originals));
    for (size_t i = 0; i < sizeof left_out / sizeof *left_out; i++)
        if (fnmatch(left_out[i].test, current->name, 0) == 0) lacks(left_out[i].lacking);
    current->test_func(state);
}

static int set_up(void **state) {
    current = *state;
    *state = current->initial_state;
    return current->setup_func ? current->setup_func(state) : 0;
}

static int replay(char *text) {
    void *state = (void *)&originals[strtol(text, &unread, 10)];
    is_child = true;
    parents_output = dup(STDOUT_FILENO);
    parents_errors = dup(STDERR_FILENO);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    set_up(&state);
    run_current(&state);
    fprintf(stderr, "The test did not come to the same fork() again\n");
    abort();
}

#undef _cmocka_run_group_tests
int _cmocka_run_group_tests(const char *name, const struct CMUnitTest *tests, size_t count,
                            CMFixtureFunction before, CMFixtureFunction after);

int run_replayably(const char *name, const struct CMUnitTest *tests, size_t count,
                   CMFixtureFunction before, CMFixtureFunction after) {
    static char given[sizeof story];
    originals = tests;
    if (GetEnvironmentVariableA(STORY, given, sizeof given)) return replay(given);
    struct CMUnitTest *units = calloc(count + 1, sizeof *units);
    if (!units) abort();
    for (size_t i = 0; i < count; i++)
        units[i] = (struct CMUnitTest){tests[i].name, run_current, set_up, tests[i].teardown_func,
                                       (void *)&tests[i]};
    int failed = _cmocka_run_group_tests(name, units, count, before, after);
    free(units);
    return failed;
}
