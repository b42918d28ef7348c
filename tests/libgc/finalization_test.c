/* Finalizers in each order, links, toggle references and disclaim procedures. */
#define GC_ATTR_NONNULL(argument) /* gc.h says that a finalizer may be registered on NULL */
#include "isolate.h"

#include <gc/gc_disclaim.h>
#include <gc/gc_mark.h>
#include <gc/javaxfc.h>

typedef void registrar(void *, GC_finalization_proc, void *, GC_finalization_proc *, void **);

static int first_runs, second_runs, notices;
static void *volatile kept[N];

static void count_run(void *object, void *runs) {
    (void)object;
    ++*(int *)runs;
}

static void collect_and_finalize(void) {
    GC_gcollect();
    GC_invoke_finalizers();
}

/* Makes N dead objects that refer to a second each, or with no `second` to themselves. The tests
 * count collections, and so many new finalizers would bring one. */
static NOINLINE void make_pairs(registrar *first, registrar *second) {
    GC_disable();
    for (int i = 0; i < N; i++) {
        void **object = GC_malloc(16);
        *object = second ? GC_malloc(16) : object;
        first(object, count_run, &first_runs, NULL, NULL);
        if (second) second(*object, count_run, &second_runs, NULL, NULL);
    }
    GC_enable();
}

static void a_self_reference_blocks_only_the_strict_order(void) {
    GC_set_warn_proc(GC_ignore_warn_proc);
    make_pairs(GC_register_finalizer, NULL);
    collect_and_finalize();
    assert_int_equal(first_runs, 0);
    make_pairs(GC_register_finalizer_ignore_self, NULL);
    collect_and_finalize();
    assert_most(first_runs);
}

static void unordered_finalizers_run_together(void) {
    make_pairs(GC_register_finalizer_no_order, GC_register_finalizer_no_order);
    collect_and_finalize();
    assert_most(first_runs);
    assert_most(second_runs);
}

static void an_unreachable_finalizer_waits_for_unordered_ones(void) {
    make_pairs(GC_register_finalizer_no_order, GC_register_finalizer_unreachable);
    collect_and_finalize();
    assert_most(first_runs);
    assert_int_equal(second_runs, 0);
    collect_and_finalize();
    assert_most(second_runs);
}

static void registering_returns_what_it_replaces(void) {
    GC_finalization_proc old_fn = count_run;
    void *old_data = &notices, *object = GC_malloc(16);
    GC_register_finalizer_no_order(&notices, count_run, NULL, &old_fn, &old_data);
    assert_true(!old_fn && !old_data);
    GC_register_finalizer(NULL, count_run, &first_runs, NULL, NULL);
    GC_register_finalizer(object, count_run, &first_runs, NULL, NULL);
    GC_register_finalizer(object, NULL, NULL, &old_fn, &old_data);
    assert_true(old_fn == count_run && old_data == &first_runs);
    GC_finalize_all();
    assert_int_equal(first_runs, 0);
}

static void allocation_runs_finalizers(void) {
    make_pairs(GC_register_finalizer_ignore_self, NULL);
    for (int i = 0; i < 300000; i++) kept[0] = GC_malloc(100);
    assert_most(first_runs);
}

static void notify(void) {
    notices++;
}

static void note_due(void *object) {
    second_runs += GC_base(object) == object;
}

static void on_demand_the_program_is_only_told(void) {
    GC_set_finalize_on_demand(1);
    GC_set_finalizer_notifier(notify);
    GC_set_await_finalize_proc(note_due);
    make_pairs(GC_register_finalizer_ignore_self, NULL);
    GC_gcollect();
    assert_int_equal(notices, 1);
    assert_int_equal(first_runs, 0);
    assert_true(GC_should_invoke_finalizers());
    assert_int_equal(GC_invoke_finalizers(), second_runs);
    assert_most(first_runs);
    assert_false(GC_should_invoke_finalizers());
}

static void finalize_all_includes_live_objects(void) {
    for (int i = 0; i < N; i++)
        GC_register_finalizer(kept[i] = GC_malloc(16), count_run, &first_runs, NULL, NULL);
    GC_finalize_all();
    assert_int_equal(first_runs, N);
}

static void long_links_outlast_finalization(void) {
    static GC_hidden_pointer links[N];
    for (int i = 0; i < N; i++) {
        void *object = GC_malloc(16);
        watch(i, object);
        links[i] = GC_HIDE_POINTER(object);
        assert_int_equal(GC_register_long_link((void **)&links[i], object), GC_SUCCESS);
        GC_register_finalizer(object, count_run, &first_runs, NULL, NULL);
    }
    collect_and_finalize();
    assert_most(count_dead());
    for (int i = 0; i < N; i++) assert_true(links[i]);
    collect_and_finalize();
    int cleared = 0;
    for (int i = 0; i < N; i++) cleared += !links[i];
    assert_most(cleared);
}

static void links_move_and_unregister(void) {
    void **links = GC_malloc_atomic(3 * sizeof *links), *object = GC_malloc(16);
    assert_int_equal(GC_general_register_disappearing_link(links, object), GC_SUCCESS);
    assert_int_equal(GC_general_register_disappearing_link(links, object), GC_DUPLICATE);
    assert_int_equal(GC_register_disappearing_link(links + 1), GC_SUCCESS);
    assert_int_equal(GC_move_disappearing_link(links, links), GC_SUCCESS);
    assert_int_equal(GC_move_disappearing_link(links, links + 1), GC_DUPLICATE);
    assert_int_equal(GC_move_long_link(links, links + 2), GC_NOT_FOUND);
    assert_int_equal(GC_move_disappearing_link(links, links + 2), GC_SUCCESS);
    assert_false(GC_unregister_disappearing_link(links));
    assert_false(GC_unregister_long_link(links + 2));
    assert_true(GC_unregister_disappearing_link(links + 2));
    GC_reachable_here(object);
}

