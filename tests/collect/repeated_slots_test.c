/* A slot may be reported any number of times, by any means. Its target is moved once, counted once,
 * and still dies when it should. */
#include "support/objects.h"

enum { HOLDERS = 600, WIDE = 40 * KIB };

typedef struct holder {
    const loam_layout *type;
    node *first, *second;
} holder;

enum { FIRST = offsetof(holder, first), SECOND = offsetof(holder, second) };

static const uint32_t repeated_offsets[] = {FIRST, SECOND, FIRST, FIRST, SECOND};
static const uint32_t twice_zero[] = {0, 0};
static const loam_layout unions = {.fields = repeated_offsets, .field_count = 5};
static const loam_layout fields_in_the_tail = {.fields = repeated_offsets,
                                               .field_count = 2,
                                               .tail_fields = twice_zero,
                                               .tail_field_count = 2,
                                               .tail_start = FIRST,
                                               .tail_stride = sizeof(void *)};

static void report_repeatedly(loam_tracer *tracer, node **slot) {
    for (int i = 0; i < 3; i++) loam_trace(tracer, slot);
}

static void report_through_a_copy(loam_tracer *tracer, node **slot) {
    for (int i = 0; i < 2; i++) {
        node *copy = *slot;
        loam_trace(tracer, &copy);
        *slot = copy;
    }
}

static void report_itself_and_a_copy(loam_tracer *tracer, node **slot) {
    loam_trace(tracer, slot);
    report_through_a_copy(tracer, slot);
    loam_trace(tracer, slot);
}

static void report_as_a_range_too(loam_tracer *tracer, node **slot) {
    loam_trace_range(tracer, slot, sizeof(void *));
    loam_trace(tracer, slot);
    loam_trace_range(tracer, slot, sizeof(void *));
}

/* The temporary is not in the callback's frame, and stands for one slot after another. */
static void report_through_a_scratch_word(loam_tracer *tracer, node **slot) {
    static _Thread_local node *scratch;
    scratch = *slot;
    loam_trace(tracer, &scratch);
    *slot = scratch;
}

static struct way {
    void (*report)(loam_tracer *tracer, node **slot);
} ways[] = {{report_repeatedly},
            {report_through_a_copy},
            {report_itself_and_a_copy},
            {report_as_a_range_too},
            {report_through_a_scratch_word}};

static void trace_holder(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)size;
    const struct way *way = data;
    way->report(tracer, &((holder *)object)->first);
    way->report(tracer, &((holder *)object)->second);
    way->report(tracer, &((holder *)object)->first);
}

/* Leaves a hole below the node, so that sliding it twice takes it too far. */
static node *node_above_a_hole(struct fixture *f, long value) {
    new_node(f, -1);
    return new_node(f, value);
}

/* Pairs of holders share a node. One of each pair dies, then the other lets go. */
static void share_and_drop(struct fixture *f, loam_kind kind, const loam_layout *type,
                           size_t size) {
    size_t count = size > KIB ? 8 : HOLDERS;
    holder *holders[HOLDERS] = {0};
    assert_int_not_equal(kind, 0);
    assert_true(loam_add_roots(f->self, holders, sizeof holders, 0));
    for (size_t i = 0; i < count; i++) {
        holders[i] = loam_alloc(f->self, kind, size);
        holders[i]->type = type;
        if (i == count / 2) loam_collect(f->self, LOAM_FULL); /* half are old when stored into */
    }
    for (size_t i = 0; i < count; i += 2) {
        LOAM_STORE(f->self, holders[i], first, node_above_a_hole(f, (long)i));
        LOAM_STORE(f->self, holders[i + 1], first, holders[i]->first);
        LOAM_STORE(f->self, holders[i + 1], second, holders[i]->first);
    }
    for (int round = 0; round < 2; round++) {
        collect_every_way(f);
        for (size_t i = 0; i < count; i += 2) {
            assert_node(f, holders[i]->first, (long)i);
            if (holders[i + 1]) assert_ptr_equal(holders[i + 1]->second, holders[i]->first);
            holders[i + 1] = NULL;
        }
    }
    assert_int_equal(survivors(f), count);
    for (size_t i = 0; i < count; i += 2) LOAM_STORE(f->self, holders[i], first, NULL);
    assert_int_equal(survivors(f), count / 2);
    assert_true(loam_remove_roots(f->self, holders));
}

static const unsigned freedoms[] = {LOAM_BARRIERED | LOAM_MOVABLE, LOAM_BARRIERED, LOAM_MOVABLE, 0};

static void by_a_trace_callback(struct fixture *f) {
    open_exact(f, small_increments(f));
    for (struct way *way = ways; way < ways + COUNT(ways); way++) {
        for (size_t i = 0; i < COUNT(freedoms); i++) {
            loam_kind kind = loam_kind_new_traced(f->heap, "held", freedoms[i], trace_holder, way);
            share_and_drop(f, kind, NULL, sizeof(holder));
            if (i == 0) share_and_drop(f, kind, NULL, WIDE);
        }
    }
}

