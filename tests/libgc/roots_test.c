/* Which memory is a root, and which offsets make a reference. */
#include "isolate.h"

#include <gc/gc_mark.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <ucontext.h>

static struct cell *volatile statics[N];

static NOINLINE void fill_and_watch(struct cell *volatile *slots) {
    fill(slots, N);
    for (int i = 0; i < N; i++) watch(i, slots[i]);
}

static struct cell *volatile *map_slots(size_t size) {
    void *slots = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(slots, MAP_FAILED);
    return slots;
}

static void assert_kept(void) {
    churn();
    assert_int_equal(count_dead(), 0);
}

static void assert_dropped(void) {
    churn();
    assert_most(count_dead());
}

static void ranges_are_roots_until_a_region_that_holds_them_is_removed(void) {
    struct cell *volatile *slots = map_slots(MIB);
    for (int i = 0; i < N; i += 2) GC_add_roots((void *)(slots + i), (void *)(slots + i + 2));
    GC_add_roots((void *)slots, (void *)(slots + 1));
    fill_and_watch(slots);
    GC_remove_roots((void *)(slots + 1), (void *)(slots + 3));
    assert_kept();
    GC_remove_roots((void *)slots, (char *)slots + MIB);
    assert_dropped();
    GC_add_roots((void *)slots, (void *)(slots + N));
    fill_and_watch(slots);
    GC_clear_roots();
    assert_dropped();
}

static void excluded_memory_is_never_read(void) {
    char *range = (char *)map_slots(3 * MIB);
    mprotect(range + MIB, MIB, PROT_NONE);
    GC_exclude_static_roots(range + MIB + 8192, range + 2 * MIB);
    GC_exclude_static_roots(range + MIB, range + MIB + 8192);
    GC_add_roots(range, range + 3 * MIB);
    fill_and_watch((struct cell *volatile *)(range + 2 * MIB));
    assert_kept();
    GC_exclude_static_roots((void *)statics, (void *)(statics + N));
    fill_and_watch(statics);
    assert_dropped();
}

static void exclusions_may_overlap_and_be_cleared(void) {
    for (int i = N - 4; i >= 0; i -= 4)
        GC_exclude_static_roots((void *)(statics + i), (void *)(statics + i + 2));
    GC_exclude_static_roots((void *)(statics + 1), (void *)(statics + N));
    fill_and_watch(statics);
    assert_dropped();
    GC_clear_exclusion_table();
    fill_and_watch(statics);
    assert_kept();
}

static void no_dls_drops_static_data_even_after_the_start(void) {
    fill_and_watch(statics);
    assert_kept();
    assert_true(GC_is_tmp_root((void *)statics));
    GC_set_no_dls(1);
    assert_dropped();
    assert_false(GC_is_tmp_root((void *)statics));
}

static int is_not_plugin(const char *name, void *start, size_t size) {
    (void)start, (void)size;
    return !strstr(name, strrchr(PLUGIN, '/') + 1);
}

static void a_filter_leaves_out_a_library(void) {
    fill_and_watch(dlsym(dlopen(PLUGIN, RTLD_NOW), "plugin_slots"));
    assert_kept();
    GC_register_has_static_roots_callback(is_not_plugin);
    assert_dropped();
}

static void without_interior_pointers_only_displacements_and_stacks_count(void) {
    char *volatile on_stack[N];
    static char *volatile tagged[N];
    GC_set_all_interior_pointers(0);
    GC_INIT();
    GC_register_displacement(3);
    for (int i = 0; i < N; i++) watch(i, tagged[i] = (char *)GC_malloc(32) + 3);
    assert_kept();
    for (int i = 0; i < N; i++) on_stack[i] = ++tagged[i];
    assert_kept();
    for (int i = 0; i < N; i++) on_stack[i] = NULL;
    assert_dropped();
    assert_null(on_stack[0]);
}

static GC_push_other_roots_proc earlier_push;
static struct cell *volatile *outside;
static int starts, pushes;

static void note_start(void) {
    assert_int_equal(starts++, pushes);
}

static void push_outside(void) {
    void *volatile passing[N / 4];
    assert_int_equal(++pushes, starts);
    GC_push_all((void *)outside, (void *)(outside + N / 4));
    GC_push_conditional((void *)(outside + N / 4), (void *)(outside + N / 2), 1);
    for (int i = 0; i < N / 4; i++) {
        passing[i] = outside[N / 2 + i];
        if (outside[N - 1 - i]) GC_set_mark_bit(outside[N - 1 - i]);
    }
    GC_push_all_eager((void *)passing, (void *)(passing + N / 4));
    for (int i = 0; i < N / 4; i++) passing[i] = NULL;
    earlier_push();
}

