/* The memory that a heap takes follows what the program uses, down as well as up. */
#include "runtime/heap.h"
#include "support/objects.h"

#include <pthread.h>
#include <sched.h>

static loam_kind raw_kind(struct fixture *f) {
    return loam_kind_new(f->heap, "raw", LOAM_UNZEROED, NULL);
}

/* An array of untouched pieces, which the caller has to root. */
static array *new_pieces(struct fixture *f, size_t count, size_t size) {
    loam_kind raw = raw_kind(f);
    array *pieces = new_array(f, count);
    LOAM_LOCAL(f->self, pieces);
    for (size_t i = 0; i < count; i++) {
        void *piece = loam_alloc(f->self, raw, size);
        assert_non_null(piece);
        LOAM_STORE(f->self, pieces, at[i], piece);
    }
    return pieces;
}

static void a_small_heap_has_little_room(struct fixture *f) {
    open_exact(f, "");
    while (!stats_of(f).collections) churn(f, 16 * KIB);
    assert_in_range(stats_of(f).peak_heap_bytes, 256 * KIB, 2 * MIB);
}

enum { THREADS = 16, SIZES = 16 };

struct crowd {
    struct fixture *f;
    unsigned arrived, failed;
};

static void *take_one_of_each_size(void *arg) {
    struct crowd *crowd = arg;
    loam_thread *self = loam_attach(crowd->f->heap);
    for (size_t size = 1; size <= SIZES; size++)
        if (!loam_alloc(self, LOAM_BYTES, size * GRANULE)) POKE(crowd->failed, 1);
    __atomic_fetch_add(&crowd->arrived, 1, __ATOMIC_RELAXED);
    while (PEEK(crowd->arrived) < THREADS) sched_yield(); /* or another would get its runs */
    loam_detach(self);
    return NULL;
}

static void many_threads_in_a_small_heap_hold_little(struct fixture *f) {
    pthread_t threads[THREADS];
    struct crowd crowd = {.f = f};
    open_exact(f, "");
    assert_true(loam_disable(f->self));
    for (size_t size = GRANULE; size <= SIZES * (size_t)GRANULE; size += GRANULE)
        for (size_t made = 0; made < 64 * KIB; made += size)
            assert_non_null(loam_alloc(f->self, LOAM_BYTES, size));
    size_t before = f->heap->space.used_bytes;
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, take_one_of_each_size, &crowd), 0);
    for (int i = 0; i < THREADS; i++) assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_false(crowd.failed);
    assert_in_range(f->heap->space.used_bytes - before, MIB, 4 * MIB); /* whole blocks take 8 */
}

/* ---- Garbage that awaits finalization ---- */

static void what_only_finalizers_reach_earns_no_room(struct fixture *f) {
    size_t finalized = 0;
    open_exact(f, "growth=2");
    array *owner = new_array(f, 256);
    {
        LOAM_LOCAL(f->self, owner);
        assert_true(
            loam_set_finalizer(f->self, owner, count_finalized, &finalized, LOAM_UNORDERED));
        for (size_t i = 0; i < owner->length; i++) {
            void *part = loam_alloc(f->self, f->nodes, 16 * KIB);
            LOAM_STORE(f->self, owner, at[i], part);
        }
        loam_collect(f->self, LOAM_FULL);
        assert_int_equal(f->heap->attachments.resurrected_bytes, 0);
    }
    while (!loam_collect_step(f->self, MILLISECOND)) continue;
    assert_in_range(f->heap->attachments.resurrected_bytes, 4 * MIB, 4 * MIB + 4 * KIB);
    assert_in_range(f->heap->sizing.size / (1 + f->heap->collector->copy_reserve), 4 * MIB,
                    5 * MIB);
    loam_collect(f->self, LOAM_FULL); /* to which the queue is a root */
    assert_in_range(f->heap->attachments.resurrected_bytes, 4 * MIB, 4 * MIB + 4 * KIB);
    loam_run_finalizers(f->self);
    loam_collect(f->self, LOAM_FULL);
    assert_int_equal(f->heap->attachments.resurrected_bytes, 0);
}

static void finalizable_garbage_levels_off(struct fixture *f) {
    size_t finalized = 0, half = 0;
    open_exact(f, "pause=1s"); /* so that the nursery grows however slow the machine is */
    node *list = new_list(f, NODES_IN(2 * MIB));
    LOAM_LOCAL(f->self, list);
    for (size_t i = 0; i < 8192; i++) {
        void *object = loam_alloc(f->self, f->nodes, 16 * KIB);
        assert_true(
            loam_set_finalizer(f->self, object, count_finalized, &finalized, LOAM_UNORDERED));
        loam_run_finalizers(f->self);
        if (i == 4096) half = f->heap->sizing.size;
    }
    assert_in_range(max_size(half, f->heap->sizing.size), 2 * MIB, 12 * MIB);
}

