/* Allocating, resizing and freeing, at every edge of size and alignment. */
#include "isolate.h"

#include <dlfcn.h>
#include <errno.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>

static const size_t sizes[] = {0,    1,    15,   16,   17,    127,   128,   255,    256, 257,
                               2047, 2048, 4095, 4096, 32767, 32768, 32769, 100000, MIB};

static void assert_filled(const char *bytes, size_t size, char value) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != value) fail_msg("byte %zu of %zu is %d, not %d", i, size, bytes[i], value);
}

static void allocation_starts_the_library(void) {
    assert_false(GC_is_init_called());
    assert_null(GC_base(&errno));
    assert_non_null(GC_malloc(10));
    assert_true(GC_is_init_called());
    assert_int_equal(GC_get_version() >> 8, GC_VERSION_MAJOR << 8 | GC_VERSION_MINOR);
}

static void objects_are_zeroed_and_aligned_even_when_reused(void) {
    for (int round = 0; round < 6; round++) {
        for (size_t i = 0; i < COUNT(sizes); i++) {
            char *object = round % 2 ? GC_malloc(sizes[i]) : GC_malloc_ignore_off_page(sizes[i]);
            assert_int_equal((uintptr_t)object % 16, 0);
            assert_in_range(GC_size(object), sizes[i] + 1, sizes[i] * 2 + 16);
            assert_filled(object, sizes[i], 0);
            assert_ptr_equal(GC_base(object + sizes[i]), object);
            assert_true(GC_is_heap_ptr(object));
            memset(object, 0x5a, sizes[i]);
            if (round % 3) GC_free(object);
        }
        GC_gcollect();
    }
    assert_false(GC_is_heap_ptr(sizes));
}

static void empty_objects_are_distinct_without_interior_pointers(void) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    void *first = GC_malloc(0), *second = GC_malloc(0);
    assert_true(first && second && first != second);
    assert_int_equal(GC_size(GC_malloc(16)), 16);
}

static void a_pointer_just_past_an_object_keeps_it(void) {
    static char *volatile ends[N];
    for (int i = 0; i < N; i++) {
        ends[i] = (char *)GC_malloc_atomic((size_t)i * 16) + i * 16;
        watch(i, ends[i] - i * 16);
    }
    churn();
    assert_int_equal(count_dead(), 0);
}

static void realloc_keeps_contents_and_kind_between_any_sizes(void) {
    for (int kind = 0; kind < 4; kind++) {
        for (size_t from = 1; from < COUNT(sizes); from++) {
            for (size_t to = 1; to < COUNT(sizes) - 1; to++) {
                char *object =
                    memset(GC_generic_or_special_malloc(sizes[from], kind), 7, sizes[from]);
                size_t kept = sizes[from] < sizes[to] ? sizes[from] : sizes[to];
                object = GC_realloc(object, sizes[to]);
                assert_int_equal(GC_get_kind_and_size(object, NULL), kind);
                assert_true(GC_size(object) >= sizes[to]);
                assert_filled(object, kept, 7);
                if (kind == GC_I_NORMAL) assert_filled(object + kept, sizes[to] - kept, 0);
                GC_free(object);
            }
        }
    }
}

static void realloc_zeroes_what_grows_back(void) {
    char *object = GC_realloc(memset(GC_realloc(NULL, 200), 7, 200), 150);
    assert_filled((char *)GC_realloc(object, 200) + 150, 50, 0);
    assert_null(GC_realloc(GC_malloc(8), 0));
    GC_free(NULL);
}

static void growing_by_small_steps_copies_rarely(void) {
    char *object = NULL;
    int moves = 0;
    for (size_t size = 64; size < 8 * MIB; size += 2048) {
        char *grown = GC_realloc(object, size);
        moves += grown != object;
        object = grown;
    }
    assert_in_range(moves, 1, 100);
}

static void freeing_alone_bounds_the_heap(void) {
    GC_disable();
    for (int i = 0; i < 20000; i++) GC_free(GC_malloc(sizes[i % (COUNT(sizes) - 1)]));
    /* Under AddressSanitizer, a freed object waits for a collection. */
    if (!dlsym(RTLD_DEFAULT, "__asan_init")) assert_in_range(GC_get_heap_size(), 1, 8 * MIB);
    assert_true(GC_get_expl_freed_bytes_since_gc() > 100 * MIB);
}

static void a_bad_free_harms_nothing(void) {
    char *object = GC_malloc(100), *twice = GC_malloc(100);
    memset(object, 7, 100);
    GC_free(object + 16);
    GC_free(&errno);
    GC_free(twice);
    GC_free(twice);
    void *first = GC_malloc(100), *second = GC_malloc(100);
    assert_ptr_not_equal(first, second);
    assert_filled(object, 100, 7);
}

static void uncollectable_objects_are_roots_until_freed(void) {
    static GC_hidden_pointer holder;
    GC_word before = GC_get_non_gc_bytes();
    holder = GC_HIDE_POINTER(GC_malloc_uncollectable(N * sizeof(void *)));
    if (runs_on_loam()) assert_true(GC_get_non_gc_bytes() >= before + N * sizeof(void *));
    fill(GC_REVEAL_POINTER(holder), N);
    for (int i = 0; i < N; i++) watch(i, ((void **)GC_REVEAL_POINTER(holder))[i]);
    churn();
    assert_int_equal(lost(GC_REVEAL_POINTER(holder), N), 0);
    GC_free(GC_REVEAL_POINTER(holder));
    if (runs_on_loam()) assert_int_equal(GC_get_non_gc_bytes(), before);
    churn();
    assert_most(count_dead());
}

