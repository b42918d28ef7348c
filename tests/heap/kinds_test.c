/* Which words are references: layouts, callbacks, type information blocks, tags and NaN boxes. And
 * the ways to write one. */
#include "support/objects.h"

static void the_first_program_runs(struct fixture *f) {
    typedef struct link {
        struct link *next;
        char *name;
        intptr_t value;
    } link;
    f->heap = loam_heap_create("max-heap=1g");
    loam_thread *self = loam_attach(f->heap);
    loam_kind links = LOAM_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, link, next, name);
    link *ring = loam_alloc(self, links, sizeof *ring);
    LOAM_STORE(self, ring, next, ring);

    loam_collect(self, LOAM_RELEASE);
    assert_ptr_equal(ring->next, ring);
    assert_int_equal(loam_kind_of(f->heap, ring), links);
}

/* Fills each word of an object with a node of its own. Just those in `expected` may survive. */
static void assert_traces(struct fixture *f, loam_kind kind, const void *type, unsigned expected) {
    enum { WORDS = 8 };
    void **object = loam_alloc(f->self, kind, WORDS * sizeof *object);
    LOAM_LOCAL(f->self, object);
    uint64_t before = survivors(f);
    if (type) object[0] = (void *)type;
    void *written[WORDS] = {(void *)type};
    for (long i = type != NULL; i < WORDS; i++) {
        written[i] = new_node(f, i);
        loam_store(f->self, &object[i], written[i]);
    }
    assert_int_equal(survivors(f) - before, __builtin_popcount(expected));
    collect_every_way(f);
    for (long i = 0; i < WORDS; i++) {
        if (expected >> i & 1)
            assert_node(f, object[i], i);
        else
            assert_ptr_equal(object[i], written[i]);
    }
}

static void built_in_kinds_trace_no_word_and_every_word(struct fixture *f) {
    open_exact(f, "");
    assert_traces(f, LOAM_BYTES, NULL, 0);
    assert_traces(f, LOAM_WORDS, NULL, 0xff);
}

static const uint32_t word_1[] = {8};
static const loam_layout word_1_then_every_third = {.fields = word_1,
                                                    .field_count = 1,
                                                    .tail_fields = word_1,
                                                    .tail_field_count = 1,
                                                    .tail_start = 16,
                                                    .tail_stride = 24};

static void a_layout_traces_its_fields_and_its_tail(struct fixture *f) {
    open_exact(f, "");
    assert_traces(f, f->nodes, NULL, 0x03);
    assert_traces(f, f->arrays, NULL, 0xfe);
    assert_traces(f, loam_kind_new(f->heap, "thirds", 0, &word_1_then_every_third), NULL, 0x4a);
}

static void a_callback_traces_what_it_reports(struct fixture *f) {
    open_exact(f, "");
    assert_traces(f, counting_kind(f, 0, NULL), NULL, 0x03);
}

static void a_type_information_block_gives_the_layout(struct fixture *f) {
    open_exact(f, "");
    loam_kind typed =
        loam_kind_new(f->heap, "typed", LOAM_TYPED | LOAM_BARRIERED | LOAM_MOVABLE, NULL);
    loam_kind types = loam_kind_new(f->heap, "type", LOAM_IMMORTAL, NULL);
    loam_layout *type = loam_alloc(f->self, types, sizeof *type);
    *type = (loam_layout){.fields = word_1, .field_count = 1};
    assert_traces(f, typed, type, 0x02);
    assert_traces(f, typed, &word_1_then_every_third, 0x4a);
}

static void a_kind_copies_its_layout(struct fixture *f) {
    open_exact(f, "");
    uint32_t fields[] = {16};
    loam_layout layout = {.fields = fields, .field_count = 1};
    loam_kind kind = loam_kind_new(f->heap, "copied", 0, &layout);
    fields[0] = 0;
    layout.field_count = 0;
    assert_traces(f, kind, NULL, 0x04);
}

static void a_heap_takes_thousands_of_kinds(struct fixture *f) {
    open_exact(f, "");
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    for (long i = 1; i <= 3000; i++) {
        node *head = new_node_of(f, LOAM_KIND(f->heap, LOAM_MOVABLE, node, next), i);
        head->next = list;
        list = head;
    }
    assert_int_equal(survivors(f), 3000);
    assert_list(f, list, 3000);
}

static void fields_may_hold_interior_and_foreign_pointers(struct fixture *f) {
    open_exact(f, "stress=1");
    array *holder = new_array(f, 3);
    LOAM_LOCAL(f->self, holder);
    LOAM_STORE(f->self, holder, at[0], &new_node(f, 7)->value);
    LOAM_STORE(f->self, holder, at[1], f);
    LOAM_STORE(f->self, holder, at[2], (char *)loam_alloc(f->self, LOAM_BYTES, MIB) + MIB - 1);
    churn(f, 256);
    assert_int_equal(survivors(f), 3);
    assert_node(f, (node *)((intptr_t *)holder->at[0] - 2), 7);
    assert_ptr_equal(holder->at[1], f);
}

