#include "isolate.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

bool runs_on_loam(void) {
    Dl_info library;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "GC_init"), &library));
    return strstr(library.dli_fname, LOAM_BUILD_DIR) != NULL;
}

int status_of(void (*fn)(void)) {
    int status;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        fn();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static const struct test *current;

static void run_current(void) {
    /* cmocka's handlers would go on to the next test in this process too. */
    static const int caught[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < COUNT(caught); i++) signal(caught[i], SIG_DFL);
    if (!current->starts_itself) GC_INIT();
    current->run();
}

static void run_one(void **state) {
    bool wants_debian = getenv("LOAM_TEST_DEBIAN") != NULL;
    current = *state;
    assert_int_equal(runs_on_loam(), !wants_debian);
    if (wants_debian && current->only_loam) skip();
    assert_int_equal(status_of(run_current), 0);
}

int run_isolated(const struct test *tests, size_t count) {
    struct CMUnitTest *units = calloc(count, sizeof *units);
    if (!units) return 1;
    for (size_t i = 0; i < count; i++)
        units[i] = (struct CMUnitTest){
            .name = tests[i].name, .test_func = run_one, .initial_state = (void *)&tests[i]};
    if (getenv("LOAM_TEST_ONLY")) cmocka_set_test_filter(getenv("LOAM_TEST_ONLY"));
    int failed = _cmocka_run_group_tests("libgc", units, count, NULL, NULL);
    free(units);
    return failed;
}

static int capture, saved_output, saved_errors;

void begin_capture(void) {
    capture = memfd_create("output", 0);
    saved_output = dup(STDOUT_FILENO);
    saved_errors = dup(STDERR_FILENO);
    dup2(capture, STDOUT_FILENO);
    dup2(capture, STDERR_FILENO);
}

const char *end_capture(void) {
    static char text[1 << 16];
    dup2(saved_output, STDOUT_FILENO);
    dup2(saved_errors, STDERR_FILENO);
    ssize_t length = pread(capture, text, sizeof text - 1, 0);
    assert_true(length >= 0);
    text[length] = '\0';
    return text;
}

void assert_mentions(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("\"%s\" is not in:\n%s", part, text);
}

static GC_hidden_pointer watched[N];

void watch(int index, const void *object) {
    watched[index] = GC_HIDE_POINTER(object);
    GC_general_register_disappearing_link((void **)&watched[index], GC_base((void *)object));
}

int count_dead(void) {
    int dead = 0;
    for (int i = 0; i < N; i++) dead += !watched[i];
    return dead;
}
