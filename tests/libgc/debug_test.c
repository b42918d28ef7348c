/* The debug allocator, pointer checks, dumps and fatal errors. */
#define GC_DEBUG
#include "isolate.h"

#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <sys/wait.h>
#include <unistd.h>

static char *volatile kept[N];
static int calls;

static void debug_objects_work_like_others(void) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    begin_capture();
    for (int i = 0; i < N; i++) {
        kept[i] = GC_REALLOC(GC_STRNDUP("loamy", 4), 5 + (size_t)i);
        watch(i, kept[i]);
        GC_FREE(memset(GC_MALLOC_UNCOLLECTABLE((size_t)i), 1, (size_t)i));
    }
    churn();
    assert_string_equal(end_capture(), "");
    assert_int_equal(count_dead(), 0);
    assert_string_equal(kept[N - 1], "loam");
    assert_ptr_equal(GC_USR_PTR_FROM_BASE(GC_base(kept[0])), kept[0]);
}

static void overwrite_and_collect(size_t size, ptrdiff_t offset) {
    kept[0] = GC_MALLOC(size);
    kept[0][offset] = 1;
    begin_capture();
    GC_gcollect();
    const char *report = end_capture();
    assert_mentions(report, "smashed");
    assert_mentions(report, "debug_test.c");
}

static void an_overwrite_is_reported_with_its_origin(void) {
    overwrite_and_collect(16, 16);
    overwrite_and_collect(16, -1);
}

static void an_overwrite_by_one_byte_is_reported(void) {
    overwrite_and_collect(13, 13);
}

static void a_second_free_is_reported(void) {
    void *object = GC_MALLOC(24);
    GC_FREE(object);
    begin_capture();
    GC_FREE(object);
    assert_mentions(end_capture(), "previously deallocated");
}

static void describe(void *object, char *text) {
    (void)object;
    snprintf(text, GC_TYPE_DESCR_LEN, "a widget");
}

static NOINLINE void leak_some(void) {
    for (int i = 0; i < N; i++) {
        GC_FREE(GC_debug_malloc(24, "freed.c", 1));
        kept[i] = GC_debug_malloc(24, "kept.c", 2);
        GC_reachable_here(GC_debug_malloc(24, "leaked.c", 3));
    }
}

static void only_leaks_are_reported(void) {
    GC_set_find_leak(1);
    GC_INIT();
    GC_register_describe_type_fn(GC_I_NORMAL, describe);
    begin_capture();
    leak_some();
    GC_gcollect();
    const char *report = end_capture();
    assert_mentions(report, "leaked.c:3");
    assert_mentions(report, "a widget");
    assert_true(!strstr(report, "freed.c") && !strstr(report, "kept.c"));
    assert_int_equal(GC_general_register_disappearing_link((void **)kept, kept[0]),
                     GC_UNIMPLEMENTED);
}

static void leak_and_exit(void) {
    leak_some();
    exit(0);
}

static void leaks_are_found_at_exit_and_may_be_fatal(void) {
    setenv("GC_FIND_LEAK", "1", 1);
    setenv("GC_ABORT_ON_LEAK", "1", 1);
    begin_capture();
    int status = status_of(leak_and_exit);
    assert_mentions(end_capture(), "leaked.c:3");
    assert_int_equal(WTERMSIG(status), SIGABRT);
}

static void check_finalized(void *object, void *text) {
    assert_string_equal(object, text);
    calls++;
}

static void debug_finalizers_get_the_object(void) {
    static char text[] = "loam";
    GC_finalization_proc old_fn;
    void *old_data;
    for (int i = 0; i < N; i++) {
        char *object = GC_STRDUP(text);
        GC_REGISTER_FINALIZER(object, check_finalized, &calls, NULL, NULL);
        GC_REGISTER_FINALIZER_NO_ORDER(object, check_finalized, text, &old_fn, &old_data);
        assert_true(old_fn == check_finalized && old_data == &calls);
    }
    GC_gcollect();
    assert_most(calls);
}

static void count_pair(void *first, void *second) {
    calls += first != second;
}

static void count_pointer(void *pointer) {
    calls += pointer != NULL;
}

static void pointer_checks_call_their_hooks(void) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    GC_same_obj_print_proc = count_pair;
    GC_is_valid_displacement_print_proc = GC_is_visible_print_proc = count_pointer;
    GC_register_displacement(8);
    char *object = GC_malloc(64);
    void *cursor = object;
    assert_ptr_equal(GC_same_obj(object + 63, object), object + 63);
    assert_ptr_equal(GC_post_incr(&cursor, 8), object);
    assert_ptr_equal(GC_pre_incr(&cursor, -8), object);
    GC_PTR_STORE_AND_DIRTY(object, object);
    assert_ptr_equal(*(void **)object, object);
    assert_int_equal(calls, 0);
    GC_same_obj(object + 64, object);
    GC_is_valid_displacement(object + 5);
    GC_is_visible(object + 1);
    assert_int_equal(calls, 3);
}

static void dumps_name_roots_and_finalizers(void) {
    char range[32], object[32];
    kept[0] = GC_malloc(16);
    GC_add_roots((void *)kept, (void *)(kept + 1));
    GC_register_finalizer(kept[0], check_finalized, NULL, NULL, NULL);
    snprintf(range, sizeof range, "%p", (void *)kept);
    snprintf(object, sizeof object, "%p", (void *)kept[0]);
    begin_capture();
    GC_dump_finalization();
    GC_dump_named("by name");
    const char *dump = end_capture();
    assert_mentions(dump, "by name");
    assert_mentions(dump, range);
    assert_mentions(dump, object);
}

static void count_warning(char *format, GC_word argument) {
    (void)argument;
    calls += strstr(format, "Out of Memory") != NULL;
}

static void exit_with_7(const char *message) {
    _exit(message ? 8 : 7);
}

static void exhaustion_goes_through_the_programs_hooks(void) {
    GC_set_warn_proc(count_warning);
    GC_set_max_heap_size(MIB);
    assert_null(GC_malloc(2 * MIB));
    assert_int_equal(calls, 1);
    GC_set_abort_func(exit_with_7);
    begin_capture();
    int status = status_of(GC_abort_on_oom);
    assert_mentions(end_capture(), "Insufficient memory");
    assert_int_equal(WEXITSTATUS(status), 7);
}

int main(void) {
    static const struct test tests[] = {
        CONTRACT_UNSTARTED(debug_objects_work_like_others),
        CONTRACT(an_overwrite_is_reported_with_its_origin),
        ONLY_LOAM(an_overwrite_by_one_byte_is_reported),
        ONLY_LOAM(a_second_free_is_reported),
        CONTRACT_UNSTARTED(only_leaks_are_reported),
        CONTRACT_UNSTARTED(leaks_are_found_at_exit_and_may_be_fatal),
        CONTRACT(debug_finalizers_get_the_object),
        CONTRACT_UNSTARTED(pointer_checks_call_their_hooks),
        CONTRACT(dumps_name_roots_and_finalizers),
        CONTRACT(exhaustion_goes_through_the_programs_hooks),
    };
    return run_isolated(tests, COUNT(tests));
}
