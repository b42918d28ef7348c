/* A program compiled with the headers of release 0.1.0, which 0.1.0/ holds unchanged, runs on
 * today's shared library. It takes every inline path, under every collector, as does the harness,
 * which is compiled with the same headers. */
#include "support/objects.h"

#include <string.h>

_Static_assert(offsetof(struct loam_fast_, watched) != 0, "only the released header has this name");

static void allocation_of_every_inline_size(struct fixture *f) {
    open_exact(f, "");
    unsigned char *kept[LOAM_INLINE_MAX_ + 2] = {0};
    assert_true(loam_add_roots(f->self, kept, sizeof kept, 0));
    loam_kind movable = loam_kind_new(f->heap, "movable", LOAM_MOVABLE, NULL);
    for (int round = 0; round < 30; round++) {
        for (size_t size = 0; size < COUNT(kept); size++) {
            for (size_t i = 0; kept[size] && i < size; i++) assert_int_equal(kept[size][i], round);
            kept[size] = round % 3
                             ? loam_alloc(f->self, round % 3 == 1 ? LOAM_BYTES : movable, size)
                             : loam_malloc(f->self, size);
            assert_in_range(loam_size(f->heap, kept[size]), size, 2 * size + LOAM_GRANULE_);
            for (size_t i = 0; i < size; i++) assert_int_equal(kept[size][i], 0);
            memset(kept[size], round + 1, size);
        }
        if (round % 4 == 3) loam_collect(f->self, round % 8 == 7 ? LOAM_FULL : LOAM_MINOR);
    }
    assert_int_equal(survivors(f), COUNT(kept));
}

static void stores_into_old_objects(struct fixture *f) {
    open_exact(f, small_increments(f));
    array *table = new_array(f, 1000);
    LOAM_LOCAL(f->self, table);
    for (long round = 1; round < 4; round++) {
        loam_collect(f->self, LOAM_FULL);
        for (size_t i = 0; i < table->length; i++)
            LOAM_STORE(f->self, table, at[i], new_list(f, round));
        collect_every_way(f);
        for (size_t i = 0; i < table->length; i++) assert_list(f, table->at[i], round);
    }
    assert_int_equal(survivors(f), 1 + 3 * table->length);
}

static void stores_during_a_cycle(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, 20000);
    LOAM_LOCAL(f->self, list);
    start_cycle(f);
    node *last = list;
    while (last->next->next) last = last->next;
    loam_store(f->self, &list->other, last->next);
    loam_store(f->self, &last->next, NULL);
    finish_cycle(f);
    churn(f, MIB);
    assert_list(f, list->other, 1);
}

static void locals_and_unwinding(struct fixture *f) {
    static jmp_buf escape;
    open_exact(f, "");
    void *locals = loam_locals(f->self);
    if (!setjmp(escape)) {
        node *list = new_list(f, 10);
        LOAM_LOCAL(f->self, list);
        assert_int_equal(survivors(f), 10);
        assert_list(f, list, 10);
        loam_unwind(f->self, locals);
        longjmp(escape, 1);
    }
    assert_int_equal(survivors(f), 0);
}

static void counted_stores_and_scopes(struct fixture *f) {
    open_exact(f, "counted");
    size_t finalized = 0;
    {
        node *holder = loam_retain(f->self, new_node(f, 1));
        LOAM_SCOPED(f->self, holder);
        LOAM_STORE(f->self, holder, next, new_list(f, 3));
        assert_true(
            loam_set_finalizer(f->self, holder->next->next, count_finalized, &finalized, 0));
        collect_every_way(f);
        assert_list(f, holder->next, 3);
    }
    if (strcmp(f->collector, "refcount") == 0) assert_int_equal(finalized, 1);
    loam_collect(f->self, LOAM_FULL);
    loam_run_finalizers(f->self);
    assert_int_equal(finalized, 1);
    assert_int_equal(survivors(f), 0);
}

static int turn;

static void *poll_until_told(void *arg) {
    struct fixture own = attach_to(arg);
    node *list = new_list(&own, 10);
    LOAM_LOCAL(own.self, list);
    pass_turn(&turn, 1);
    while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) == 1) loam_poll(own.self); /* as await_turn() */
    return list_is_whole(list, 10) ? arg : NULL;
}

static void polling(struct fixture *f) {
    open_exact(f, "signals=off");
    turn = 0;
    pthread_t thread = start_thread(poll_until_told, f);
    while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) == 0) loam_poll(f->self); /* as await_turn() */
    assert_int_equal(survivors(f), 10);
    pass_turn(&turn, 2);
    assert_non_null(join_thread(f->self, thread));
}

static void scanned_stacks_and_statistics(struct fixture *f) {
    open_scanned(f, "");
    node **words = loam_malloc(f->self, sizeof(void *));
    *words = new_list(f, 100);
    collect_every_way(f);
    assert_list(f, *words, 100);
    loam_keep_alive(words);
    assert_string_equal(stats_of(f).collector, f->collector);
    assert_in_range(stats_of(f).full_collections, 2, stats_of(f).collections);
}

int main(void) {
    static const struct test tests[] = {
        TEST(allocation_of_every_inline_size, ANY), TEST(stores_into_old_objects, ANY),
        TEST(stores_during_a_cycle, STEPS),         TEST(locals_and_unwinding, ANY),
        TEST(counted_stores_and_scopes, ANY),       TEST(polling, ANY),
        TEST(scanned_stacks_and_statistics, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
