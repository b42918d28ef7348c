/* Threads that start and end under the loader's lock, and stops that suspend them. */
#include <windows.h>

#include "runtime/heap.h"
#include "support/objects.h"

enum { LENGTH = 100 };

static void run_to_end(struct fixture *f, LPTHREAD_START_ROUTINE fn) {
    HANDLE thread = CreateThread(NULL, 0, fn, f, 0, NULL);
    assert_int_equal(WaitForSingleObject(thread, INFINITE), WAIT_OBJECT_0);
    CloseHandle(thread);
}

static void *exit_thread(void *unused) {
    (void)unused;
    ExitThread(0);
}

static DWORD WINAPI exit_while_blocking(void *shared) {
    struct fixture own = attach_to(shared);
    node *list = new_list(&own, LENGTH);
    LOAM_LOCAL(own.self, list);
    loam_blocking(own.self, exit_thread, NULL);
    return 1;
}

static void a_thread_that_exits_is_detached(struct fixture *f) {
    open_exact(f, "");
    run_to_end(f, exit_while_blocking);
    assert_false(world_has_threads(&f->heap->world, 2));
    assert_int_equal(survivors(f), 0);
}

/* The loader calls this after Loam's own handler. */
static struct fixture *volatile attach_late;

static void NTAPI at_the_very_end(void *module, DWORD event, void *reserved) {
    (void)module, (void)reserved;
    if (event != DLL_THREAD_DETACH || !attach_late) return;
    struct fixture own = attach_to(attach_late);
    attach_late = NULL;
    new_list(&own, LENGTH);
}

__attribute__((section(".CRT$XLYZ"), used)) static const PIMAGE_TLS_CALLBACK last = at_the_very_end;

static DWORD WINAPI attach_at_end(void *shared) {
    attach_late = shared;
    return 0;
}

static void a_stop_finds_out_about_a_thread_that_died_attached(struct fixture *f) {
    open_exact(f, "");
    run_to_end(f, attach_at_end);
    assert_true(world_has_threads(&f->heap->world, 2));
    assert_int_equal(survivors(f), 0);
    assert_false(world_has_threads(&f->heap->world, 2));
}

static DWORD WINAPI mark_with_helpers(void *shared) {
    struct fixture own = attach_to(shared);
    array *wide = new_array(&own, 200000);
    LOAM_LOCAL(own.self, wide);
    for (size_t i = 0; i < wide->length; i++) LOAM_STORE(own.self, wide, at[i], new_node(&own, 0));
    for (int i = 0; i < 3; i++) loam_collect(own.self, LOAM_FULL);
    ((struct fixture *)shared)->faults = own.heap->collection.crew.size;
    return 0;
}

/* It has the loader's lock by then, which they need in order to end. */
static void the_last_thread_dismisses_the_markers_as_it_exits(struct fixture *f) {
    open_exact(f, "markers=3");
    loam_detach(f->self);
    run_to_end(f, mark_with_helpers);
    assert_int_equal(f->faults, 2);
    assert_int_equal(f->heap->collection.crew.size, 0);
}

static struct os_thread joined;
static int calls;

static void count_call(void *unused) {
    (void)unused;
    calls++;
}

static void start_and_join(void *unused) {
    if (os_start_thread(&joined, "late", count_call, unused)) os_join_thread(&joined);
}

static DWORD WINAPI set_key(void *key) {
    return os_set_key(*(os_key *)key, key);
}

static void a_thread_that_cannot_begin_is_joined_all_the_same(struct fixture *f) {
    static os_key key;
    (void)f;
    assert_true(os_make_key(&key, start_and_join));
    run_to_end((void *)&key, set_key);
    assert_int_equal(calls, 1);
}

/* ---- Two copies of Loam, each of which suspends the other's collecting thread ---- */

static struct {
    struct fixture *f;
    loam_heap *heap;
    __typeof__(loam_attach) *attach;
    __typeof__(loam_collect) *collect;
    pthread_barrier_t attached;
} second;

static void *collect_in(void *is_second) {
    struct fixture own = attach_to(second.f);
    loam_thread *other = second.attach(second.heap);
    node *volatile list = new_list(&own, LENGTH);
    pthread_barrier_wait(&second.attached);
    for (int i = 0; i < 100; i++) {
        if (is_second)
            second.collect(other, LOAM_FULL);
        else
            loam_collect(own.self, LOAM_FULL);
    }
    return list_is_whole(list, LENGTH) ? &second : NULL;
}

static void two_copies_never_suspend_each_other(struct fixture *f) {
    HMODULE copy = LoadLibraryA(SECOND_COPY);
    __typeof__(loam_heap_create) *create = (void *)GetProcAddress(copy, "loam_heap_create");
    open_scanned(f, "");
    second.f = f;
    second.heap = create("");
    second.attach = (void *)GetProcAddress(copy, "loam_attach");
    second.collect = (void *)GetProcAddress(copy, "loam_collect");
    pthread_barrier_init(&second.attached, NULL, 2);
    pthread_t one = start_thread(collect_in, NULL), other = start_thread(collect_in, f);
    assert_non_null(join_thread(f->self, one));
    assert_non_null(join_thread(f->self, other));
    FreeLibrary(copy);
    assert_non_null(GetModuleHandleA("libloam.dll")); /* the loader still calls it */
}

/* ---- A suspended thread may have any of the system's locks ---- */

static void *hold_process_heap(void *arg) {
    struct fixture own = attach_to(second.f);
    HeapLock(GetProcessHeap());
    pass_turn(arg, 1);
    await_turn(arg, 2);
    HeapUnlock(GetProcessHeap());
    return own.self;
}

static void a_stop_needs_no_lock_of_the_process_heap(struct fixture *f) {
    int turn = 0;
    open_scanned(f, "markers=1");
    second.f = f;
    node *volatile list = new_list(f, LENGTH);
    pthread_t thread = start_thread(hold_process_heap, &turn);
    await_turn(&turn, 1);
    loam_collect(f->self, LOAM_FULL);
    pass_turn(&turn, 2);
    join_thread(f->self, thread);
    assert_list(f, list, LENGTH);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_thread_that_exits_is_detached, DEFAULT),
        TEST(a_stop_finds_out_about_a_thread_that_died_attached, DEFAULT),
        TEST_UNDER(the_last_thread_dismisses_the_markers_as_it_exits, "marksweep"),
        TEST(a_thread_that_cannot_begin_is_joined_all_the_same, DEFAULT),
        TEST(two_copies_never_suspend_each_other, DEFAULT),
        TEST_UNDER(a_stop_needs_no_lock_of_the_process_heap, "marksweep"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
