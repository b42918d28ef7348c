/* The places where a Windows program keeps references: every sort of thread-local data, its DLLs, a
 * suspended thread's registers, and the system's fibers. */
#include <windows.h>

#include "support/objects.h"

enum { LENGTH = 100, FIBER_SIZE = 256 * 1024 };

/* ---- Data. Each function stores a word for the calling thread, and returns the one before. ----
 */

typedef void *exchange_fn(void *word);

static void *exchange_at(void *volatile *slot, void *word) {
    void *before = *slot;
    *slot = word;
    return before;
}

static void *in_variable(void *word) {
    static _Thread_local void *volatile variable;
    return exchange_at(&variable, word);
}

static void *in_aligned_variable(void *word) {
    static _Thread_local _Alignas(256) void *volatile variables[300];
    return exchange_at(&variables[299], word);
}

static DWORD slot, late_slot, fiber_slot;
static pthread_key_t key;
static HMODULE plugin;

static void *exchange_slot(DWORD index, void *word) {
    void *before = TlsGetValue(index);
    TlsSetValue(index, word);
    return before;
}

static void *in_slot(void *word) {
    return exchange_slot(slot, word);
}

static void *in_late_slot(void *word) {
    return exchange_slot(late_slot, word);
}

static void *in_fiber_slot(void *word) {
    void *before = FlsGetValue(fiber_slot);
    FlsSetValue(fiber_slot, word);
    return before;
}

static void *under_key(void *word) {
    void *before = pthread_getspecific(key);
    pthread_setspecific(key, word);
    return before;
}

static void *volatile *place_in_plugin(const char *name) {
    return ((void *volatile *(*)(void))(void *)GetProcAddress(plugin, name))();
}

static void *in_plugin(void *word) {
    return exchange_at(place_in_plugin("plugin_data"), word);
}

static void *in_variable_of_plugin(void *word) {
    return exchange_at(place_in_plugin("plugin_thread_data"), word);
}

static exchange_fn *const places[] = {in_variable,  in_aligned_variable,  in_slot,
                                      in_late_slot, in_fiber_slot,        under_key,
                                      in_plugin,    in_variable_of_plugin};

struct keeper {
    struct fixture *shared;
    int turn;
    unsigned lost; /* a bit for each place */
};

static NOINLINE void fill_places(struct fixture *f) {
    for (size_t i = 0; i < COUNT(places); i++) places[i](new_list(f, LENGTH));
    churn(f, 64 * KIB); /* in place of those, in registers */
}

static unsigned empty_places(struct fixture *f) {
    unsigned lost = 0;
    for (size_t i = 0; i < COUNT(places); i++) {
        node *list = places[i](NULL);
        lost |= (unsigned)!(loam_base(f->heap, list) && list_is_whole(list, LENGTH)) << i;
    }
    return lost;
}

static void *keep_in_places(void *arg) {
    struct keeper *keeper = arg;
    struct fixture own = attach_to(keeper->shared);
    fill_places(&own);
    scrub_stack();
    pass_turn(&keeper->turn, 1);
    await_turn(&keeper->turn, 2);
    keeper->lost = empty_places(&own);
    return NULL;
}

static void data_of_every_sort_is_a_root(struct fixture *f) {
    struct keeper keeper = {f, 0, 0};
    open_scanned(f, "");
    loam_collect(f->self, LOAM_FULL); /* so the lists are older than the DLL */
    plugin = LoadLibraryA(PLUGIN);
    assert_non_null(plugin);
    fill_places(f);
    scrub_stack();
    collect_every_way(f);
    assert_int_equal(empty_places(f), 0);
    pthread_t thread = start_thread(keep_in_places, &keeper);
    await_turn(&keeper.turn, 1);
    collect_every_way(f);
    pass_turn(&keeper.turn, 2);
    join_thread(f->self, thread);
    assert_int_equal(keeper.lost, 0);
    FreeLibrary(plugin);
}

static void *load_and_unload(void *arg) {
    struct keeper *keeper = arg;
    struct fixture own = attach_to(keeper->shared);
    for (int round = 0; round < 20; round++) {
        plugin = LoadLibraryA(PLUGIN);
        in_plugin(new_list(&own, LENGTH));
        churn(&own, 64 * KIB);
        keeper->lost += !list_is_whole(in_plugin(NULL), LENGTH);
        FreeLibrary(plugin);
    }
    pass_turn(&keeper->turn, 1);
    return NULL;
}

static void libraries_come_and_go_during_collections(struct fixture *f) {
    struct keeper keeper = {f, 0, 0};
    open_scanned(f, "");
    pthread_t thread = start_thread(load_and_unload, &keeper);
    while (!__atomic_load_n(&keeper.turn, __ATOMIC_ACQUIRE)) { /* pairs with pass_turn() */
        loam_collect(f->self, LOAM_FULL);
        Sleep(1); /* leaves the other thread a share of the heap lock */
    }
    join_thread(f->self, thread);
    assert_int_equal(keeper.lost, 0);
}

/* ---- Registers ---- */

static NOINLINE uintptr_t hidden_list(struct fixture *f) {
    uintptr_t hidden = ~(uintptr_t)new_list(f, LENGTH);
    churn(f, 64 * KIB);
    return hidden;
}

