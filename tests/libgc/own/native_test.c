/* loam.h on the drop-in's heap, through gc_loam.h. */
#include "isolate.h"

#include <dlfcn.h>
#include <gc/gc_disclaim.h>
#include <gc/gc_loam.h>
#include <gc/gc_mark.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 * 1024 };

typedef struct entry {
    uintptr_t number;
    struct cell *cell;
} entry;

static entry *volatile entries[N];

static loam_thread *attach(void) {
    return loam_attach(GC_get_loam_heap());
}

/* Each entry refers to one of libgc's objects, and has the address of another as its number. */
static NOINLINE void make_entries(loam_kind kind) {
    assert_true(kind);
    for (int i = 0; i < N; i++) {
        entries[i] = loam_alloc(attach(), kind, sizeof(entry));
        entries[i]->cell = GC_NEW(struct cell);
        entries[i]->cell->id = i;
        entries[i]->number = (uintptr_t)GC_NEW(struct cell);
        watch(i, (void *)entries[i]->number);
    }
}

static void check_entries(void) {
    churn();
    assert_most(count_dead());
    for (int i = 0; i < N; i++) assert_int_equal(entries[i]->cell->id, i);
}

static void an_exact_kind_keeps_only_what_its_fields_refer_to(void) {
    loam_heap *heap = GC_get_loam_heap();
    loam_kind kind = LOAM_KIND(heap, 0, entry, cell);
    make_entries(kind);
    check_entries();
    assert_int_equal(GC_size(entries[0]), sizeof(entry));
    assert_int_equal(loam_kind_of(heap, entries[0]), kind);
    assert_ptr_equal(loam_base(heap, &entries[0]->cell->pad), entries[0]->cell);
}

static void trace_entry(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)size;
    loam_trace(tracer, (char *)object + (uintptr_t)data);
}

/* A finalized object makes the drop-in look at the data of every kind. */
static void a_traced_kind_gets_its_own_data(void) {
    loam_heap *heap = GC_get_loam_heap();
    GC_init_finalized_malloc();
    assert_false(loam_kind_new_traced(heap, "entry", 0, NULL, NULL));
    assert_mentions(loam_error(), "no callback");
    make_entries(
        loam_kind_new_traced(heap, "entry", 0, trace_entry, (void *)offsetof(entry, cell)));
    check_entries();
}

static void objects_stay_in_place_and_need_no_barrier(void) {
    setenv("LOAM_OPTIONS", "collector=appel", true);
    static entry **table;
    static GC_hidden_pointer places[N];
    loam_heap *heap = GC_get_loam_heap();
    loam_kind kind = LOAM_KIND(heap, LOAM_MOVABLE | LOAM_BARRIERED, entry, cell);
    table = calloc(N, sizeof(entry *));
    assert_true(loam_add_roots(attach(), table, N * sizeof(entry *), 0));
    for (int i = 0; i < N; i++)
        places[i] = GC_HIDE_POINTER(table[i] = loam_alloc(attach(), kind, sizeof(entry)));
    churn();
    for (int i = 0; i < N; i++) (table[i]->cell = GC_NEW(struct cell))->id = i;
    for (GC_word until = GC_get_gc_no() + 3; GC_get_gc_no() < until;) GC_NEW(struct cell)->id = -1;
    for (int i = 0; i < N; i++) {
        assert_ptr_equal(table[i], GC_REVEAL_POINTER(places[i]));
        assert_int_equal(table[i]->cell->id, i);
    }
}

static int finalized;

static void count_finalized(void *object, void *data) {
    finalized += data == &finalized && GC_base(object) == object;
}

enum way { PLAINLY, ALIGNED, IN_A_BATCH, WAYS };

static void *allocate_bytes(enum way way, size_t size) {
    void *object = NULL;
    if (way == PLAINLY) return loam_alloc(attach(), LOAM_BYTES, size);
    if (way == ALIGNED) return loam_alloc_aligned(attach(), LOAM_BYTES, size, 64);
    return loam_alloc_many(attach(), LOAM_BYTES, size, &object, 1) ? object : NULL;
}

static NOINLINE void drop_finalizable(size_t size) {
    finalized = 0;
    GC_disable();
    for (int i = 0; i < N; i++)
        GC_REGISTER_FINALIZER(allocate_bytes(PLAINLY, size), count_finalized, &finalized, NULL,
                              NULL);
    GC_enable();
}

/* A minor collection that runs out of time promotes the objects. They then wait for a cycle, which
 * may come only after 16 heaps' worth of allocation, however many collections that is. */
