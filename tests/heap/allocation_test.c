/* Allocating, resizing and freeing. */
#include "support/objects.h"

#include <string.h>

static void assert_filled(const void *object, size_t from, size_t to, unsigned char byte) {
    const unsigned char *bytes = object;
    for (size_t i = from; i < to; i++)
        if (bytes[i] != byte) fail_msg("byte %zu of %zu is %#x, not %#x", i, to, bytes[i], byte);
}

static void size_classes_lose_at_most_an_eighth(struct fixture *f) {
    open_exact(f, "");
    for (size_t size = 1; size < 300 * KIB; size += size < 2 * KIB ? 1 : size / 256 * 2 + 1) {
        void *object = loam_alloc(f->self, LOAM_BYTES, size);
        size_t usable = loam_size(f->heap, object);
        assert_int_equal((uintptr_t)object % 16, 0);
        assert_true(usable >= size);
        if (usable - size > (size > 128 ? usable / 8 : 15))
            fail_msg("%zu bytes take a cell of %zu", size, usable);
    }
}

static void objects_have_no_header(struct fixture *f) {
    open_exact(f, "");
    char *first = loam_alloc(f->self, f->nodes, 32);
    assert_ptr_equal(loam_alloc(f->self, f->nodes, 32), first + 32);
}

static void empty_objects_are_distinct(struct fixture *f) {
    open_exact(f, "");
    void *first = loam_alloc(f->self, LOAM_BYTES, 0);
    LOAM_LOCAL(f->self, first);
    void *second = loam_alloc(f->self, LOAM_BYTES, 0);
    LOAM_LOCAL(f->self, second);
    assert_ptr_not_equal(first, second);
    assert_int_equal(survivors(f), 2);
}

static void reused_memory_is_zeroed(struct fixture *f) {
    open_exact(f, "");
    static const size_t sizes[] = {1, 48, 256, 257, 5000, 32 * KIB, 32 * KIB + 1, 300 * KIB};
    for (int round = 0; round < 4; round++) {
        for (size_t i = 0; i < 4 * COUNT(sizes); i++) {
            size_t size = sizes[i % COUNT(sizes)];
            void *object = loam_alloc(f->self, LOAM_BYTES, size);
            assert_filled(object, 0, size, 0);
            memset(object, 0xab, size);
            if (i % 3 == 0) assert_true(loam_free(f->self, object));
        }
        loam_collect(f->self, round % 2 ? LOAM_FULL : LOAM_MINOR);
    }
}

static void alignment_is_kept_through_moves(struct fixture *f) {
    open_exact(f, "stress=1");
    array *kept = new_array(f, 22);
    LOAM_LOCAL(f->self, kept);
    for (size_t i = 0; i < kept->length; i++) {
        node *object =
            loam_alloc_aligned(f->self, f->nodes, sizeof *object + i * 9, (size_t)1 << i);
        assert_non_null(object);
        object->value = (long)i;
        LOAM_STORE(f->self, kept, at[i], object);
    }
    loam_collect(f->self, LOAM_RELEASE);
    for (size_t i = 0; i < kept->length; i++) {
        assert_int_equal((uintptr_t)kept->at[i] % ((size_t)1 << i), 0);
        assert_node(f, kept->at[i], (long)i);
    }
}

static void impossible_requests_fail_and_say_why(struct fixture *f) {
    open_exact(f, "");
    assert_null(loam_alloc_aligned(f->self, LOAM_BYTES, 8, 48));
    assert_mentions(loam_error(), "align");
    static const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 15, SIZE_MAX - 4096, SIZE_MAX / 2 + 1};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_null(loam_alloc(f->self, LOAM_BYTES, sizes[i]));
        assert_null(loam_malloc(f->self, sizes[i]));
        assert_null(loam_alloc_aligned(f->self, LOAM_BYTES, sizes[i], 8192));
    }
    assert_null(loam_alloc_aligned(f->self, LOAM_BYTES, 8, SIZE_MAX / 2 + 1));
    assert_list(f, new_list(f, 10), 10);
}

static void a_batch_is_made_at_one_collection_point(struct fixture *f) {
    open_exact(f, "nursery=64k");
    enum { BATCH = 10000 };
    static void *objects[BATCH];
    memset(objects, 0, sizeof objects);
    assert_true(loam_add_roots(f->self, objects, sizeof objects, 0));
    assert_int_equal(loam_alloc_many(f->self, f->nodes, sizeof(node), objects, 0), 0);
    assert_int_equal(loam_alloc_many(f->self, f->nodes, sizeof(node), objects, BATCH), BATCH);
    for (long i = 0; i < BATCH; i++) {
        assert_filled(objects[i], 0, sizeof(node), 0);
        ((node *)objects[i])->value = i + 1;
        LOAM_INIT(f->self, (node *)objects[i], next, i ? objects[i - 1] : NULL);
    }
    memset(objects, 0, (BATCH - 1) * sizeof *objects);
    collect_every_way(f);
    assert_list(f, objects[BATCH - 1], BATCH);
}

static void a_batch_falls_short_when_the_heap_is_full(struct fixture *f) {
    open_exact(f, "max-heap=8m");
    void *objects[64] = {0};
    assert_true(loam_add_roots(f->self, objects, sizeof objects, 0));
    size_t made = loam_alloc_many(f->self, LOAM_BYTES, MIB, objects, COUNT(objects));
    assert_in_range(made, 3, 8);
    assert_int_equal(survivors(f), made);
}

