/* What the headers' macros do. This is compiled against both Debian's headers and Loam's. */
#define GC_FREE_SPACE_DIVISOR 7
#define GC_FULL_FREQ 4
#define GC_MAX_RETRIES 2
#define GC_TIME_LIMIT 30
#define GC_INITIAL_HEAP_SIZE (32 << 20)
#define GC_MAXIMUM_HEAP_SIZE (64 << 20)
#define GC_FORCE_UNMAP_ON_GCOLLECT
#define GC_IGNORE_WARN
#define GC_DEBUG
#include "isolate.h"

#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

static void starting_applies_the_settings(void) {
    GC_INIT()
    assert_int_equal(GC_get_free_space_divisor(), 7);
    assert_int_equal(GC_get_full_freq(), 4);
    assert_int_equal(GC_get_max_retries(), 2);
    assert_int_equal(GC_get_time_limit(), 30);
    assert_true(GC_get_force_unmap_on_gcollect());
    assert_true(GC_get_warn_proc() == GC_ignore_warn_proc);
    assert_true(GC_get_heap_size() >= 32 * MIB);
    assert_null(GC_malloc(65 * MIB));
}

static bool is_debug_object(void *object) {
    return object == GC_USR_PTR_FROM_BASE(GC_base(object));
}

static void debugging_turns_the_macros_to_the_debug_allocator(void) {
    void *const objects[] = {
        GC_NEW(long),
        GC_NEW_ATOMIC(long),
        GC_NEW_UNCOLLECTABLE(long),
        GC_MALLOC_ATOMIC_UNCOLLECTABLE(8),
        GC_MALLOC_IGNORE_OFF_PAGE(8),
        GC_MALLOC_ATOMIC_IGNORE_OFF_PAGE(8),
        GC_REALLOC(GC_MALLOC(8), 100),
        GC_STRDUP("text"),
        GC_STRNDUP("text", 2),
        GC_MALLOC_EXPLICITLY_TYPED(8, 0),
        GC_GENERIC_OR_SPECIAL_MALLOC(8, GC_I_NORMAL),
    };
    static const int kinds[] = {1, 0, 2, 3, 1, 0, 1, 0, 0, 1, 1};
    for (size_t i = 0; i < COUNT(objects); i++) {
        assert_true(is_debug_object(objects[i]));
        assert_int_equal(GC_get_kind_and_size(GC_base(objects[i]), NULL), kinds[i]);
    }
    assert_string_equal(objects[8], "te");
}

static void checked_arithmetic_steps_by_elements(void) {
    intptr_t *array = GC_malloc(8 * sizeof *array), *at = array;
    assert_ptr_equal(GC_PTR_ADD(at, 3), array + 3);
    assert_ptr_equal(GC_PRE_INCR(at, 2), array + 2);
    assert_ptr_equal(GC_POST_INCR(at), array + 2);
    assert_ptr_equal(GC_POST_DECR(at), array + 3);
    assert_ptr_equal(at, array + 2);
    GC_PTR_STORE(array, at);
    assert_int_equal(array[0], (intptr_t)at);
}

static void *lists[GC_TINY_FREELISTS];

static void inline_allocation_makes_whole_lists(void) {
    enum { LENGTH = 300000 };
    void **list = NULL;
    GC_set_all_interior_pointers(0); /* or libgc takes the last word for padding */
    GC_INIT()
    for (uintptr_t i = 0; i < LENGTH; i++) {
        void **pair;
        GC_CONS(pair, i, list, lists);
        list = pair;
        if (i % 50000 == 0) churn();
    }
    for (uintptr_t i = LENGTH; i-- > 0; list = list[1]) assert_int_equal((uintptr_t)list[0], i);
    assert_null(list);
}

static void inline_objects_are_zeroed_at_every_size(void) {
    for (size_t words = 0; words < 3 * GC_TINY_FREELISTS; words++) {
        for (int i = 0; i < 20; i++) {
            GC_word *object;
            GC_MALLOC_WORDS(object, words, lists);
            assert_true(GC_size(object) >= words * sizeof *object);
            for (size_t word = 0; word < words; word++) assert_int_equal(object[word]++, 0);
        }
    }
}

static void a_list_warms_up_before_it_is_filled(void) {
    int direct = 0;
    lists[2] = (void *)1;
    for (int i = 0; i < 100; i++) {
        void *object;
        GC_FAST_MALLOC_GRANS(object, 2, lists, 30, GC_I_NORMAL, (direct++, GC_malloc(32)),
                             GC_NEXT(object) = NULL);
        assert_true(GC_size(object) >= 32);
    }
    assert_int_equal(direct, 10);
}

int main(void) {
    static const struct test tests[] = {
        CONTRACT_UNSTARTED(starting_applies_the_settings),
        CONTRACT(debugging_turns_the_macros_to_the_debug_allocator),
        CONTRACT(checked_arithmetic_steps_by_elements),
        CONTRACT_UNSTARTED(inline_allocation_makes_whole_lists),
        CONTRACT(inline_objects_are_zeroed_at_every_size),
        CONTRACT(a_list_warms_up_before_it_is_filled),
    };
    return run_isolated(tests, COUNT(tests));
}
