/* The hook after marking, and the walk over every object. */
#include "support/objects.h"

#include <string.h>

enum { MOST = 1500 };

/* A table that the collector knows nothing of. Each entry points into the object of its number. */
static struct side_table {
    intptr_t *values[MOST];
    size_t count, swept; /* those below `swept` were there at the hook's last call */
    size_t calls, minors;
    uintptr_t tag;
} side;

static void sweep_side(loam_heap *heap, loam_collection what, void *data) {
    (void)data;
    side.calls++;
    side.minors += what == LOAM_MINOR;
    for (size_t i = what == LOAM_MINOR ? side.swept : 0; i < side.count; i++) {
        if (!side.values[i]) continue;
        uintptr_t now = (uintptr_t)loam_survivor(heap, (char *)side.values[i] + side.tag);
        if (!now) assert_int_equal(*side.values[i], i); /* the dead are intact */
        side.values[i] = now ? (intptr_t *)(now - side.tag) : NULL;
    }
    side.swept = side.count;
    assert_ptr_equal(loam_survivor(heap, &side), &side);
    assert_null(loam_survivor(heap, NULL));
}

static void assert_side(struct fixture *f, const array *kept) {
    for (size_t i = 0; i < side.count; i++) {
        if (kept->at[i]) assert_ptr_equal(side.values[i], &((node *)kept->at[i])->value);
        if (side.values[i]) assert_node(f, loam_base(f->heap, side.values[i]), (long)i);
    }
}

static void a_table_that_the_hook_sweeps_is_always_right(struct fixture *f) {
    const char *const options[] = {"nursery=64k,verify", "stress=997,tags=0.3",
                                   "pause=100us,nursery=64k", small_increments(f)};
    for (size_t round = 0; round < COUNT(options); round++) {
        open_exact(f, options[round]);
        side = (struct side_table){.tag = round == 1 ? 3 : 0};
        loam_on_marked(f->heap, sweep_side, NULL);
        array *kept = new_array(f, MOST);
        LOAM_LOCAL(f->self, kept);
        for (size_t i = 0; i < MOST; i++) {
            node *object = new_node(f, (long)i);
            side.values[side.count++] = &object->value;
            LOAM_STORE(f->self, kept, at[i], object);
            if (i % 3) LOAM_STORE(f->self, kept, at[i * 7919 % (i + 1)], NULL);
            churn(f, 256);
            if (i % 100 == 0) loam_collect(f->self, i % 500 ? LOAM_MINOR : LOAM_RELEASE);
            if (i % 10 == 0 && i > MOST - 200) loam_collect_step(f->self, 0);
            if (i % 50 == 0) assert_side(f, kept);
        }
        for (int i = 0; i < 2; i++)
            while (!loam_collect_step(f->self, 0)) assert_side(f, kept);
        assert_side(f, kept);
        for (size_t i = 0; i < MOST; i++) assert_true(!side.values[i] == !kept->at[i]);
    }
}

static void a_minor_collection_says_so(struct fixture *f) {
    open_exact(f, "pause=1ms");
    side = (struct side_table){0};
    collect_every_way(f);
    loam_on_marked(f->heap, sweep_side, NULL);
    new_node(f, 0);
    loam_collect(f->self, LOAM_MINOR);
    assert_true(side.calls == 1 && side.minors == 1);
    loam_collect(f->self, LOAM_FULL);
    assert_true(side.calls > 1 && side.minors == 1);
    loam_on_marked(f->heap, NULL, NULL);
    side.calls = 0;
    collect_every_way(f);
    assert_int_equal(side.calls, 0);
}

static void what_a_finalizer_or_a_pin_keeps_survives(struct fixture *f) {
    size_t finalized = 0;
    open_exact(f, "");
    side = (struct side_table){.count = 2};
    loam_on_marked(f->heap, sweep_side, NULL);
    node *object = new_node(f, 0);
    side.values[0] = &object->value;
    assert_true(loam_set_finalizer(f->self, object, count_finalized, &finalized, LOAM_UNORDERED));
    intptr_t *bytes = loam_alloc(f->self, LOAM_BYTES, 32);
    side.values[1] = &bytes[2];
    assert_true(loam_pin(f->self, bytes));
    *side.values[1] = 1;
    loam_collect(f->self, LOAM_FULL);
    assert_true(side.values[0] && side.values[1]);
    assert_int_equal(loam_run_finalizers(f->self), 1);
    assert_true(loam_unpin(f->self, bytes));
    loam_collect(f->self, LOAM_FULL);
    assert_true(!side.values[0] && !side.values[1]);
}

/* The hook may be set at any step, and is never told less than has died. */
static void a_hook_that_is_set_during_a_cycle_misses_nothing(struct fixture *f) {
    for (int steps = 0; steps < 8; steps++) {
        open_exact(f, "pause=100us");
        side = (struct side_table){0};
        node *object = new_node(f, 0);
        LOAM_LOCAL(f->self, object);
        collect_every_way(f);
        for (int i = 0; i < steps; i++) loam_collect_step(f->self, 0);
        loam_on_marked(f->heap, sweep_side, NULL);
        side.values[side.count++] = &object->value;
        object = NULL;
        while (side.values[0]) {
            assert_node(f, loam_base(f->heap, side.values[0]), 0);
            loam_collect_step(f->self, 0);
        }
    }
}

