/* The calls that came after libgc 8.2.2, other than those that push. */
#include "isolate.h"

#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#include <gc/javaxfc.h>
#include <unistd.h>
#include <wchar.h>

static void *volatile kept[1 << 14];

static void pages_and_wide_strings_are_allocated(void) {
    size_t page = (size_t)getpagesize();
    assert_int_equal((uintptr_t)GC_valloc(10) % page, 0);
    void *pages = GC_pvalloc(page + 1);
    assert_true((uintptr_t)pages % page == 0 && GC_size(pages) >= 2 * page);
    GC_set_warn_proc(GC_ignore_warn_proc);
    assert_null(GC_pvalloc(SIZE_MAX - 5));
    assert_int_equal(wcscmp(GC_wcsdup(L"wide"), L"wide"), 0);
    assert_int_equal(wcscmp(GC_debug_wcsdup(L"wide", GC_EXTRAS), L"wide"), 0);
    assert_false(GC_get_dont_add_byte_at_end());
    assert_true(GC_size(GC_malloc(16)) > 16);
}

static void a_failed_resize_frees_the_object(void) {
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_word before = GC_get_non_gc_bytes();
    char *text = memcpy(GC_malloc_uncollectable(5), "text", 5);
    assert_string_equal(text = GC_reallocf(text, 1000), "text");
    assert_null(GC_reallocf(text, PTRDIFF_MAX));
    text = memcpy(GC_debug_malloc_uncollectable_replacement(5), "text", 5);
    assert_string_equal(text = GC_debug_reallocf_replacement(text, 1000), "text");
    assert_true(GC_get_non_gc_bytes() > before);
    assert_null(GC_debug_reallocf(text, PTRDIFF_MAX, GC_EXTRAS));
    assert_int_equal(GC_get_non_gc_bytes(), before);
}

/* The memory is freed, so a sanitizer would object. */
__attribute__((no_sanitize("address"))) static NOINLINE int count_secret(const volatile char *at) {
    int count = 0;
    for (int i = 0; i < 100; i++) count += at[i] == 's';
    return count;
}

static void secrets_are_wiped_before_they_are_freed(void) {
    char *secret = memset(GC_malloc_atomic(100), 's', 100);
    GC_FREEZEROALL(secret);
    assert_in_range(count_secret(secret), 0, 16); /* a free list's link may have any bytes */
    assert_true(GC_get_expl_freed_bytes_since_gc() >= 100);
    secret = memset(GC_debug_generic_malloc(100, GC_I_PTRFREE, GC_EXTRAS), 's', 100);
    begin_capture();
    GC_debug_freezero(secret, SIZE_MAX);
    int left = count_secret(secret);
    GC_gcollect();
    assert_string_equal(end_capture(), "");
    assert_int_equal(left, 0);
    GC_freezero(NULL, 1);
}

static void prepared_arrays_have_their_layout(void) {
    struct GC_calloc_typed_descr_s shape;
    GC_descr second = GC_make_descriptor(&(GC_word){2}, 2);
    assert_true(GC_calloc_prepare_explicitly_typed(&shape, sizeof shape, N, 16, second));
    struct cell *volatile *array = kept[0] = GC_calloc_do_explicitly_typed(&shape, sizeof shape);
    for (int i = 0; i < N; i++) {
        watch(i, array[2 * i] = GC_malloc(16));
        fill(&array[2 * i + 1], 1);
    }
    churn();
    assert_most(count_dead());
    for (int i = 0; i < N; i++) assert_int_equal(lost(&array[2 * i + 1], 1), 0);
    assert_false(GC_calloc_prepare_explicitly_typed(&shape, sizeof shape, SIZE_MAX, 16, second));
    assert_null(GC_calloc_do_explicitly_typed(&shape, sizeof shape));
}

static int calls;

static void count_call(void *object, void *data) {
    (void)object, (void)data;
    calls++;
}

static void finalizers_run_a_few_at_a_time(void) {
    GC_set_finalize_on_demand(1);
    GC_set_interrupt_finalizers(10);
    for (int i = 0; i < N; i++) GC_register_finalizer(GC_malloc(16), count_call, NULL, NULL, NULL);
    GC_gcollect();
    assert_int_equal(GC_invoke_finalizers(), 10);
    assert_int_equal(GC_invoke_finalizers(), 10);
    assert_int_equal(calls, 20);
    GC_finalize_all();
    assert_true(calls == N && GC_get_interrupt_finalizers() == 0);
}