static void by_a_type_block(struct fixture *f) {
    open_exact(f, small_increments(f));
    for (size_t i = 0; i < COUNT(freedoms); i++) {
        loam_kind kind = loam_kind_new(f->heap, "typed", freedoms[i] | LOAM_TYPED, NULL);
        share_and_drop(f, kind, &unions, sizeof(holder));
        share_and_drop(f, kind, &fields_in_the_tail, sizeof(holder));
        share_and_drop(f, kind, &fields_in_the_tail, WIDE);
    }
}

static node *roots[HOLDERS];

static void fill_roots_and_collect(struct fixture *f) {
    for (long i = 0; i < HOLDERS; i++) roots[i] = node_above_a_hole(f, i);
    for (long step = 1; step <= 4; step *= 2) {
        collect_every_way(f);
        assert_int_equal(survivors(f), HOLDERS / step);
        for (long i = 0; i < HOLDERS; i += step) {
            assert_node(f, roots[i], i);
            if (i % (2 * step)) roots[i] = NULL;
        }
    }
    for (long i = 0; i < HOLDERS; i++) roots[i] = NULL;
    assert_int_equal(survivors(f), 0);
}

static void report_roots(loam_tracer *tracer, void *data) {
    for (size_t i = 0; i < HOLDERS; i++) ((struct way *)data)->report(tracer, &roots[i]);
}

static void by_root_callbacks(struct fixture *f) {
    open_exact(f, small_increments(f));
    for (struct way *way = ways; way < ways + COUNT(ways); way++) {
        assert_true(loam_add_root_callback(f->self, report_roots, way, 0));
        fill_roots_and_collect(f);
        assert_true(loam_remove_root_callback(f->self, report_roots, way));
    }
}

static void by_ranges_locals_and_callbacks_that_overlap(struct fixture *f) {
    open_exact(f, small_increments(f));
    for (size_t i = 0; i < 3; i++)
        assert_true(loam_add_roots(f->self, roots + i, sizeof roots - i * sizeof(void *), 0));
    LOAM_LOCAL(f->self, roots[8]);
    LOAM_LOCAL(f->self, roots[8]);
    fill_roots_and_collect(f);
    for (struct way *way = ways; way < ways + COUNT(ways); way++)
        assert_true(loam_add_root_callback(f->self, report_roots, way, 0));
    fill_roots_and_collect(f);
}

/* The slot of an object is a root too, as when a runtime takes a handle on a field. */
static void by_an_object_and_a_root(struct fixture *f) {
    open_exact(f, small_increments(f));
    node *fixed = new_node_of(f, LOAM_KIND(f->heap, LOAM_BARRIERED, node, next, other), 0);
    LOAM_LOCAL(f->self, fixed);
    LOAM_LOCAL(f->self, fixed->next);
    churn(f, 4 * KIB);
    node *below = node_above_a_hole(f, 1);
    LOAM_LOCAL(f->self, below);
    LOAM_STORE(f->self, fixed, next, node_above_a_hole(f, 2));
    collect_every_way(f);
    assert_node(f, below, 1);
    assert_node(f, fixed->next, 2);
}

/* Under `counted` a holder's death takes one count for each slot, not for each report. */
static void when_counts_are_exact(struct fixture *f) {
    open_exact(f, "counted");
    for (size_t i = 0; i < 2; i++) {
        loam_kind kind = loam_kind_new(f->heap, "typed", LOAM_BARRIERED | LOAM_TYPED, NULL);
        size_t finalized = 0;
        node *shared = loam_retain(f->self, new_node(f, 7));
        assert_true(loam_set_finalizer(f->self, shared, count_finalized, &finalized, 0));
        for (int collects = 0; collects < 2; collects++) {
            holder *dying = loam_retain(f->self, loam_alloc(f->self, kind, sizeof *dying));
            dying->type = i ? &unions : &fields_in_the_tail;
            LOAM_STORE(f->self, dying, first, shared);
            LOAM_STORE(f->self, dying, second, shared);
            if (collects) collect_every_way(f);
            assert_true(loam_release(f->self, dying));
            assert_int_equal(finalized, 0);
            assert_node(f, shared, 7);
        }
        assert_true(loam_release(f->self, shared));
        assert_int_equal(finalized, 1);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(by_a_trace_callback, ANY),     TEST(by_a_type_block, ANY),
        TEST(by_root_callbacks, ANY),       TEST(by_ranges_locals_and_callbacks_that_overlap, ANY),
        TEST(by_an_object_and_a_root, ANY), TEST_UNDER(when_counts_are_exact, "refcount"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