/* Spins with one list only in R12, one in XMM6, and one in the upper half of YMM7. */
static void *keep_in_registers(void *arg) {
    struct keeper *keeper = arg;
    struct fixture own = attach_to(keeper->shared);
    uintptr_t lists[] = {hidden_list(&own), hidden_list(&own), hidden_list(&own)};
    scrub_stack();
    __asm__ volatile("mov (%0), %%r12; not %%r12\n"
                     "mov 8(%0), %%rax; not %%rax; vmovq %%rax, %%xmm6\n"
                     "mov 16(%0), %%rax; not %%rax; vmovq %%rax, %%xmm7\n"
                     "vperm2f128 $8, %%ymm7, %%ymm7, %%ymm7\n"
                     "xor %%eax, %%eax\n"
                     "movl $1, (%1)\n"
                     "1: cmpl $2, (%1); jne 1b\n"
                     "mov %%r12, (%0); vmovq %%xmm6, 8(%0)\n"
                     "vextractf128 $1, %%ymm7, %%xmm7; vmovq %%xmm7, 16(%0); vzeroupper"
                     :
                     : "r"(lists), "r"(&keeper->turn)
                     : "rax", "r12", "xmm6", "xmm7", "cc", "memory");
    for (size_t i = 0; i < COUNT(lists); i++) {
        node *list = (node *)lists[i];
        keeper->lost |= (unsigned)!(loam_base(own.heap, list) && list_is_whole(list, LENGTH)) << i;
    }
    return NULL;
}

static void a_suspended_threads_registers_are_roots(struct fixture *f) {
    struct keeper keeper = {f, 0, 0};
    if (!__builtin_cpu_supports("avx")) skip();
    open_scanned(f, "");
    pthread_t thread = start_thread(keep_in_registers, &keeper);
    await_turn(&keeper.turn, 1);
    collect_every_way(f);
    pass_turn(&keeper.turn, 2);
    join_thread(f->self, thread);
    assert_int_equal(keeper.lost, 0);
}

static void *collect_on_thread(void *shared) {
    struct fixture own = attach_to(shared);
    collect_every_way(&own);
    return NULL;
}

static void *await_collections(void *shared) {
    pthread_join(start_thread(collect_on_thread, shared), NULL);
    return NULL;
}

/* Here a callee has to keep XMM6 to XMM15, so a compiler may leave a reference there over a call.
 */
static void vector_registers_that_a_callee_keeps_are_roots(struct fixture *f) {
    open_scanned(f, "");
    uintptr_t word = hidden_list(f);
    scrub_stack();
    register double kept __asm__("xmm15");
    __asm__ volatile("not %1; movq %1, %0; xor %1, %1" : "=x"(kept), "+r"(word));
    collect_every_way(f);
    loam_blocking(f->self, await_collections, f);
    __asm__ volatile("movq %1, %0" : "=r"(word) : "x"(kept));
    assert_list(f, (node *)word, LENGTH);
}

/* ---- Fibers ---- */

struct task {
    struct fixture *f;
    void *home, *own;
    loam_fiber *fiber;
    bool whole;
};

static void WINAPI run_declared(void *arg) {
    struct task *task = arg;
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    task->fiber = loam_fiber_new(task->f->self, (void *)low, high - low);
    node *volatile list = new_list(task->f, LENGTH);
    for (;;) {
        loam_fiber_switch(task->f->self, task->fiber, SwitchToFiber, task->home);
        collect_every_way(task->f);
        task->whole = loam_base(task->f->heap, list) && list_is_whole(list, LENGTH);
    }
}

static void WINAPI run_undeclared(void *arg) {
    struct task *task = arg;
    node *volatile list = new_list(task->f, LENGTH);
    collect_every_way(task->f);
    task->whole = loam_base(task->f->heap, list) && list_is_whole(list, LENGTH);
    SwitchToFiber(task->home);
}

static struct task *new_task(struct fixture *f, LPFIBER_START_ROUTINE run) {
    struct task *task = test_calloc(1, sizeof *task);
    task->f = f;
    task->home = ConvertThreadToFiber(NULL);
    task->own = CreateFiberEx(0, FIBER_SIZE, 0, run, task);
    assert_true(task->home && task->own);
    return task;
}

static void end_task(struct task *task) {
    bool whole = task->whole;
    DeleteFiber(task->own);
    ConvertFiberToThread();
    test_free(task);
    assert_true(whole);
}

static void a_declared_fiber_is_a_root_while_it_is_suspended(struct fixture *f) {
    open_scanned(f, "");
    struct task *task = new_task(f, run_declared);
    node *volatile list = new_list(f, LENGTH);
    loam_fiber_switch(f->self, NULL, SwitchToFiber, task->own);
    collect_every_way(f);
    loam_fiber_switch(f->self, NULL, SwitchToFiber, task->own);
    loam_fiber_free(f->self, task->fiber);
    end_task(task);
    assert_list(f, list, LENGTH);
}

static void a_running_fiber_needs_no_declaring(struct fixture *f) {
    open_scanned(f, "");
    struct task *task = new_task(f, run_undeclared);
    node *volatile list = new_list(f, LENGTH);
    SwitchToFiber(task->own);
    end_task(task);
    assert_list(f, list, LENGTH);
}

int main(void) {
    static const struct test tests[] = {
        TEST(data_of_every_sort_is_a_root, ANY),
        TEST(libraries_come_and_go_during_collections, DEFAULT),
        TEST(a_suspended_threads_registers_are_roots, ANY),
        TEST(vector_registers_that_a_callee_keeps_are_roots, ANY),
        TEST(a_declared_fiber_is_a_root_while_it_is_suspended, ANY),
        TEST(a_running_fiber_needs_no_declaring, ANY),
    };
    slot = TlsAlloc();
    while (late_slot < TLS_MINIMUM_AVAILABLE) late_slot = TlsAlloc();
    for (int i = 0; i < 100; i++) fiber_slot = FlsAlloc(NULL);
    for (int i = 0; i < 100; i++) pthread_key_create(&key, NULL);
    return run_under_collectors(tests, COUNT(tests));
}
