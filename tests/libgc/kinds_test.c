/* Typed objects, custom kinds and mark procedures: each keeps what it names, and nothing else. */
#include "isolate.h"

#include <gc/gc_gcj.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

static void **volatile holders[N];

/* Each holder gets a cell in the word `strong`, and one that should die in the word `weak`. */
static void check_holders(size_t strong, size_t weak) {
    for (int i = 0; i < N; i++) {
        fill((struct cell *volatile *)&holders[i][strong], 1);
        watch(i, holders[i][weak] = GC_NEW(struct cell));
    }
    churn();
    for (int i = 0; i < N; i++)
        assert_int_equal(lost((struct cell *volatile *)&holders[i][strong], 1), 0);
    assert_most(count_dead());
}

static GC_descr descriptor_of(size_t word, size_t other) {
    GC_word bitmap[16] = {0};
    GC_set_bit(bitmap, word);
    GC_set_bit(bitmap, other);
    return GC_make_descriptor(bitmap, (word > other ? word : other) + 1);
}

static void typed_objects_follow_bitmaps_of_any_length(void) {
    static const size_t last_words[] = {0, 2, 15, 16, 61, 62, 63, 64, 255, 256, 1000};
    for (size_t k = 0; k < COUNT(last_words); k++) {
        size_t last = last_words[k];
        GC_descr descriptor = descriptor_of(0, last);
        for (int i = 0; i < N; i++)
            holders[i] = GC_malloc_explicitly_typed((last + 2) * 8, descriptor);
        check_holders(last, 1);
    }
}

static void there_may_be_any_number_of_types(void) {
    for (size_t round = 0; round < 3; round++) {
        for (size_t i = 0; i < N; i++)
            holders[i] = GC_malloc_explicitly_typed_ignore_off_page(
                64 * 8, descriptor_of(1, 3 + i % 50) | descriptor_of(1, 53 + i / 50) |
                            descriptor_of(1, 59 + round));
        check_holders(1, 2);
    }
}

static void typed_arrays_repeat_their_element(void) {
    static const struct {
        size_t count, words;
    } shapes[] = {{1, 3}, {2, 3}, {100, 3}, {3000, 3}, {3, 300}};
    for (size_t k = 0; k < COUNT(shapes); k++) {
        size_t words = shapes[k].words, last = (shapes[k].count - 1) * words;
        GC_descr descriptor = descriptor_of(words - 1, words - 1);
        for (int i = 0; i < N; i++)
            holders[i] = GC_calloc_explicitly_typed(shapes[k].count, words * 8, descriptor);
        check_holders(last + words - 1, last);
    }
    volatile size_t half = SIZE_MAX / 2;
    assert_null(GC_calloc_explicitly_typed(half, 16, descriptor_of(0, 0)));
}

static void make_holders(GC_word descriptor, int adds_size) {
    int kind = (int)GC_new_kind(GC_new_free_list(), descriptor, adds_size, 1);
    for (int i = 0; i < N; i++) holders[i] = GC_generic_malloc(40, kind);
    assert_int_equal(GC_get_kind_and_size(holders[0], NULL), kind);
}

static void kinds_follow_lengths_and_bitmaps(void) {
    make_holders(16 | GC_DS_LENGTH, 0);
    check_holders(1, 2);
    make_holders((GC_word)-16 | GC_DS_LENGTH, 1);
    check_holders(3, 4);
    make_holders((GC_word)1 << 61 | GC_DS_BITMAP, 0);
    check_holders(2, 1);
}

static void objects_may_hold_their_own_descriptor(void) {
    make_holders(8 | GC_DS_PER_OBJECT, 0);
    for (int i = 0; i < N; i++) holders[i][1] = (void *)descriptor_of(3, 3);
    check_holders(3, 2);
}

static struct GC_ms_entry *mark_one_word(GC_word *object, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit, GC_word word) {
    return GC_MARK_AND_PUSH((void *)object[word], top, limit, NULL);
}

static void a_mark_procedure_gets_its_environment(void) {
    make_holders(GC_MAKE_PROC(GC_new_proc(mark_one_word), 4), 0);
    check_holders(4, 0);
}

static struct GC_ms_entry *mark_outside(GC_word *object, struct GC_ms_entry *top,
                                        struct GC_ms_entry *limit, GC_word count) {
    void **outside = (void **)object[1];
    for (GC_word i = 0; outside && i < count; i++)
        top = GC_MARK_AND_PUSH(outside[i], top, limit, NULL);
    return top;
}

/* The stores come after the owner has grown old, and touch no page of the heap. */
static void a_mark_procedure_may_push_much_from_outside_the_heap(void) {
    enum { MANY = 100000 };
    make_holders(GC_MAKE_PROC(GC_new_proc(mark_outside), MANY), 0);
    struct cell *volatile *outside = calloc(MANY, sizeof *outside);
    holders[0][1] = (void *)outside;
    GC_gcollect();
    fill(outside, MANY);
    for (int i = 0; i < 500000; i++) GC_NEW(struct cell)->id = -1;
    churn();
    assert_int_equal(lost(outside, MANY), 0);
}

static struct GC_ms_entry *mark_debug_gcj(GC_word *base, struct GC_ms_entry *top,
                                          struct GC_ms_entry *limit, GC_word environment) {
    return environment == 1 ? mark_one_word(GC_USR_PTR_FROM_BASE(base), top, limit, 3) : top;
}

static void gcj_objects_follow_their_type(void) {
    static GC_word type[2];
    type[1] = descriptor_of(2, 2);
    GC_init_gcj_malloc(GC_GCJ_RESERVED_MARK_PROC_INDEX, (void *)mark_debug_gcj);
    for (int i = 0; i < N; i++) holders[i] = GC_gcj_malloc(40, type);
    assert_ptr_equal(holders[0][0], type);
    assert_int_equal(GC_get_kind_and_size(holders[0], NULL), GC_gcj_kind);
    check_holders(2, 1);
    for (int i = 0; i < N; i++) holders[i] = GC_debug_gcj_malloc(40, type, GC_EXTRAS);
    assert_ptr_equal(holders[0][0], type);
    check_holders(3, 2);
}

static void count_holder(void *object, size_t size, void *count) {
    for (int i = 0; i < N; i++) *(int *)count += object == holders[i] && size == GC_size(object);
}

static void marks_tell_what_survived(void) {
    int count = 0;
    for (int i = 0; i < N; i++) holders[i] = GC_malloc(16 + (size_t)i * 40);
    GC_gcollect();
    GC_alloc_lock();
    GC_enumerate_reachable_objects_inner(count_holder, &count);
    assert_int_equal(count, N);
    assert_true(GC_is_marked(holders[0]));
    GC_clear_mark_bit(holders[0]);
    assert_false(GC_is_marked(holders[0]));
    GC_set_mark_bit(holders[0]);
    assert_true(GC_is_marked(holders[0]));
    GC_alloc_unlock();
}

int main(void) {
    static const struct test tests[] = {
        CONTRACT(typed_objects_follow_bitmaps_of_any_length),
        CONTRACT(there_may_be_any_number_of_types),
        CONTRACT(typed_arrays_repeat_their_element),
        CONTRACT(kinds_follow_lengths_and_bitmaps),
        CONTRACT(objects_may_hold_their_own_descriptor),
        CONTRACT(a_mark_procedure_gets_its_environment),
        CONTRACT(a_mark_procedure_may_push_much_from_outside_the_heap),
        CONTRACT(gcj_objects_follow_their_type),
        CONTRACT(marks_tell_what_survived),
    };
    return run_isolated(tests, COUNT(tests));
}
