/* Calls whose work must grow no faster than what they are given. */
#include "runtime/heap.h"
#undef KIB
#undef MIB
#include "support/objects.h"

#include <stdlib.h>

/* ---- Root callbacks ---- */

static void report_slot(loam_tracer *tracer, void *slot) {
    loam_trace(tracer, slot);
}

static void report_nothing(loam_tracer *tracer, void *data) {
    (void)tracer, (void)data;
}

/* A removal walks one chain of the table. */
static size_t longest_chain(const struct registry *registry) {
    size_t longest = 0;
    VEC_FOREACH (uint32_t, bucket, &registry->buckets) {
        size_t length = 0;
        for (uint32_t link = *bucket; link; length++)
            link = ((struct entry *)registry_at(registry, link - 1))->next;
        longest = max_size(longest, length);
    }
    return longest;
}

static void a_root_callback_is_found_without_a_search(struct fixture *f) {
    enum { MANY = 20000 };
    open_exact(f, "");
    for (uintptr_t i = 0; i < MANY; i++) {
        assert_true(loam_add_root_callback(f->self, report_nothing, (void *)i, 0));
        assert_true(loam_add_root_callback(f->self, report_nothing, NULL, 0));
    }
    assert_in_range(longest_chain(&f->heap->roots.callbacks), 1, 12);
    for (uintptr_t i = 0; i < MANY; i++) {
        assert_true(loam_remove_root_callback(f->self, report_nothing, NULL));
        assert_true(loam_remove_root_callback(f->self, report_nothing, (void *)i));
    }
    assert_false(loam_remove_root_callback(f->self, report_nothing, NULL));
}

static void a_root_callback_lasts_until_it_is_removed_as_often_as_added(struct fixture *f) {
    open_exact(f, "");
    node *kept = NULL;
    for (unsigned i = 0; i < 3; i++)
        assert_true(loam_add_root_callback(f->self, report_slot, &kept, i % 2 * LOAM_CONSERVATIVE));
    kept = new_node(f, 7);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(survivors(f), 1);
        assert_false(loam_remove_root_callback(f->self, report_nothing, &kept));
        assert_true(loam_remove_root_callback(f->self, report_slot, &kept));
    }
    assert_int_equal(survivors(f), 0);
}

enum { SLOTS = 1 << 20 };

static void report_range(loam_tracer *tracer, void *slots) {
    loam_trace_range(tracer, slots, SLOTS * sizeof(void *));
}

static void report_singly(loam_tracer *tracer, void *slots) {
    for (size_t i = 0; i < SLOTS; i++) loam_trace(tracer, (void **)slots + i);
}

static void assert_stops_get_rarer(struct fixture *f) {
    loam_collect(f->self, LOAM_FULL);
    assert_true(sizing_room_for_roots(f->heap) >= SLOTS * sizeof(void *) / 2);
    loam_collect(f->self, LOAM_MINOR);
    assert_in_range(sizing_room_for_roots(f->heap), SLOTS * sizeof(void *) / 2, 64 * MIB);
}

static void what_callbacks_report_makes_stops_rarer(struct fixture *f) {
    void **slots = calloc(SLOTS, sizeof *slots);
    open_exact(f, "");
    assert_true(loam_add_root_callback(f->self, report_range, slots, LOAM_CONSERVATIVE));
    assert_stops_get_rarer(f);
    assert_true(loam_remove_root_callback(f->self, report_range, slots));
    assert_true(loam_add_root_callback(f->self, report_singly, slots, 0));
    assert_stops_get_rarer(f);
    assert_true(loam_remove_root_callback(f->self, report_singly, slots));
    loam_collect(f->self, LOAM_FULL);
    assert_in_range(sizing_room_for_roots(f->heap), 0, KIB);
    free(slots);
}

static void many_locals_make_stops_rarer(struct fixture *f) {
    struct loam_local_ *locals = calloc(SLOTS / 2, sizeof *locals);
    void *variable = NULL;
    open_exact(f, "");
    for (size_t i = 0; i < SLOTS / 2; i++) {
        locals[i] = (struct loam_local_){NULL, &variable, f->self};
        loam_enter_(&locals[i]);
    }
    assert_stops_get_rarer(f);
    loam_unwind(f->self, NULL);
    free(locals);
}

/* ---- Resizing ---- */