static void realloc_keeps_the_start_and_zeroes_the_rest(struct fixture *f) {
    open_exact(f, "stress=1");
    loam_kind kind = loam_kind_new(f->heap, "text", LOAM_MOVABLE, NULL);
    static const size_t sizes[] = {10, 16, 3, 14, 200, 199, 40000, 39000, 40000, 900000, 17, 0, 9};
    size_t size = 1;
    void *object = loam_alloc(f->self, kind, size);
    for (size_t i = 0; i < COUNT(sizes); size = sizes[i++]) {
        memset(object, 0xab, size);
        object = loam_realloc(f->self, object, sizes[i]);
        assert_int_equal(loam_kind_of(f->heap, object), kind);
        assert_filled(object, 0, size < sizes[i] ? size : sizes[i], 0xab);
        assert_filled(object, size, sizes[i], 0);
    }
}

static void realloc_keeps_references(struct fixture *f) {
    open_exact(f, "");
    array *table = new_array(f, 1);
    LOAM_LOCAL(f->self, table);
    for (size_t length = 1; length < 20000; length *= 3) {
        LOAM_STORE(f->self, table, at[length - 1], new_node(f, (long)length));
        array *old = table;
        table = NULL;
        table = loam_realloc(f->self, old, sizeof *table + 3 * length * sizeof(void *));
        loam_collect(f->self, LOAM_MINOR);
    }
    collect_every_way(f);
    for (size_t length = 1; length < 20000; length *= 3)
        assert_node(f, table->at[length - 1], (long)length);
}

static void realloc_of_null_is_malloc(struct fixture *f) {
    open_exact(f, "");
    char *object = loam_realloc(f->self, NULL, 32);
    assert_int_equal(loam_kind_of(f->heap, object), LOAM_WORDS);
    assert_ptr_equal(loam_base(f->heap, object + 32), object);
}

static void a_failed_realloc_leaves_the_object(struct fixture *f) {
    open_exact(f, "max-heap=8m");
    node *object = new_node(f, 7);
    LOAM_LOCAL(f->self, object);
    assert_null(loam_realloc(f->self, object, 64 * MIB));
    assert_null(loam_realloc(f->self, object, SIZE_MAX));
    assert_node(f, object, 7);
}

static void realloc_frees_the_old_object(struct fixture *f) {
    open_exact(f, "");
    void *object = loam_alloc(f->self, LOAM_BYTES, 16);
    LOAM_LOCAL(f->self, object);
    loam_weak *weak = loam_weak_new(f->self, object);
    LOAM_LOCAL(f->self, weak);
    object = loam_realloc(f->self, object, 4 * KIB);
    assert_null(loam_weak_get(f->self, weak, NULL));
}

static void freed_memory_is_used_again(struct fixture *f) {
    open_exact(f, "max-heap=8m");
    loam_kind kind = loam_kind_new(f->heap, "manual", LOAM_UNCOLLECTABLE, NULL);
    assert_true(loam_free(f->self, NULL));
    for (size_t i = 0; i < 4000; i++) {
        void *object = loam_alloc(f->self, kind, i % 100 ? 4 * KIB : MIB);
        assert_non_null(object);
        assert_true(loam_free(f->self, object));
    }
    assert_int_equal(survivors(f), 0);
}

static void an_uncollectable_object_is_a_root_until_freed(struct fixture *f) {
    open_exact(f, "");
    static const unsigned barriers[] = {0, LOAM_BARRIERED};
    for (size_t i = 0; i < COUNT(barriers); i++) {
        loam_kind kind = LOAM_KIND(f->heap, LOAM_UNCOLLECTABLE | barriers[i], node, next, other);
        node *holder = new_node_of(f, kind, 1);
        LOAM_STORE(f->self, holder, next, new_list(f, 100));
        collect_every_way(f);
        assert_list(f, holder->next, 100);
        assert_int_equal(survivors(f), 101);
        assert_true(loam_free(f->self, holder));
        assert_int_equal(survivors(f), 0);
    }
}

static void any_pointer_into_an_object_finds_it(struct fixture *f) {
    open_exact(f, "");
    static const size_t sizes[] = {1, 48, 1000, 30000, 3 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        char *object = loam_alloc(f->self, LOAM_BYTES, sizes[i]);
        assert_ptr_equal(loam_base(f->heap, object + sizes[i] - 1), object);
        assert_int_equal(loam_size(f->heap, object + sizes[i] / 2), loam_size(f->heap, object));
        assert_int_equal(loam_kind_of(f->heap, object + sizes[i] / 2), LOAM_BYTES);
    }
    assert_null(loam_base(f->heap, NULL));
    assert_null(loam_base(f->heap, f));
    assert_int_equal(loam_size(f->heap, f), 0);
    assert_int_equal(loam_kind_of(f->heap, f), 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(size_classes_lose_at_most_an_eighth, DEFAULT),
        TEST(objects_have_no_header, DEFAULT),
        TEST(empty_objects_are_distinct, ANY),
        TEST(reused_memory_is_zeroed, ANY),
        TEST(alignment_is_kept_through_moves, ANY),
        TEST(impossible_requests_fail_and_say_why, ANY),
        TEST(a_batch_is_made_at_one_collection_point, ANY),
        TEST(a_batch_falls_short_when_the_heap_is_full, ANY),
        TEST(realloc_keeps_the_start_and_zeroes_the_rest, ANY),
        TEST(realloc_keeps_references, ANY),
        TEST(realloc_of_null_is_malloc, DEFAULT),
        TEST(a_failed_realloc_leaves_the_object, ANY),
        TEST(realloc_frees_the_old_object, ANY),
        TEST(freed_memory_is_used_again, ANY),
        TEST(an_uncollectable_object_is_a_root_until_freed, ANY),
        TEST(any_pointer_into_an_object_finds_it, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