static GC_ToggleRefStatus keep_strongly(void *object) {
    return *(long *)object == 42 ? GC_TOGGLE_REF_STRONG : GC_TOGGLE_REF_DROP;
}

static void a_debug_object_can_be_toggled(void) {
    GC_set_toggleref_func(keep_strongly);
    for (int i = 0; i < N; i++) {
        long *object = GC_debug_malloc(sizeof *object, GC_EXTRAS);
        *object = 42;
        assert_int_equal(GC_debug_toggleref_add(object, 1), GC_SUCCESS);
        watch(i, object);
    }
    churn();
    assert_int_equal(count_dead(), 0);
}

static void *try_to_collect(void *result) {
    GC_word before = GC_get_gc_no();
    for (int i = 0; i < 20000; i++) kept[0] = GC_malloc(1000);
    return GC_get_gc_no() == before ? result : NULL;
}

static void the_reader_lock_holds_off_collections(void) {
    assert_ptr_equal(GC_call_with_reader_lock(try_to_collect, &calls, 0), &calls);
    assert_null(try_to_collect(&calls));
}

static void count_pointer(void *pointer) {
    count_call(pointer, NULL);
}

static void the_checks_handlers_can_be_replaced(void) {
    GC_set_same_obj_print_proc(count_call);
    GC_set_is_visible_print_proc(count_pointer);
    GC_set_is_valid_displacement_print_proc(count_pointer);
    char *object = GC_malloc(16);
    GC_same_obj(object, GC_malloc(16));
    GC_is_visible(object + 1);
    GC_is_valid_displacement((char *)GC_base(GC_malloc(100000)) + 500000);
    assert_int_equal(calls, 3);
    assert_true(GC_get_same_obj_print_proc() == count_call &&
                GC_get_is_visible_print_proc() == count_pointer &&
                GC_get_is_valid_displacement_print_proc() == count_pointer);
}

static void disabling_can_finish_a_cycle_first(void) {
    assert_int_equal(GC_get_actual_vdb(), GC_VDB_NONE);
    GC_enable_incremental();
    static void *volatile ring[1 << 18];
    for (size_t i = 0; i < 8 * COUNT(ring); i++) {
        ring[i % COUNT(ring)] = GC_malloc(100);
        if (i % 256 == 0 && GC_collect_a_little()) break;
    }
    assert_true(GC_get_actual_vdb() & GC_get_supported_vdbs());
    GC_finish_and_disable();
    GC_finish_and_disable();
    GC_enable();
    assert_true(GC_is_disabled());
    GC_enable();
    GC_set_disable_automatic_collection(1);
    assert_false(GC_is_disabled() || GC_collect_a_little());
}

static void times_count_once_they_are_asked_for(void) {
    GC_gcollect();
    assert_int_equal(GC_get_avg_stopped_mark_time_ns() + GC_get_full_gc_total_ns_frac(), 0);
    GC_start_performance_measurement();
    for (int i = 0; i < 10; i++) GC_gcollect();
    unsigned long full = GC_get_full_gc_total_time() * 1000000 + GC_get_full_gc_total_ns_frac();
    unsigned long stopped = 10 * GC_get_avg_stopped_mark_time_ns();
    assert_in_range(stopped, 1, full);
    assert_in_range(GC_get_stopped_mark_total_time(), stopped / 1000000, (stopped + 10) / 1000000);
}

static char *grown_start, *grown_end;
static size_t refused;

static void note_growth(void *start, size_t size) {
    if (!start) {
        refused = size;
        return;
    }
    if (!grown_start) grown_start = grown_end = start;
    assert_ptr_equal(start, grown_end);
    grown_end += size;
}

static void growth_is_announced(void) {
    GC_set_on_os_get_mem(note_growth);
    GC_set_warn_proc(GC_ignore_warn_proc);
    for (int i = 0; i < 40; i++) {
        char *object = kept[i] = GC_malloc_atomic(MIB);
        assert_true(object >= grown_start && object + MIB <= grown_end);
    }
    assert_null(GC_malloc((size_t)1 << 60));
    assert_true(refused >= (size_t)1 << 60);
}