/* ---- Shrinking ---- */

static void tables_shrink(struct fixture *f) {
    enum { MANY = 20000 };
    size_t finalized = 0;
    open_exact(f, "");
    node *list = new_list(f, MANY), *kept = new_node(f, 7);
    assert_true(loam_pin(f->self, kept));
    uint64_t hash = loam_hash(f->self, kept);
    for (node *each = list; each; each = each->next) {
        loam_hash(f->self, each);
        assert_true(loam_pin(f->self, each));
        assert_true(loam_set_finalizer(f->self, each, count_finalized, &finalized, LOAM_UNORDERED));
    }
    for (node *next; list; list = next) {
        next = list->next;
        loam_unpin(f->self, list);
    }
    for (int i = 0; i < 4; i++) {
        loam_collect(f->self, LOAM_FULL);
        loam_run_finalizers(f->self);
    }
    const struct attachments *attachments = &f->heap->attachments;
    const struct shards *tables[] = {&attachments->finalizers, &attachments->identities,
                                     attachments->pins};
    for (size_t i = 0; i < COUNT(tables); i++) {
        FOR_EACH_SHARD (shard, tables[i]) {
            assert_in_range(shard->buckets.count, 0, 1024);
            /* A page that has been given back reads as zero. */
            if (shard->entries.mapped > 2 * os_page_size())
                assert_null(((struct entry *)registry_at(shard, shard->entries.mapped /
                                                                    shard->entry_size / 2))
                                ->key);
        }
    }
    assert_int_equal(finalized, MANY);
    assert_node(f, kept, 7);
    assert_int_equal(loam_hash(f->self, kept), hash);
}

static void dropped_data_goes_within_a_heap_of_allocation(struct fixture *f) {
    open_exact(f, "");
    {
        array *pieces = new_pieces(f, 8, MIB);
        LOAM_LOCAL(f->self, pieces);
        loam_collect(f->self, LOAM_FULL);
        f->heap->sizing.steady = 0;
    }
    churn(f, 2 * f->heap->sizing.size);
    assert_in_range(stats_of(f).live_bytes, 0, MIB);
}

/* As if it had been so long since the last full trace. */
static void pass_time(struct fixture *f, uint64_t time) {
    world_lock(&f->heap->world, NULL);
    quiet_has_work(f->heap);
    f->heap->quiet.since -= time;
    f->heap->quiet.worked -= time;
    world_unlock(&f->heap->world);
}

static void burst(struct fixture *f, const char *options) {
    open_exact(f, options);
    array *pieces = new_pieces(f, 24, MIB);
    LOAM_LOCAL(f->self, pieces);
    loam_collect(f->self, LOAM_FULL);
}

#define HOUR (3600000 * MILLISECOND)

static void a_quiet_program_gives_its_peak_back(struct fixture *f) {
    burst(f, "");
    for (int trickle = 0; stats_of(f).heap_bytes > 4 * MIB; trickle++) {
        assert_in_range(trickle, 0, 48);
        pass_time(f, HOUR);
        assert_non_null(loam_alloc(f->self, LOAM_BYTES, 36 * KIB));
    }
}

static void trickle_and_free(struct fixture *f, const char *options, int most) {
    burst(f, options);
    for (int trickle = 0; stats_of(f).heap_bytes > 4 * MIB; trickle++) {
        assert_in_range(trickle, 0, most);
        pass_time(f, HOUR);
        f->self->looked = 0;
        for (int i = 0; i < 1024; i++) loam_free(f->self, loam_alloc(f->self, LOAM_BYTES, 16));
    }
}

static void so_does_one_that_frees_all_it_allocates(struct fixture *f) {
    trickle_and_free(f, "", 48);
}

static void and_it_goes_on_when_that_takes_many_slices(struct fixture *f) {
    trickle_and_free(f, "pause=10us", 1000);
}

static void idle_time_does_the_same(struct fixture *f) {
    burst(f, "");
    pass_time(f, HOUR);
    while (loam_step(f->self, HOUR)) continue;
    assert_in_range(stats_of(f).heap_bytes, 0, 4 * MIB);
}

static void time_brings_no_trace_that_is_dear_or_forbidden(struct fixture *f) {
    burst(f, "");
    uint64_t traces = stats_of(f).full_collections;
    pass_time(f, HOUR);
    f->heap->quiet.cost = HOUR / 50;
    churn(f, 64 * KIB);
    pass_time(f, 2 * HOUR);
    assert_true(loam_disable(f->self));
    churn(f, 64 * KIB);
    loam_step(f->self, HOUR);
    assert_int_equal(stats_of(f).full_collections, traces);
    assert_true(loam_enable(f->self));
    churn(f, 64 * KIB);
    assert_int_equal(stats_of(f).full_collections, traces + 1);
}

/* ---- The soft limit ---- */

