/* The thread calls that libgc has on Windows. */
#define GC_THREADS
#include "isolate.h"

#include <gc/javaxfc.h>

static NOINLINE void *new_cells(void) {
    struct cell **cells = GC_MALLOC(N * sizeof(void *));
    fill(cells, N);
    return cells;
}

static DWORD WINAPI check_cells(void *cells) {
    bool registered = GC_thread_is_registered();
    churn();
    ExitThread(registered && !lost(cells, N) ? 42 : 1);
}

static unsigned WINAPI check_cells_of_library(void *cells) {
    bool registered = GC_thread_is_registered();
    churn();
    _endthreadex(registered && !lost(cells, N) ? 42 : 1);
    return 1;
}

static DWORD result_of(HANDLE thread) {
    DWORD code = 0;
    WaitForSingleObject(thread, INFINITE);
    GetExitCodeThread(thread, &code);
    return code;
}

static void a_thread_that_starts_suspended_keeps_its_argument(void) {
    HANDLE one = CreateThread(NULL, 0, check_cells, new_cells(), CREATE_SUSPENDED, NULL);
    HANDLE other = (HANDLE)_beginthreadex(NULL, 0, check_cells_of_library, new_cells(),
                                          CREATE_SUSPENDED, NULL);
    new_cells();
    churn();
    ResumeThread(one);
    ResumeThread(other);
    assert_int_equal(result_of(one), 42);
    assert_int_equal(result_of(other), 42);
}

static volatile LONG progress;

static DWORD WINAPI count_for_ever(void *unused) {
    (void)unused;
    while (InterlockedIncrement(&progress) > 0) continue;
    return 0;
}

static void a_suspended_thread_stays_so_through_collections(void) {
    DWORD id;
    CreateThread(NULL, 0, count_for_ever, NULL, 0, &id);
    while (!progress) continue;
    GC_suspend_thread(id);
    LONG seen = progress;
    churn();
    assert_true(GC_is_thread_suspended(id) && progress == seen);
    GC_resume_thread(id);
    while (progress == seen) continue;
}

#undef CreateThread

static DWORD WINAPI is_registered(void *unused) {
    (void)unused;
    return (DWORD)GC_thread_is_registered();
}

static void discovery_registers_every_new_thread(void) {
    assert_false(result_of(CreateThread(NULL, 0, is_registered, NULL, 0, NULL)));
    GC_use_threads_discovery();
    assert_true(result_of(CreateThread(NULL, 0, is_registered, NULL, 0, NULL)));
    churn();
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM(a_thread_that_starts_suspended_keeps_its_argument),
        ONLY_LOAM(a_suspended_thread_stays_so_through_collections),
        ONLY_LOAM(discovery_registers_every_new_thread),
    };
    return run_isolated(tests, COUNT(tests));
}