/* ---- Walking ---- */

struct census {
    struct fixture *f;
    unsigned seen[MOST];
    size_t others, calls, most;
    bool meddles;
    array *kept;
};

static bool count_object(void *object, loam_kind kind, size_t size, void *data) {
    struct census *census = data;
    struct fixture *f = census->f;
    if (census->meddles && census->calls == 1) {
        census->kept = NULL;
        collect_every_way(f);
    }
    assert_ptr_equal(loam_base(f->heap, object), object);
    assert_int_equal(loam_kind_of(f->heap, object), kind);
    assert_int_equal(loam_size(f->heap, object), size);
    if (kind == f->nodes)
        census->seen[((node *)object)->value]++;
    else
        census->others++;
    return ++census->calls != census->most;
}

static void populate(struct fixture *f, struct census *census) {
    *census = (struct census){.f = f};
    assert_true(LOAM_GLOBAL(f->self, census->kept));
    census->kept = new_array(f, 8 * KIB);
    for (long i = 0; i < MOST; i++) {
        node *object = new_node(f, i);
        if (i % 2) LOAM_STORE(f->self, census->kept, at[i], object);
        if (i == MOST / 2) loam_collect(f->self, LOAM_MINOR);
    }
}

static void a_walk_meets_each_live_object_once(struct fixture *f) {
    static struct census census;
    for (int meddles = 0; meddles < 2; meddles++) {
        open_exact(f, "verify");
        assert_true(loam_walk(f->self, count_object, NULL));
        populate(f, &census);
        census.meddles = meddles;
        loam_collect_step(f->self, 0);
        assert_true(loam_walk(f->self, count_object, &census));
        for (long i = 0; i < MOST; i++) assert_int_equal(census.seen[i], i % 2);
        assert_int_equal(census.others, 1);
        census.kept = NULL;
        assert_int_equal(survivors(f), 0);
    }
}

static void a_walk_ends_when_it_is_told_to(struct fixture *f) {
    static struct census census;
    open_exact(f, "");
    populate(f, &census);
    census.most = 5;
    assert_false(loam_walk(f->self, count_object, &census));
    assert_int_equal(census.calls, 5);
    census.kept = NULL;
    assert_int_equal(survivors(f), 0);
}

/* The new objects would take the cells of those that the walk has yet to come to. */
static bool replace_all(void *object, loam_kind kind, size_t size, void *data) {
    struct census *census = data;
    struct fixture *f = census->f;
    (void)size;
    if (kind != f->nodes) return true;
    assert_in_range(((node *)object)->value, 0, MOST);
    for (size_t i = 0; !census->calls && i < MOST; i++) {
        node *old = census->kept->at[i];
        LOAM_STORE(f->self, census->kept, at[i], NULL);
        assert_true(loam_free(f->self, old));
        LOAM_STORE(f->self, census->kept, at[i], new_node(f, -1));
    }
    return ++census->calls;
}

static void a_walk_leaves_out_what_is_freed_or_made_meanwhile(struct fixture *f) {
    static struct census census;
    open_exact(f, "");
    populate(f, &census);
    assert_true(loam_walk(f->self, replace_all, &census));
    assert_int_equal(census.calls, 1);
}

static bool count_any(void *object, loam_kind kind, size_t size, void *count) {
    (void)object, (void)kind, (void)size;
    return ++*(size_t *)count;
}

static size_t walked;

static void walk_in_finalizer(loam_thread *self, void *object, void *next) {
    (void)object;
    assert_true(loam_release(self, *(node **)next)); /* it dies only once this has returned */
    assert_true(loam_walk(self, count_any, &walked));
}

static void a_walk_leaves_out_what_has_been_released(struct fixture *f) {
    open_exact(f, "counted");
    node *first = loam_retain(f->self, new_node(f, 1)),
         *next = loam_retain(f->self, new_node(f, 2));
    assert_true(loam_set_finalizer(f->self, first, walk_in_finalizer, &next, LOAM_UNORDERED));
    walked = 0;
    assert_true(loam_release(f->self, first));
    assert_int_equal(walked, 1);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_table_that_the_hook_sweeps_is_always_right, ANY),
        TEST(a_minor_collection_says_so, GENERATIONS),
        TEST(what_a_finalizer_or_a_pin_keeps_survives, ANY),
        TEST(a_hook_that_is_set_during_a_cycle_misses_nothing, STEPS),
        TEST(a_walk_meets_each_live_object_once, ANY),
        TEST(a_walk_ends_when_it_is_told_to, DEFAULT),
        TEST(a_walk_leaves_out_what_is_freed_or_made_meanwhile, ANY),
        TEST_UNDER(a_walk_leaves_out_what_has_been_released, "refcount"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