static struct census {
    char *next, *end;
    size_t bytes[GC_HEAP_SECTION_TYPE_WHOLE_SECT + 1], used_parts, blocks, marks, free_runs,
        reachable;
} census;

static void count_section(void *low, void *high, GC_heap_section_type type, void *data) {
    assert_ptr_equal(data, &census);
    census.bytes[type] += (size_t)((char *)high - (char *)low);
    census.used_parts += type == GC_HEAP_SECTION_TYPE_USED;
    if (type == GC_HEAP_SECTION_TYPE_WHOLE_SECT) {
        census.next = low;
        census.end = high;
        return;
    }
    assert_true(low == census.next && high > low);
    census.next = high;
}

static void count_block(struct GC_hblk_s *block, void *data) {
    (void)data;
    assert_int_equal((uintptr_t)block % GC_get_hblk_size(), 0);
    assert_null(GC_is_black_listed(block, GC_get_hblk_size()));
    census.blocks++;
    census.marks += GC_count_set_marks_in_hblk(block);
}

static void count_free_run(struct GC_hblk_s *start, int index, void *data) {
    (void)data;
    assert_true(GC_is_heap_ptr(start) && !GC_size(start) && index > 0 && index <= 60);
    census.free_runs++;
}

static void count_reachable(void *object, size_t size, void *data) {
    (void)object, (void)size, (void)data;
    census.reachable++;
}

static void the_walks_over_the_heap_agree(void) {
    for (size_t i = 0; i < COUNT(kept); i++) kept[i] = GC_malloc(i % 256 ? 40 : 100000);
    for (size_t i = 0; i < COUNT(kept); i += 512) kept[i] = NULL;
    GC_gcollect();
    GC_alloc_lock();
    GC_foreach_heap_section_inner(count_section, &census);
    GC_apply_to_all_blocks(count_block, NULL);
    GC_iterate_free_hblks(count_free_run, NULL);
    GC_enumerate_reachable_objects_inner(count_reachable, NULL);
    GC_alloc_unlock();
    assert_true(census.next == census.end && census.blocks == census.used_parts);
    assert_int_equal(census.bytes[GC_HEAP_SECTION_TYPE_USED] +
                         census.bytes[GC_HEAP_SECTION_TYPE_PADDING],
                     GC_get_memory_use() + GC_get_hblk_size()); /* the first page is never used */
    assert_true(census.marks == census.reachable && census.marks >= COUNT(kept) - 32);
    assert_true(census.free_runs >= 16);
}

/* All that GC_size() offers is the program's, and all that lies beyond has to stay untouched. */
static void resizing_by_small_steps_offers_and_zeroes_little(void) {
    enum { KIB = 1024 };
    char *object = GC_realloc(GC_realloc(GC_malloc(MIB), MIB + 8 * KIB), MIB + 16 * KIB);
    size_t offered = GC_size(object);
    assert_in_range(offered, MIB + 16 * KIB, MIB + 24 * KIB);
    memset(object, 7, offered);
    object[offered + 32 * KIB] = 9; /* shows whether each step zeroes the whole cell */
    assert_ptr_equal(GC_realloc(object, MIB), object);
    assert_ptr_equal(GC_realloc(object, offered + 8 * KIB), object);
    for (size_t i = 0; i < offered + 8 * KIB; i += 97) assert_int_equal(object[i], i < MIB ? 7 : 0);
    assert_int_equal(object[offered + 32 * KIB], 9);
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM(pages_and_wide_strings_are_allocated),
        ONLY_LOAM(a_failed_resize_frees_the_object),
        ONLY_LOAM(resizing_by_small_steps_offers_and_zeroes_little),
        ONLY_LOAM(secrets_are_wiped_before_they_are_freed),
        ONLY_LOAM(prepared_arrays_have_their_layout),
        ONLY_LOAM(finalizers_run_a_few_at_a_time),
        ONLY_LOAM(a_debug_object_can_be_toggled),
        ONLY_LOAM(the_reader_lock_holds_off_collections),
        ONLY_LOAM(the_checks_handlers_can_be_replaced),
        ONLY_LOAM(disabling_can_finish_a_cycle_first),
        ONLY_LOAM(times_count_once_they_are_asked_for),
        ONLY_LOAM(growth_is_announced),
        ONLY_LOAM(the_walks_over_the_heap_agree),
    };
    return run_isolated(tests, COUNT(tests));
}