static void other_roots_are_pushed_once_after_the_start_callback(void) {
    GC_word before = GC_get_gc_no();
    outside = map_slots(MIB);
    earlier_push = GC_get_push_other_roots();
    GC_set_start_callback(note_start);
    GC_set_push_other_roots(push_outside);
    fill_and_watch(outside);
    assert_kept();
    assert_int_equal(pushes, GC_get_gc_no() - before);
}

static void *thread_slots_of(void *library) {
    return ((void *(*)(void))dlsym(library, "plugin_thread_slots"))();
}

static void per_thread_data_of_every_sort_is_a_root(void) {
    pthread_key_t keys[N];
    fill_and_watch(thread_slots_of(dlopen(PLUGIN, RTLD_NOW)));
    assert_kept();
    for (int i = 0; i < N; i++) {
        assert_int_equal(pthread_key_create(&keys[i], NULL), 0);
        pthread_setspecific(keys[i], GC_malloc(16));
        watch(i, pthread_getspecific(keys[i]));
    }
    assert_kept();
}

static atomic_bool done;

static void *load_and_unload(void *unused) {
    for (int round = 0; round < 100; round++) {
        void *library = dlopen(PLUGIN, RTLD_NOW);
        struct cell *volatile *slots =
            round % 2 ? dlsym(library, "plugin_slots") : thread_slots_of(library);
        fill(slots, N);
        for (int i = 0; i < 2000; i++) GC_NEW(struct cell)->id = -1;
        assert_int_equal(lost(slots, N), 0);
        dlclose(library);
    }
    done = true;
    return unused;
}

static void libraries_come_and_go_while_another_thread_collects(void) {
    pthread_t loader;
    assert_int_equal(pthread_create(&loader, NULL, load_and_unload, NULL), 0);
    for (int i = 0; i < 500 && !done; i++) {
        GC_gcollect();
        sched_yield();
    }
    pthread_join(loader, NULL);
}

static void collect_here(void) {
    struct cell *volatile slots[N];
    fill(slots, N);
    churn();
    assert_int_equal(lost(slots, N), 0);
    done = true;
}

static void collect_in_handler(int number) {
    (void)number;
    collect_here(); /* NOLINT(bugprone-signal-handler): raise() runs it at a known point */
}

static void a_collection_may_start_on_a_signal_stack(void) {
    struct cell *volatile slots[N];
    stack_t stack = {.ss_sp = (void *)map_slots(MIB), .ss_size = MIB};
    struct sigaction action = {.sa_handler = collect_in_handler, .sa_flags = SA_ONSTACK};
    assert_int_equal(sigaltstack(&stack, NULL) | sigaction(SIGUSR1, &action, NULL), 0);
    fill(slots, N);
    raise(SIGUSR1);
    assert_true(done);
    assert_int_equal(lost(slots, N), 0);
}

static void a_collection_may_start_on_a_coroutine_that_nobody_declared(void) {
    static ucontext_t caller, coroutine;
    struct cell *volatile slots[N];
    void *volatile stacks[] = {(void *)map_slots(MIB), malloc(MIB), GC_malloc_atomic(MIB)};
    fill(slots, N);
    for (volatile size_t i = 0; i < COUNT(stacks); i++) {
        done = false;
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = MIB};
        coroutine.uc_link = &caller;
        makecontext(&coroutine, collect_here, 0);
        swapcontext(&caller, &coroutine);
        assert_true(done);
    }
    assert_int_equal(lost(slots, N), 0);
    free(stacks[1]);
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM(ranges_are_roots_until_a_region_that_holds_them_is_removed),
        CONTRACT(excluded_memory_is_never_read),
        ONLY_LOAM(exclusions_may_overlap_and_be_cleared),
        CONTRACT(no_dls_drops_static_data_even_after_the_start),
        CONTRACT(a_filter_leaves_out_a_library),
        CONTRACT_UNSTARTED(without_interior_pointers_only_displacements_and_stacks_count),
        CONTRACT(other_roots_are_pushed_once_after_the_start_callback),
        ONLY_LOAM(per_thread_data_of_every_sort_is_a_root),
        ONLY_LOAM(libraries_come_and_go_while_another_thread_collects),
        ONLY_LOAM(a_collection_may_start_on_a_signal_stack),
        ONLY_LOAM(a_collection_may_start_on_a_coroutine_that_nobody_declared),
    };
    return run_isolated(tests, COUNT(tests));
}
