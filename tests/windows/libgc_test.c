/* The thread calls that libgc has on Windows. */
#include <windows.h>

#define GC_THREADS
#define GC_WIN32_PTHREADS
#include "isolate.h"

#include <gc/javaxfc.h>

/* Here they take the system's ids. */
#undef GC_suspend_thread
#undef GC_resume_thread
#undef GC_is_thread_suspended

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

static void *hand_back(void *cells) {
    bool registered = GC_thread_is_registered();
    InterlockedIncrement(&progress);
    return registered ? cells : NULL;
}

static void *detach_itself(void *cells) {
    return pthread_detach(pthread_self()) == 0 ? hand_back(cells) : NULL;
}

static void a_pthread_that_cannot_be_joined_keeps_nothing(void) {
    enum { THREADS = 60 };
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    for (LONG i = 0; i < THREADS; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, i % 3 == 0 ? &detached : NULL,
                                        i % 3 == 1 ? detach_itself : hand_back,
                                        GC_MALLOC_ATOMIC(1 << 20)),
                         0);
        if (i % 3 == 2) assert_int_equal(pthread_join(thread, NULL), 0);
        while (progress == i) Sleep(0);
    }
    /* A thread's stack holds its object until it has ended, so this waits for that. */
    for (int turns = 0; GC_get_memory_use() > THREADS / 6 << 20; turns++) {
        assert_in_range(turns, 0, 10000);
        SwitchToThread();
        GC_gcollect();
    }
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
        ONLY_LOAM(a_pthread_that_cannot_be_joined_keeps_nothing),
        ONLY_LOAM(discovery_registers_every_new_thread),
    };
    return run_isolated(tests, COUNT(tests));
}
