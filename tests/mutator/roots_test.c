/* Each sort of root keeps its objects, and lets go of them. Pins and identity hashes. */
#include "support/objects.h"

#include <string.h>

enum { LENGTH = 100 };

/* The variable is the only way to a list, which has to live just as long as it is set. */
static void assert_is_root(struct fixture *f, void *volatile *variable) {
    *variable = new_list(f, LENGTH);
    collect_every_way(f);
    assert_list(f, *variable, LENGTH);
    *variable = NULL;
    assert_int_equal(survivors(f), 0);
}

static void assert_is_no_root(struct fixture *f, void *volatile *variable) {
    *variable = new_list(f, LENGTH);
    assert_int_equal(survivors(f), 0);
    *variable = NULL;
}

static NOINLINE uintptr_t hidden_list(struct fixture *f) {
    return hide(new_list(f, LENGTH));
}

static void the_stack_is_a_root(struct fixture *f) {
    open_scanned(f, "statics=off");
    intptr_t *volatile inside = &((node *)reveal(hidden_list(f)))->value;
    scrub_stack();
    collect_every_way(f);
    assert_list(f, (node *)(inside - 2), LENGTH);
}

/* An optimising compiler keeps these in the registers that calls preserve. */
static void registers_are_roots(struct fixture *f) {
    open_scanned(f, "statics=off");
    node *a = reveal(hidden_list(f)), *b = reveal(hidden_list(f)), *c = reveal(hidden_list(f));
    node *d = reveal(hidden_list(f)), *e = reveal(hidden_list(f));
    scrub_stack();
    loam_collect(f->self, LOAM_FULL);
    __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e));
    const node *lists[] = {a, b, c, d, e};
    for (size_t i = 0; i < COUNT(lists); i++) assert_list(f, lists[i], LENGTH);
}

static void keep_alive_holds_an_object_past_its_last_use(struct fixture *f) {
    open_scanned(f, "statics=off");
    node *list = reveal(hidden_list(f));
    scrub_stack();
    assert_true(survivors(f) >= LENGTH);
    loam_keep_alive(list);
}

static void *volatile zeroed_static;
static void *volatile initialised_static = (void *)&zeroed_static;
static _Thread_local void *volatile thread_local_variable;

static void static_data_is_a_root(struct fixture *f) {
    open_scanned(f, "stacks=off");
    assert_is_root(f, &zeroed_static);
    assert_is_root(f, &initialised_static);
}

static void static_data_of_a_library_is_a_root(struct fixture *f) {
    open_scanned(f, "stacks=off");
    /* strtok() keeps its place in the C library's own data. */
    char *text = loam_alloc(f->self, LOAM_BYTES, 8), elsewhere[] = "a";
    char *(*volatile split)(char *, const char *) = strtok;
    memcpy(text, "a b c", 6);
    split(text, " ");
    assert_int_equal(survivors(f), 1);
    split(elsewhere, " ");
    assert_int_equal(survivors(f), 0);
}

static void thread_local_data_is_a_root(struct fixture *f) {
    open_scanned(f, "stacks=off");
    assert_is_root(f, &thread_local_variable);
}

/* The C library keeps the first 32 keys in the thread, and later ones in malloc memory. */
static void pthread_keys_are_roots(struct fixture *f) {
    open_scanned(f, "stacks=off");
    pthread_key_t keys[40];
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_int_equal(pthread_key_create(&keys[i], NULL), 0);
        pthread_setspecific(keys[i], new_node(f, (long)i));
    }
    collect_every_way(f);
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_node(f, pthread_getspecific(keys[i]), (long)i);
        pthread_setspecific(keys[i], NULL);
        pthread_key_delete(keys[i]);
    }
    assert_int_equal(survivors(f), 0);
}

static void what_is_turned_off_is_no_root(struct fixture *f) {
    open_exact(f, "");
    void *volatile local = NULL;
    assert_is_no_root(f, &local);
    assert_is_no_root(f, &zeroed_static);
    assert_is_no_root(f, &thread_local_variable);
}

static void malloc_memory_is_a_root_only_while_added(struct fixture *f) {
    open_scanned(f, "stacks=off");
    void **range = test_calloc(4, sizeof *range);
    assert_is_no_root(f, &range[3]);
    static const unsigned flags[] = {0, LOAM_CONSERVATIVE};
    for (size_t i = 0; i < COUNT(flags); i++) {
        assert_true(loam_add_roots(f->self, range, 4 * sizeof *range, flags[i]));
        assert_is_root(f, &range[3]);
        assert_true(loam_add_roots(f->self, range, 3 * sizeof *range, flags[i]));
        assert_is_no_root(f, &range[3]);
        assert_true(loam_remove_roots(f->self, range));
        assert_is_no_root(f, &range[0]);
    }
    assert_false(loam_remove_roots(f->self, range));
    test_free(range);
}

static void report_variable(loam_tracer *tracer, void *variable) {
    loam_trace(tracer, variable);
}