static void grow_by_steps(struct fixture *f, size_t most) {
    size_t copied = 0;
    unsigned char *bytes = loam_alloc(f->self, LOAM_BYTES, 1);
    LOAM_LOCAL(f->self, bytes);
    for (size_t size = KIB; size <= most; size += KIB) {
        uintptr_t before = (uintptr_t)bytes;
        assert_non_null(bytes = loam_realloc(f->self, bytes, size));
        copied += (uintptr_t)bytes != before ? size : 0;
        assert_int_equal(bytes[size - 1], 0);
        bytes[size - 1] = (unsigned char)(size / KIB);
    }
    for (size_t size = KIB; size <= most; size += KIB)
        assert_int_equal(bytes[size - 1], (unsigned char)(size / KIB));
    assert_in_range(copied, most, 16 * most);
}

static void growing_by_steps_copies_each_byte_a_few_times(struct fixture *f) {
    open_exact(f, "");
    grow_by_steps(f, 2 * MIB);
    open_exact(f, "max-heap=16m");
    grow_by_steps(f, 2 * MIB);
}

static void resizing_in_place_zeroes_only_what_was_offered(struct fixture *f) {
    open_exact(f, "");
    char *bytes = loam_alloc(f->self, LOAM_BYTES, MIB);
    memset(bytes, 7, MIB);
    assert_ptr_equal(loam_realloc(f->self, bytes, 800 * KIB + 1), bytes);
    size_t offered = loam_size(f->heap, bytes);
    assert_in_range(offered, 800 * KIB + 1, 800 * KIB + PAGE);
    memset(bytes, 7, offered);
    bytes[MIB - 1] = 9; /* shows whether each step zeroes the whole cell */
    assert_ptr_equal(loam_realloc(f->self, bytes, 700 * KIB), bytes);
    assert_ptr_equal(loam_realloc(f->self, bytes, 900 * KIB), bytes);
    for (size_t i = 0; i < 900 * KIB; i += 509) assert_int_equal(bytes[i], i < 700 * KIB ? 7 : 0);
    assert_int_equal(bytes[offered - 1], 0);
    assert_int_equal(bytes[MIB - 1], 9);
}

/* ---- Copying references ---- */

static size_t layouts_read;

__typeof__(kind_trace) __real_kind_trace, __wrap_kind_trace;
void __wrap_kind_trace(const struct kind *kind, char *cell, size_t cell_size, size_t from,
                       size_t to, loam_tracer *tracer) {
    __atomic_fetch_add(&layouts_read, 1, __ATOMIC_RELAXED); /* only a tally */
    __real_kind_trace(kind, cell, cell_size, from, to, tracer);
}

/* Elements of three words, so that they straddle every window. The number looks like a reference.
 */
static void a_copy_reads_the_layout_once_for_many_words(struct fixture *f) {
    enum { LENGTH = 1000 };
    struct element {
        node *first;
        uintptr_t number;
        node *second;
    } *table = NULL;
    static const uint32_t fields[] = {0, offsetof(struct element, second)};
    loam_layout layout = {.tail_fields = fields, .tail_field_count = 2, .tail_stride = 24};
    open_exact(f, "counted,verify");
    loam_kind tables = loam_kind_new(f->heap, "table", LOAM_BARRIERED, &layout);
    table = loam_retain(f->self, loam_alloc(f->self, tables, LENGTH * sizeof *table));
    for (long i = 0; i < LENGTH; i++) {
        LOAM_STORE(f->self, &table[i], first, new_node(f, i));
        LOAM_STORE(f->self, &table[i], second, new_node(f, -i));
        table[i].number = (uintptr_t)table[i].first;
    }
    layouts_read = 0;
    loam_copy(f->self, table + 7, table, (LENGTH - 7) * sizeof *table);
    loam_copy(f->self, table, table + 107, (LENGTH - 107) * sizeof *table);
    assert_in_range(layouts_read, 1, 2 * 3 * LENGTH / 16);
    assert_int_equal(survivors(f), 1 + 2 * (LENGTH - 107)); /* and `verify` compares the counts */
    for (long i = 0; i < LENGTH - 107; i++) {
        assert_node(f, table[i].first, i + 100);
        assert_node(f, table[i].second, -i - 100);
        assert_int_equal(table[i].number, (uintptr_t)table[i].first);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_root_callback_is_found_without_a_search, DEFAULT),
        TEST(a_root_callback_lasts_until_it_is_removed_as_often_as_added, ANY),
        TEST(what_callbacks_report_makes_stops_rarer, GENERATIONS),
        TEST_UNDER(what_callbacks_report_makes_stops_rarer, "refcount"),
        TEST(many_locals_make_stops_rarer, DEFAULT),
        TEST(growing_by_steps_copies_each_byte_a_few_times, ANY),
        TEST(resizing_in_place_zeroes_only_what_was_offered, ANY),
        TEST_UNDER(a_copy_reads_the_layout_once_for_many_words, "refcount"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
