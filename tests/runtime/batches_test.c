/* loam_alloc_many() gives the collector its turn as any allocation does. */
#include "support/objects.h"

#include <string.h>

enum { MOST = 4096 };

static const struct {
    size_t size, count;
} batches[] = {{0, MOST},  {16, 1},      {16, 2},       {24, 255},         {48, MOST},
               {272, 100}, {2000, 1000}, {32 * KIB, 3}, {32 * KIB + 1, 2}, {200 * KIB, 8}};

static void make_garbage_in_batches(struct fixture *f, loam_kind kind, size_t bytes) {
    void *objects[MOST] = {0};
    assert_true(loam_add_roots(f->self, objects, sizeof objects, 0));
    for (size_t i = 0; i < COUNT(batches); i++) {
        size_t size = batches[i].size, count = batches[i].count;
        uint64_t collections = stats_of(f).collections;
        for (size_t done = 0; done < bytes; done += (size ? size : 16) * count) {
            size_t made = loam_alloc_many(f->self, kind, size, objects, count);
            if (made != count) fail_msg("%zu of %zu objects of %zu bytes", made, count, size);
            memset(objects, 0, count * sizeof *objects);
        }
        assert_int_not_equal(stats_of(f).collections, collections);
    }
    assert_true(loam_remove_roots(f->self, objects));
}

static void garbage_never_makes_a_batch_short(struct fixture *f) {
    open_exact(f, "max-heap=6m");
    make_garbage_in_batches(f, loam_kind_new(f->heap, "leaf", LOAM_MOVABLE, NULL), 7 * MIB);
}

static void garbage_does_not_grow_a_heap_that_has_no_limit(struct fixture *f) {
    open_exact(f, "");
    void *objects[MOST] = {0};
    assert_true(loam_add_roots(f->self, objects, sizeof objects, 0));
    for (size_t i = 0; i < COUNT(batches); i++) {
        size_t size = batches[i].size, count = batches[i].count;
        for (size_t done = 0; size * count > 64 * KIB && done < 96 * MIB; done += size * count)
            assert_int_equal(loam_alloc_many(f->self, LOAM_BYTES, size, objects, count), count);
    }
    assert_in_range(stats_of(f).peak_heap_bytes, 0, 64 * MIB);
}

/* However many collections it took, no object of a batch is old, so LOAM_INIT is enough. */
static void a_batch_is_zeroed_distinct_and_new(struct fixture *f) {
    open_scanned(f, "max-heap=4m");
    node *objects[MOST];
    for (int round = 0; round < 60; round++) {
        assert_int_equal(loam_alloc_many(f->self, f->nodes, sizeof(node), (void **)objects, MOST),
                         MOST);
        for (long i = 0; i < MOST; i++) {
            assert_true(!objects[i]->next && !objects[i]->other && !objects[i]->value);
            objects[i]->value = MOST - i;
            if (i) LOAM_INIT(f->self, objects[i - 1], next, objects[i]);
        }
        node *list = objects[0];
        explicit_bzero(objects, sizeof objects);
        if (round % 8 == 7) loam_collect(f->self, LOAM_MINOR);
        churn(f, 32 * KIB);
        assert_list(f, list, MOST);
    }
}

static void a_short_batch_has_nearly_all_that_there_was(struct fixture *f) {
    static const size_t sizes[] = {2 * KIB, 64 * KIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        open_exact(f, "max-heap=4m");
        void *objects[MOST] = {0};
        assert_true(loam_add_roots(f->self, objects, sizeof objects, 0));
        churn(f, MIB);
        size_t made = loam_alloc_many(f->self, LOAM_BYTES, sizes[i], objects, MOST), more = 0;
        assert_in_range(made, 1, MOST - 1);
        assert_int_equal(survivors(f), made);
        while ((objects[made + more] = loam_alloc(f->self, LOAM_BYTES, sizes[i]))) more++;
        assert_in_range(more, 0, made / 8);
    }
}

static void an_empty_or_impossible_batch_makes_nothing(struct fixture *f) {
    open_exact(f, "max-heap=4m");
    void *objects[2] = {0};
    assert_int_equal(loam_alloc_many(f->self, LOAM_BYTES, 16, NULL, 0), 0);
    assert_int_equal(loam_alloc_many(f->self, LOAM_BYTES, SIZE_MAX, objects, 2), 0);
    assert_mentions(loam_error(), "out of memory");
}

int main(void) {
    static const struct test tests[] = {
        TEST(garbage_never_makes_a_batch_short, ANY),
        TEST(garbage_does_not_grow_a_heap_that_has_no_limit, ANY),
        TEST(a_batch_is_zeroed_distinct_and_new, ANY),
        TEST(a_short_batch_has_nearly_all_that_there_was, ANY),
        TEST(an_empty_or_impossible_batch_makes_nothing, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