static void a_callback_reports_roots_until_removed(struct fixture *f) {
    open_exact(f, "");
    void *variable = NULL;
    static const unsigned flags[] = {0, LOAM_CONSERVATIVE};
    for (size_t i = 0; i < COUNT(flags); i++) {
        assert_true(loam_add_root_callback(f->self, report_variable, &variable, flags[i]));
        assert_is_root(f, &variable);
        assert_true(loam_remove_root_callback(f->self, report_variable, &variable));
        assert_is_no_root(f, &variable);
    }
}

static void a_slot_may_be_a_root_several_times_over(struct fixture *f) {
    open_exact(f, "");
    new_list(f, LENGTH);
    node *before = new_list(f, LENGTH);
    LOAM_LOCAL(f->self, before);
    new_list(f, LENGTH / 2);
    void *variable = NULL;
    LOAM_LOCAL(f->self, variable);
    assert_true(LOAM_GLOBAL(f->self, variable));
    assert_true(loam_add_root_callback(f->self, report_variable, &variable, 0));
    variable = new_list(f, LENGTH + 1);
    loam_collect(f->self, LOAM_RELEASE);
    assert_list(f, variable, LENGTH + 1);
}

static void there_is_no_limit_to_the_number_of_roots(struct fixture *f) {
    open_exact(f, "");
    enum { MANY = 20000 };
    node **variables = test_calloc(MANY, sizeof *variables);
    for (long i = 0; i < MANY; i++) {
        assert_true(i % 4 ? LOAM_GLOBAL(f->self, variables[i])
                          : loam_add_root_callback(f->self, report_variable, &variables[i], 0));
        variables[i] = new_node(f, i);
    }
    for (long i = 1; i < MANY; i += 2) assert_true(loam_remove_roots(f->self, &variables[i]));
    assert_int_equal(survivors(f), MANY / 2);
    for (long i = 0; i < MANY; i += 2) assert_node(f, variables[i], i);
    close_heap(f);
    test_free(variables);
}

static void a_local_handle_ends_with_its_block(struct fixture *f) {
    open_exact(f, "");
    void *variable = NULL;
    {
        LOAM_LOCAL(f->self, variable);
        assert_is_root(f, &variable);
    }
    assert_is_no_root(f, &variable);
}

static NOINLINE void jump_out(struct fixture *f, jmp_buf target, void *locals) {
    node *list = new_list(f, LENGTH);
    LOAM_LOCAL(f->self, list);
    loam_unwind(f->self, locals);
    longjmp(target, 1);
}

static void unwinding_drops_the_handles_that_a_jump_skips(struct fixture *f) {
    open_exact(f, "");
    static node *outer;
    outer = new_node(f, 1);
    LOAM_LOCAL(f->self, outer);
    jmp_buf target;
    if (setjmp(target) == 0) jump_out(f, target, loam_locals(f->self));
    assert_int_equal(survivors(f), 1);
    assert_node(f, outer, 1);
}

static void pins_nest_and_hold_an_object_in_place(struct fixture *f) {
    open_exact(f, "stress=1000");
    churn(f, KIB);
    node *list = new_list(f, LENGTH);
    assert_true(loam_pin(f->self, list));
    assert_true(loam_pin(f->self, list));
    for (int pins = 2; pins > 0; pins--) {
        collect_every_way(f);
        assert_list(f, list, LENGTH);
        assert_true(loam_unpin(f->self, list));
    }
    assert_false(loam_unpin(f->self, list));
    assert_int_equal(survivors(f), 0);
}

static void hashes_differ_and_survive_moves(struct fixture *f) {
    open_exact(f, "stress=100");
    array *objects = new_array(f, 1000);
    LOAM_LOCAL(f->self, objects);
    for (size_t i = 0; i < objects->length; i++) {
        node *object = new_node(f, 0);
        object->value = (intptr_t)loam_hash(f->self, object);
        LOAM_STORE(f->self, objects, at[i], object);
        loam_hash(f->self, new_node(f, -1));
    }
    loam_collect(f->self, LOAM_RELEASE);
    assert_int_equal(stats_of(f).live_objects, 1001);
    for (size_t i = 0; i < objects->length; i++) {
        const node *object = objects->at[i];
        assert_int_not_equal(object->value, 0);
        assert_int_equal(loam_hash(f->self, object), object->value);
        for (size_t j = 0; j < i; j++)
            assert_true(((node *)objects->at[j])->value != object->value);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(the_stack_is_a_root, ANY),
        TEST(registers_are_roots, ANY),
        TEST(keep_alive_holds_an_object_past_its_last_use, DEFAULT),
        TEST(static_data_is_a_root, ANY),
        TEST(static_data_of_a_library_is_a_root, DEFAULT),
        TEST(thread_local_data_is_a_root, ANY),
        TEST(pthread_keys_are_roots, ANY),
        TEST(what_is_turned_off_is_no_root, ANY),
        TEST(malloc_memory_is_a_root_only_while_added, ANY),
        TEST(a_callback_reports_roots_until_removed, ANY),
        TEST(a_slot_may_be_a_root_several_times_over, ANY),
        TEST(there_is_no_limit_to_the_number_of_roots, DEFAULT),
        TEST(a_local_handle_ends_with_its_block, ANY),
        TEST(unwinding_drops_the_handles_that_a_jump_skips, DEFAULT),
        TEST(pins_nest_and_hold_an_object_in_place, ANY),
        TEST(hashes_differ_and_survive_moves, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