static void each_way_to_allocate_runs_finalizers(void) {
    enum { SIZE = 200, MOST = N - N / 8 };
    for (enum way way = 0; way < WAYS; way++) {
        drop_finalizable(16);
        for (size_t bytes = 0; finalized < MOST && bytes < 1024 * MIB; bytes += SIZE)
            allocate_bytes(way, SIZE);
        assert_true(finalized >= MOST);
    }
}

static void at_the_limit_finalizers_make_room(void) {
    GC_set_max_heap_size(24 * MIB);
    for (enum way way = 0; way < WAYS; way++) {
        GC_gcollect();
        drop_finalizable(16 * MIB / N);
        void *large = allocate_bytes(way, 12 * MIB);
        assert_non_null(large);
        GC_FREE(large);
    }
    assert_null(allocate_bytes(PLAINLY, 32 * MIB));
}

static void disabling_holds_off_collections(void) {
    GC_disable();
    GC_word before = GC_get_gc_no();
    for (int i = 0; i < 64; i++) assert_non_null(loam_alloc(attach(), LOAM_BYTES, MIB));
    assert_int_equal(GC_get_gc_no(), before);
}

static void weak_references_see_objects_of_libgc(void) {
    static loam_weak *volatile weak[2 * N];
    static struct cell *volatile kept[N];
    fill(kept, N);
    for (int i = 0; i < N; i++) {
        weak[i] = loam_weak_new(attach(), kept[i]);
        weak[N + i] = loam_weak_new(attach(), GC_NEW(struct cell));
    }
    churn();
    int cleared = 0;
    for (int i = 0; i < N; i++) {
        assert_ptr_equal(loam_weak_get(attach(), weak[i], NULL), kept[i]);
        cleared += !loam_weak_get(attach(), weak[N + i], NULL);
    }
    assert_most(cleared);
}

/* ---- Fibers and threads ---- */

static ucontext_t home, away;
static loam_fiber *fiber;
static int lost_on_fiber = -1;

static void go_home(void *unused) {
    (void)unused;
    swapcontext(&away, &home);
}

static void go_away(void *unused) {
    (void)unused;
    swapcontext(&home, &away);
}

static void run_fiber(void) {
    struct cell *volatile cells[N];
    fill(cells, N);
    for (int i = 0; i < N; i++) watch(i, cells[i]);
    loam_fiber_switch(attach(), fiber, go_home, NULL);
    churn();
    lost_on_fiber = lost(cells, N);
    loam_fiber_switch(attach(), fiber, go_home, NULL);
}

static void a_declared_fiber_is_a_root_until_it_is_freed(void) {
    struct cell *volatile cells[N];
    void *stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fill(cells, N);
    assert_non_null(fiber = loam_fiber_new(attach(), stack, STACK_BYTES));
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(&away, run_fiber, 0);
    for (int turn = 0; turn < 2; turn++) {
        loam_fiber_switch(attach(), NULL, go_away, NULL);
        churn();
    }
    assert_int_equal(lost_on_fiber + lost(cells, N) + count_dead(), 0);
    loam_fiber_free(attach(), fiber);
    churn();
    assert_most(count_dead());
}

static void *attach_and_ask(void *unused) {
    struct GC_stack_base base;
    bool known = !GC_thread_is_registered() && attach() && GC_thread_is_registered();
    return known && GC_get_my_stackbottom(&base) == attach() && base.mem_base ? &home : unused;
}

#undef pthread_create

static void attaching_registers_the_thread(void) {
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, attach_and_ask, NULL), 0);
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_non_null(result);
    assert_null(loam_attach((loam_heap *)&home));
    assert_mentions(loam_error(), "GC_get_loam_heap");
}

static void no_name_of_libloam_is_taken(void) {
    assert_non_null(dlsym(RTLD_DEFAULT, "GC_loam_fiber_new"));
    assert_null(dlsym(RTLD_DEFAULT, "loam_fiber_new"));
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM_UNSTARTED(an_exact_kind_keeps_only_what_its_fields_refer_to),
        ONLY_LOAM(a_traced_kind_gets_its_own_data),
        ONLY_LOAM_UNSTARTED(objects_stay_in_place_and_need_no_barrier),
        ONLY_LOAM(each_way_to_allocate_runs_finalizers),
        ONLY_LOAM(at_the_limit_finalizers_make_room),
        ONLY_LOAM(disabling_holds_off_collections),
        ONLY_LOAM(weak_references_see_objects_of_libgc),
        ONLY_LOAM(a_declared_fiber_is_a_root_until_it_is_freed),
        ONLY_LOAM(attaching_registers_the_thread),
        ONLY_LOAM(no_name_of_libloam_is_taken),
    };
    return run_isolated(tests, COUNT(tests));
}