/* A word with the first bits added is a reference, and one with the second is not. */
static void assert_encoding(struct fixture *f, uintptr_t reference, uintptr_t immediate) {
    array *holder = new_array(f, 2);
    assert_true(loam_pin(f->self, holder));
    LOAM_STORE(f->self, holder, at[0], (void *)((uintptr_t)new_node(f, 7) + reference));
    void *number = (void *)((uintptr_t)new_node(f, 8) + immediate);
    LOAM_STORE(f->self, holder, at[1], number);
    churn(f, 256);
    assert_int_equal(survivors(f), 2);
    assert_node(f, (node *)((uintptr_t)holder->at[0] - reference), 7);
    assert_ptr_equal(holder->at[1], number);
    assert_true(loam_unpin(f->self, holder));
}

static void a_moved_reference_keeps_its_tag(struct fixture *f) {
    open_exact(f, "stress=1,tags=3.6");
    assert_encoding(f, 3, 1);
    assert_encoding(f, 6, 7);
}

static void a_moved_reference_keeps_its_nan_box(struct fixture *f) {
    open_exact(f, "stress=1,boxes=0xfff9-0xfffc");
    assert_encoding(f, 0xfff9ULL << 48, 0xfff8ULL << 48);
    assert_encoding(f, 0xfffcULL << 48, 0xfffdULL << 48);
}

static void a_nan_box_is_a_conservative_reference_too(struct fixture *f) {
    open_exact(f, "boxes=0xfff9-0xfffc");
    node *object = new_node(f, 7);
    uintptr_t boxed = (uintptr_t)object + (0xfffaULL << 48);
    assert_true(loam_add_roots(f->self, &boxed, sizeof boxed, LOAM_CONSERVATIVE));
    collect_every_way(f);
    assert_node(f, object, 7);
}

static void store_evaluates_the_value_first_and_each_once(struct fixture *f) {
    open_exact(f, "");
    node *both[] = {new_node(f, 0), new_node(f, 1)};
    size_t next = 0;
    LOAM_STORE(f->self, both[next++], next, both[next++]);
    assert_int_equal(next, 2);
    assert_ptr_equal(both[1]->next, both[0]);
}

static void every_way_to_store_has_the_barrier(struct fixture *f) {
    open_exact(f, "");
    array *old = new_array(f, 5);
    LOAM_LOCAL(f->self, old);
    collect_every_way(f);
    LOAM_STORE(f->self, old, at[0], new_node(f, 0));
    node *young = new_node(f, 1);
    loam_store(f->self, &old->at[1], young);
    young = new_node(f, 2);
    assert_false(loam_compare_and_swap(f->self, &old->at[2], young, young));
    assert_null(old->at[2]);
    assert_true(loam_compare_and_swap(f->self, &old->at[2], NULL, young));
    young = new_node(f, 3);
    loam_copy(f->self, &old->at[3], &young, sizeof young);
    LOAM_STORE(f->self, old, at[4], new_node(f, 4));
    collect_every_way(f);
    for (long i = 0; i < 5; i++) assert_node(f, old->at[i], i);
}

static void a_bulk_copy_may_overlap(struct fixture *f) {
    open_exact(f, "");
    array *old = new_array(f, 400);
    LOAM_LOCAL(f->self, old);
    collect_every_way(f);
    for (long i = 0; i < 200; i++) LOAM_STORE(f->self, old, at[i], new_node(f, i));
    loam_copy(f->self, &old->at[151], &old->at[0], 200 * sizeof(void *));
    loam_copy(f->self, &old->at[0], &old->at[1], 399 * sizeof(void *));
    collect_every_way(f);
    for (long i = 0; i < 200; i++) assert_node(f, old->at[150 + i], i);
}

static void kinds_without_a_barrier_take_plain_assignment(struct fixture *f) {
    open_exact(f, "");
    const loam_kind kinds[] = {LOAM_WORDS, LOAM_KIND(f->heap, LOAM_MOVABLE, node, next),
                               loam_kind_new_traced(f->heap, "traced", 0, trace_node, NULL)};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        node *old = new_node_of(f, kinds[i], 1);
        LOAM_LOCAL(f->self, old);
        collect_every_way(f);
        node *young = new_list(f, 10);
        old->next = young;
        collect_every_way(f);
        assert_list(f, old->next, 10);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(the_first_program_runs, DEFAULT),
        TEST(built_in_kinds_trace_no_word_and_every_word, ANY),
        TEST(a_layout_traces_its_fields_and_its_tail, ANY),
        TEST(a_callback_traces_what_it_reports, ANY),
        TEST(a_type_information_block_gives_the_layout, ANY),
        TEST(a_kind_copies_its_layout, DEFAULT),
        TEST(a_heap_takes_thousands_of_kinds, DEFAULT),
        TEST(fields_may_hold_interior_and_foreign_pointers, ANY),
        TEST(a_moved_reference_keeps_its_tag, ANY),
        TEST(a_moved_reference_keeps_its_nan_box, ANY),
        TEST(a_nan_box_is_a_conservative_reference_too, ANY),
        TEST(store_evaluates_the_value_first_and_each_once, DEFAULT),
        TEST(every_way_to_store_has_the_barrier, ANY),
        TEST(a_bulk_copy_may_overlap, ANY),
        TEST(kinds_without_a_barrier_take_plain_assignment, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