static void churn_pieces(struct fixture *f, size_t bytes) {
    loam_kind raw = raw_kind(f);
    for (size_t made = 0; made < bytes; made += 64 * KIB)
        assert_non_null(loam_alloc(f->self, raw, 64 * KIB));
}

static void the_heap_keeps_to_a_soft_limit(struct fixture *f) {
    open_exact(f, "growth=4");
    array *pieces = new_pieces(f, 8, MIB);
    LOAM_LOCAL(f->self, pieces);
    loam_collect(f->self, LOAM_FULL);
    churn_pieces(f, 32 * MIB);
    assert_true(loam_set_options(f->self, "soft-max-heap=16m"));
    loam_collect(f->self, LOAM_FULL);
    for (int i = 0; i < 32; i++) {
        assert_in_range(stats_of(f).heap_bytes, 8 * MIB, 17 * MIB);
        churn_pieces(f, MIB);
    }
}

static void a_nursery_fits_in_what_the_old_objects_leave(struct fixture *f) {
    open_exact(f, "soft-max-heap=16m,min-heap=16m");
    loam_collect(f->self, LOAM_FULL);
    {
        assert_true(loam_disable(f->self));
        array *pieces = new_pieces(f, 250, 63 * KIB);
        LOAM_LOCAL(f->self, pieces);
        assert_true(loam_enable(f->self));
        loam_collect(f->self, LOAM_MINOR);
    }
    for (int i = 0; i < 64; i++) {
        churn_pieces(f, 64 * KIB);
        assert_in_range(f->heap->space.used_bytes, 0, 16 * MIB + 384 * KIB);
    }
}

static void holes_count_towards_a_soft_limit(struct fixture *f) {
    enum { PIECES = 12 * 1024, KEPT_ONE_IN = 8 };
    open_exact(f, "soft-max-heap=16m,min-heap=16m");
    array *pieces = new_pieces(f, PIECES, KIB);
    LOAM_LOCAL(f->self, pieces);
    for (size_t i = 0; i < PIECES; i++)
        if (i % KEPT_ONE_IN) LOAM_STORE(f->self, pieces, at[i], NULL);
    loam_collect(f->self, LOAM_FULL);
    churn_pieces(f, 32 * MIB);
    assert_in_range(stats_of(f).peak_heap_bytes, 12 * MIB, 17 * MIB);
}

/* Each piece outlives a nursery or two, so cycles have to find it. */
static void cycles_keep_near_a_soft_limit(struct fixture *f) {
    enum { PIECES = 2048 };
    open_exact(f, "soft-max-heap=16m,pause=1s");
    loam_kind raw = raw_kind(f);
    array *pieces = new_array(f, PIECES);
    LOAM_LOCAL(f->self, pieces);
    for (size_t i = 0; i < 16 * (size_t)PIECES; i++) {
        void *piece = loam_alloc(f->self, raw, 4 * KIB);
        LOAM_STORE(f->self, pieces, at[i % PIECES], piece);
    }
    assert_in_range(stats_of(f).peak_heap_bytes, 8 * MIB, 21 * MIB);
}

static void a_soft_limit_that_is_too_low_neither_fails_nor_thrashes(struct fixture *f) {
    open_exact(f, "soft-max-heap=64k");
    churn_pieces(f, 4 * MIB);
    assert_in_range(stats_of(f).full_collections, 0, 32);
    array *pieces = new_pieces(f, 16, MIB);
    LOAM_LOCAL(f->self, pieces);
    loam_collect(f->self, LOAM_FULL);
    uint64_t before = stats_of(f).full_collections;
    churn_pieces(f, 16 * MIB);
    assert_in_range(stats_of(f).full_collections - before, 0, 20);
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(a_small_heap_has_little_room, "marksweep"),
        TEST_UNDER(many_threads_in_a_small_heap_hold_little, "marksweep"),
        TEST(what_only_finalizers_reach_earns_no_room, ANY),
        TEST_UNDER(finalizable_garbage_levels_off, "incremental"),
        TEST(tables_shrink, ANY),
        TEST(dropped_data_goes_within_a_heap_of_allocation, COPIES),
        TEST(a_quiet_program_gives_its_peak_back, ANY),
        TEST(so_does_one_that_frees_all_it_allocates, ANY),
        TEST_UNDER(and_it_goes_on_when_that_takes_many_slices, "incremental"),
        TEST(idle_time_does_the_same, ANY),
        TEST_UNDER(time_brings_no_trace_that_is_dear_or_forbidden, "marksweep"),
        TEST(the_heap_keeps_to_a_soft_limit, ANY),
        TEST(a_nursery_fits_in_what_the_old_objects_leave, DEFAULT),
        TEST_UNDER(holes_count_towards_a_soft_limit, "marksweep"),
        TEST_UNDER(cycles_keep_near_a_soft_limit, "incremental"),
        TEST(a_soft_limit_that_is_too_low_neither_fails_nor_thrashes, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