static void a_moved_link_is_cleared_in_its_new_place(void) {
    static GC_word from[N], to[N];
    for (int i = 0; i < N; i++) {
        from[i] = to[i] = 1;
        GC_general_register_disappearing_link((void **)&from[i], kept[i] = GC_malloc(16));
    }
    GC_gcollect();
    int cleared = 0;
    for (int i = 0; i < N; i++) {
        GC_move_disappearing_link((void **)&from[i], (void **)&to[i]);
        kept[i] = NULL;
    }
    GC_gcollect();
    for (int i = 0; i < N; i++) cleared += from[i] && !to[i];
    assert_most(cleared);
}

/* If a link outlived its holder, clearing it would overwrite the holder's successor. */
static void check_links_go_with_holders(bool freed) {
    static struct cell *volatile successors[N * 4];
    for (int i = 0; i < N; i++) {
        void **holder = GC_malloc(sizeof(struct cell));
        GC_general_register_disappearing_link(holder, kept[i] = GC_malloc_atomic(1));
        if (freed) GC_free(holder);
    }
    if (!freed) GC_gcollect();
    fill(successors, COUNT(successors));
    for (int i = 0; i < N; i++) kept[i] = NULL;
    GC_gcollect();
    assert_int_equal(lost(successors, COUNT(successors)), 0);
}

static void a_link_dies_with_its_holder(void) {
    check_links_go_with_holders(false);
}

static void a_link_is_cancelled_when_its_holder_is_freed(void) {
    check_links_go_with_holders(true);
}

static void freeing_clears_links_and_cancels_the_finalizer(void) {
    for (int i = 0; i < N; i++) {
        watch(i, kept[i] = GC_malloc(16 + (size_t)i * 200));
        GC_register_finalizer(kept[i], count_run, &first_runs, NULL, NULL);
        GC_free(kept[i]);
    }
    GC_gcollect();
    GC_finalize_all();
    assert_int_equal(count_dead(), N);
    assert_int_equal(first_runs, 0);
}

static GC_ToggleRefStatus toggle_status;

static GC_ToggleRefStatus toggle(void *object) {
    notices += GC_base(object) == object;
    return toggle_status;
}

static void toggle_references_are_as_strong_as_the_program_says(void) {
    GC_set_toggleref_func(toggle);
    toggle_status = GC_TOGGLE_REF_STRONG;
    for (int i = 0; i < N; i++) {
        void *object = GC_malloc(16);
        watch(i, object);
        assert_int_equal(GC_toggleref_add(object, 1), GC_SUCCESS);
    }
    GC_gcollect();
    assert_int_equal(count_dead(), 0);
    toggle_status = GC_TOGGLE_REF_WEAK;
    GC_gcollect();
    assert_most(count_dead());
    notices = 0;
    GC_gcollect();
    assert_most(N - notices);
}

/* Refuses the first time. libgc also offers objects that were never handed out. */
static int disclaim(void *object) {
    struct cell *cell = object;
    free(malloc(5000)); /* the world is running */
    if (cell->pad[0] == 2) second_runs++;
    if (cell->pad[0] != 1) return 0;
    first_runs++;
    return (int)++cell->pad[0];
}

static void a_disclaim_procedure_may_keep_an_object(void) {
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_register_disclaim_proc(kind, disclaim, 1);
    for (int i = 0; i < N; i++)
        ((struct cell *)GC_generic_malloc(sizeof(struct cell), kind))->pad[0] = 1;
    for (int round = 0; round < 5; round++) GC_gcollect();
    assert_most(first_runs);
    assert_most(second_runs);
}

static void check_payload(void *object, void *runs) {
    assert_int_equal(lost(object, 1), 0);
    ++*(int *)runs;
}

static void finalized_objects_see_what_they_refer_to(void) {
    static const struct GC_finalizer_closure closure = {check_payload, &first_runs};
    GC_init_finalized_malloc();
    for (int i = 0; i < N; i++) {
        fill(kept[i] = GC_finalized_malloc(8, &closure), 1);
        assert_ptr_equal(GC_base(kept[i]), (void **)kept[i] - 1);
    }
    churn();
    assert_int_equal(first_runs, 0);
    for (int i = 0; i < N; i++) kept[i] = NULL;
    for (int round = 0; round < 3; round++) churn();
    assert_most(first_runs);
}

int main(void) {
    static const struct test tests[] = {
        CONTRACT(a_self_reference_blocks_only_the_strict_order),
        CONTRACT(unordered_finalizers_run_together),
        CONTRACT(an_unreachable_finalizer_waits_for_unordered_ones),
        CONTRACT(registering_returns_what_it_replaces),
        CONTRACT(allocation_runs_finalizers),
        CONTRACT(on_demand_the_program_is_only_told),
        CONTRACT(finalize_all_includes_live_objects),
        CONTRACT(long_links_outlast_finalization),
        CONTRACT(links_move_and_unregister),
        CONTRACT(a_moved_link_is_cleared_in_its_new_place),
        CONTRACT(a_link_dies_with_its_holder),
        ONLY_LOAM(a_link_is_cancelled_when_its_holder_is_freed),
        ONLY_LOAM(freeing_clears_links_and_cancels_the_finalizer),
        ONLY_LOAM(toggle_references_are_as_strong_as_the_program_says),
        CONTRACT(a_disclaim_procedure_may_keep_an_object),
        CONTRACT(finalized_objects_see_what_they_refer_to),
    };
    return run_isolated(tests, COUNT(tests));
}