static void any_kind_can_be_uncollectable(void) {
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    for (int i = 0; i < N; i++) watch(i, GC_generic_malloc_uncollectable(24, kind));
    churn();
    assert_int_equal(count_dead(), 0);
}

static void every_alignment_is_honoured_at_every_size(void) {
    void *object;
    for (size_t alignment = 8; alignment <= 4 * MIB; alignment *= 2) {
        for (size_t i = 0; i < COUNT(sizes); i++) {
            assert_int_equal(GC_posix_memalign(&object, alignment, sizes[i]), 0);
            assert_int_equal((uintptr_t)object % alignment, 0);
            assert_true(GC_size(object) > sizes[i]);
            GC_free(object);
        }
    }
    assert_int_equal(GC_posix_memalign(&object, 24, 1), EINVAL);
    assert_int_equal(GC_posix_memalign(&object, 4, 1), EINVAL);
    GC_set_warn_proc(GC_ignore_warn_proc);
    assert_null(GC_memalign(SIZE_MAX, 1));
}

static void strings_are_copied(void) {
    assert_string_equal(GC_strdup("loam"), "loam");
    assert_string_equal(GC_strndup("loam", 2), "lo");
    assert_string_equal(GC_strndup("loam", 100), "loam");
    assert_null(GC_strdup(NULL));
}

static void lists_survive_collections_and_are_never_handed_out_twice(void) {
    static void *list;
    static struct cell *volatile cells[N * 8];
    for (size_t i = 0; i < COUNT(cells); i++) {
        if (!list) list = GC_malloc_many(sizeof(struct cell));
        if (i % 700 == 5) churn();
        struct cell *cell = cells[i] = list;
        list = GC_NEXT(list);
        assert_int_equal(cell->pad[0] | cell->pad[1], 0);
        cell->id = 1000 + (long)i;
    }
    churn();
    assert_int_equal(lost(cells, COUNT(cells)), 0);
}

static void inline_allocation_builds_a_list(void) {
    static void *free_lists[GC_TINY_FREELISTS];
    GC_set_all_interior_pointers(0);
    GC_INIT();
    void **list = NULL, **pair;
    for (uintptr_t i = 1; i <= 500000; i++) {
        GC_CONS(pair, i, list, free_lists);
        if (i % 5 == 0) list = pair;
    }
    for (uintptr_t i = 500000; i; i -= 5, list = list[1]) assert_int_equal((uintptr_t)list[0], i);
}

static void *allocate_locked(void *slots) {
    fill(slots, N);
    GC_free(GC_malloc(MIB));
    return slots;
}

static void the_holder_of_the_lock_may_allocate(void) {
    struct cell *volatile slots[N];
    assert_ptr_equal(GC_call_with_alloc_lock(allocate_locked, (void *)slots), slots);
    churn();
    assert_int_equal(lost(slots, N), 0);
}

static void *raise_limit(size_t size) {
    GC_set_max_heap_size(64 * MIB);
    return GC_malloc(size);
}

static void a_capped_heap_collects_before_it_fails_and_may_be_raised(void) {
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_set_max_heap_size(2 * MIB);
    for (int i = 0; i < 3000; i++) assert_non_null(GC_malloc(sizes[i % (COUNT(sizes) - 1)]));
    assert_in_range(GC_get_heap_size(), 1, 2 * MIB);
    assert_null(GC_malloc(8 * MIB));
    assert_false(GC_expand_hp(8 * MIB));
    GC_set_oom_fn(raise_limit);
    assert_non_null(GC_malloc(8 * MIB));
}

int main(void) {
    static const struct test tests[] = {
        CONTRACT_UNSTARTED(allocation_starts_the_library),
        CONTRACT(objects_are_zeroed_and_aligned_even_when_reused),
        CONTRACT_UNSTARTED(empty_objects_are_distinct_without_interior_pointers),
        CONTRACT(a_pointer_just_past_an_object_keeps_it),
        CONTRACT(realloc_keeps_contents_and_kind_between_any_sizes),
        CONTRACT(realloc_zeroes_what_grows_back),
        ONLY_LOAM(growing_by_small_steps_copies_rarely),
        CONTRACT(freeing_alone_bounds_the_heap),
        ONLY_LOAM(a_bad_free_harms_nothing),
        CONTRACT(uncollectable_objects_are_roots_until_freed),
        ONLY_LOAM(any_kind_can_be_uncollectable),
        ONLY_LOAM(every_alignment_is_honoured_at_every_size),
        CONTRACT(strings_are_copied),
        CONTRACT(lists_survive_collections_and_are_never_handed_out_twice),
        CONTRACT_UNSTARTED(inline_allocation_builds_a_list),
        CONTRACT(the_holder_of_the_lock_may_allocate),
        ONLY_LOAM(a_capped_heap_collects_before_it_fails_and_may_be_raised),
    };
    return run_isolated(tests, COUNT(tests));
}
