/* One test for each way to lose a live object, in the order of the soundness rules in
 * docs/architecture.md. Rules 5 and 6, on marking cycles, are in pauses_test.c.
 *
 * To have a signal land inside a fast path, a thread runs the path's two halves by hand and spins
 * in between. */
#include "support/objects.h"

#include <link.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Rule 1. */
static void a_conservative_pointer_to_a_free_cell_marks_nothing(struct fixture *f) {
    open_exact(f, "");
    void *words[3] = {0};
    assert_true(loam_add_roots(f->self, words, sizeof words, LOAM_CONSERVATIVE));
    words[0] = new_node(f, 0);
    node *dead = new_list(f, 100);
    assert_int_equal(survivors(f), 1);
    words[1] = dead;
    words[2] = (char *)dead + 32 * 8; /* never allocated */
    assert_int_equal(survivors(f), 1);
    new_node(f, 0); /* the cursor crosses only the start of the block */
    assert_int_equal(survivors(f), 1);
}

struct race {
    struct fixture *f;
    int turn;
    node *holder, *mailbox; /* global handles */
};

static pthread_t start_race(struct fixture *f, struct race *race, void *(*rival)(void *)) {
    need_signals();
    open_exact(f, "");
    *race = (struct race){.f = f};
    assert_true(LOAM_GLOBAL(f->self, race->holder) && LOAM_GLOBAL(f->self, race->mailbox));
    race->holder = new_node(f, 0);
    loam_collect(f->self, LOAM_FULL);
    pthread_t thread = start_thread(rival, race);
    await_turn(&race->turn, 1);
    return thread;
}

static void wait_for_signal(struct race *race) {
    pass_turn(&race->turn, 1);
    await_turn(&race->turn, 2);
}

static void *stop_inside_allocation(void *arg) {
    struct race *race = arg;
    struct fixture own = attach_to(race->f);
    new_node(&own, -1);
    struct loam_run_ *run = &loam_fast_of_(own.self)->runs[own.nodes * LOAM_RUNS_PER_KIND_ + 2];
    struct loam_run_ seen = *run;
    if (seen.next == seen.end) abort();
    wait_for_signal(race);
    node *first = loam_bump_(&seen, 32);
    run->next = seen.next;
    LOAM_LOCAL(own.self, first);
    bool fresh = first->value == 0 && !first->next;
    first->value = 7;
    LOAM_STORE(own.self, first, next, new_list(&own, 100));
    LOAM_STORE(own.self, race->holder, next, first);
    return fresh ? arg : NULL;
}

/* Rule 2. */
static void a_signalled_thread_keeps_its_runs(struct fixture *f) {
    struct race race;
    pthread_t thread = start_race(f, &race, stop_inside_allocation);
    collect_every_way(f);
    race.mailbox = new_list(f, 10000);
    pass_turn(&race.turn, 2);
    assert_non_null(join_thread(f->self, thread));
    collect_every_way(f);
    assert_node(f, race.holder->next, 7);
    assert_list(f, race.holder->next->next, 100);
    assert_list(f, race.mailbox, 10000);
}

static void *stop_inside_barrier(void *arg) {
    struct race *race = arg;
    struct fixture own = attach_to(race->f);
    node *young = new_list(&own, 100);
    node **slot = &race->holder->next;
    *(node *volatile *)slot = young;
    wait_for_signal(race);
    loam_barrier_(own.self, slot, young);
    return NULL;
}

/* Rule 3. */
static void a_store_survives_a_stop_before_its_barrier(struct fixture *f) {
    if (strcmp(f->collector, "refcount") == 0) skip(); /* its stores cannot be stopped halfway */
    struct race race;
    pthread_t thread = start_race(f, &race, stop_inside_barrier);
    loam_collect(f->self, LOAM_MINOR);
    churn(f, 64 * KIB);
    pass_turn(&race.turn, 2);
    join_thread(f->self, thread);
    for (int i = 0; i < 64; i++) churn_old(f, 64 * KIB);
    assert_list(f, race.holder->next, 100);
}

/* Rules 3 and 8: each stop forgets that a slot was logged, wherever its object goes. */
static void a_slot_is_logged_again_after_each_collection(struct fixture *f) {
    open_exact(f, "");
    node *old = new_node(f, 0);
    LOAM_LOCAL(f->self, old);
    for (long round = 1; round <= 20; round++) {
        LOAM_STORE(f->self, old, next, new_list(f, round));
        loam_collect(f->self, round % 3 ? LOAM_MINOR : LOAM_RELEASE);
        assert_list(f, old->next, round);
    }
}

static void *stop_before_initialising(void *arg) {
    struct race *race = arg;
    struct fixture own = attach_to(race->f);
    node *object = new_node(&own, 7);
    wait_for_signal(race);
    LOAM_INIT(own.self, object, next, race->mailbox);
    race->mailbox = NULL;
    LOAM_STORE(own.self, race->holder, next, object);
    return NULL;
}

/* Rule 4. The object grows old under the thread, which then gives it a young list. */
static void an_initialising_store_survives_a_signal(struct fixture *f) {
    struct race race;
    pthread_t thread = start_race(f, &race, stop_before_initialising);
    loam_collect(f->self, LOAM_MINOR);
    loam_collect(f->self, LOAM_MINOR);
    race.mailbox = new_list(f, 100);
    pass_turn(&race.turn, 2);
    join_thread(f->self, thread);
    loam_collect(f->self, LOAM_MINOR);
    assert_node(f, race.holder->next, 7);
    assert_list(f, race.holder->next->next, 100);
}

/* Rule 7. The exact references are met first, and the conservative cell only far from any root. */
static void conservative_references_pin_before_anything_moves(struct fixture *f) {
    open_exact(f, "stress=500");
    churn(f, 4 * KIB);
    node *exact[2] = {0}, *ambiguous = NULL;
    assert_true(loam_add_roots(f->self, exact, sizeof exact, 0));
    assert_true(loam_add_roots(f->self, &ambiguous, sizeof ambiguous, LOAM_CONSERVATIVE));
    node *far = new_list(f, 100);
    LOAM_LOCAL(f->self, far);
    node *cell = new_node_of(f, LOAM_WORDS, 0), *tail = far;
    while (tail->next) tail = tail->next;
    LOAM_STORE(f->self, tail, other, cell);
    node *by_root = ambiguous = exact[0] = new_node(f, 1);
    node *by_cell = cell->next = exact[1] = new_node(f, 2);
    collect_every_way(f);
    assert_true(exact[0] == by_root && ambiguous == by_root);
    assert_true(exact[1] == by_cell && cell->next == by_cell);
    assert_node(f, by_root, 1);
    assert_node(f, by_cell, 2);
}

/* Rule 8. Links of every age point both ways, while increments are collected one by one. */
static void edges_between_increments_are_remembered(struct fixture *f) {
    open_exact(f, small_increments(f));
    node *newest = new_node(f, 1);
    LOAM_LOCAL(f->self, newest);
    for (long length = 2; length <= 300; length++) {
        node *link = new_node(f, length);
        LOAM_INIT(f->self, link, next, newest);
        LOAM_STORE(f->self, newest, other, link);
        newest = link;
        churn_old(f, 32 * KIB);
        assert_list(f, newest, length);
        for (node *each = newest; each->next; each = each->next)
            assert_ptr_equal(each->next->other, each);
    }
}

/* Rule 9. */
static void immortal_objects_stay_and_are_roots(struct fixture *f) {
    open_exact(f, "");
    loam_kind kind = LOAM_KIND(f->heap, LOAM_IMMORTAL | LOAM_BARRIERED, node, next, other);
    node *young = new_list(f, 10);
    LOAM_LOCAL(f->self, young);
    node *immortal = new_node_of(f, kind, 7);
    LOAM_INIT(f->self, immortal, next, young);
    young = NULL;
    collect_every_way(f);
    LOAM_STORE(f->self, immortal, other, new_list(f, 20));
    collect_every_way(f);
    assert_int_equal(survivors(f), 31);
    assert_node(f, immortal, 7);
    assert_list(f, immortal->next, 10);
    assert_list(f, immortal->other, 20);
    assert_false(loam_free(f->self, immortal));
}

/* Rule 11. */
static void a_free_cancels_the_finalizer_and_the_links(struct fixture *f) {
    open_exact(f, "");
    size_t finalized = 0;
    node *object = new_node(f, 7);
    LOAM_LOCAL(f->self, object);
    loam_weak *weak = loam_weak_new(f->self, object);
    LOAM_LOCAL(f->self, weak);
    loam_weak *entry = loam_ephemeron_new(f->self, object, NULL);
    LOAM_LOCAL(f->self, entry);
    assert_true(loam_set_finalizer(f->self, object, count_finalized, &finalized, LOAM_UNORDERED));
    assert_true(loam_free(f->self, object));
    object = NULL;
    assert_null(loam_weak_get(f->self, weak, NULL));
    assert_null(loam_weak_get(f->self, entry, NULL));
    collect_every_way(f);
    assert_int_equal(stats_of(f).finalizers_due, 0);
    assert_int_equal(loam_run_finalizers(f->self), 0);
}

/* Rule 11. Were the array's memory reused at once, its logged slot would lie among plain numbers.
 */
static void a_freed_cell_is_not_reused_while_a_log_names_it(struct fixture *f) {
    open_exact(f, "");
    enum { LENGTH = 10000 };
    array *old = new_array(f, LENGTH), *freed = old;
    LOAM_LOCAL(f->self, old);
    loam_collect(f->self, LOAM_FULL);
    LOAM_STORE(f->self, old, at[5], new_node(f, 1));
    old = NULL;
    assert_true(loam_free(f->self, freed));
    array *numbers = loam_alloc(f->self, LOAM_BYTES, sizeof *numbers + LENGTH * sizeof(void *));
    LOAM_LOCAL(f->self, numbers);
    node *garbage = numbers->at[5] = new_node(f, 2);
    loam_collect(f->self, LOAM_MINOR);
    assert_ptr_equal(numbers->at[5], garbage);
    assert_null(loam_base(f->heap, garbage));
}

/* Rule 12. */
static void weak_references_are_cleared_in_order(struct fixture *f) {
    open_exact(f, "");
    enum { TO_VALUE, LIVE_ENTRY, TO_DYING, DYING_ENTRY, KEY, DYING, VALUE, SLOTS };
    void *at[SLOTS] = {0};
    assert_true(loam_add_roots(f->self, at, sizeof at, 0));
    size_t finalized = 0;
    at[KEY] = new_node(f, 1);
    at[VALUE] = new_node(f, 2);
    at[TO_VALUE] = loam_weak_new(f->self, at[VALUE]);
    at[LIVE_ENTRY] = loam_ephemeron_new(f->self, at[KEY], at[VALUE]);
    at[DYING] = new_node(f, 3);
    at[VALUE] = new_list(f, 10);
    at[TO_DYING] = loam_weak_new(f->self, at[DYING]);
    at[DYING_ENTRY] = loam_ephemeron_new(f->self, at[DYING], at[VALUE]);
    assert_true(
        loam_set_finalizer(f->self, at[DYING], count_finalized, &finalized, LOAM_UNORDERED));
    at[DYING] = at[VALUE] = NULL;

    loam_collect(f->self, LOAM_FULL);
    void *value = NULL;
    assert_node(f, loam_weak_get(f->self, at[TO_VALUE], NULL), 2);
    assert_null(loam_weak_get(f->self, at[TO_DYING], NULL));
    assert_node(f, loam_weak_get(f->self, at[DYING_ENTRY], &value), 3);
    assert_list(f, value, 10);

    assert_int_equal(loam_run_finalizers(f->self), 1);
    loam_collect(f->self, LOAM_FULL);
    assert_null(loam_weak_get(f->self, at[DYING_ENTRY], NULL));
}

/* Rule 12. A minor collection that looked at these old entries would fault. */
static void a_minor_does_not_walk_old_weak_references(struct fixture *f) {
    open_exact(f, "");
    array *table = new_array(f, 20000);
    LOAM_LOCAL(f->self, table);
    for (size_t i = 0; i < table->length; i++)
        LOAM_STORE(f->self, table, at[i], loam_weak_new(f->self, table));
    loam_collect(f->self, LOAM_FULL);
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)table->at[table->length / 2] / size * size);
    assert_int_equal(mprotect(page, size, PROT_NONE), 0);
    new_list(f, 100);
    loam_collect(f->self, LOAM_MINOR);
    assert_int_equal(mprotect(page, size, PROT_READ | PROT_WRITE), 0);
    assert_ptr_equal(loam_weak_get(f->self, table->at[table->length / 2], NULL), table);
}

/* Rule 13. */
static void a_pointer_just_past_the_end_keeps_a_malloc_object(struct fixture *f) {
    open_exact(f, "");
    char *end = NULL;
    assert_true(loam_add_roots(f->self, &end, sizeof end, LOAM_CONSERVATIVE));
    for (size_t size = 16; size <= MIB; size *= 2) {
        char *object = loam_malloc(f->self, size);
        end = object + size;
        assert_int_equal(survivors(f), 1);
        assert_ptr_equal(loam_base(f->heap, object), object);
    }
}

static int use_malloc_and_stdio(struct dl_phdr_info *info, size_t size, void *data) {
    (void)info;
    (void)size;
    (void)data;
    flockfile(stderr);
    for (int i = 0; i < 100; i++) {
        void *volatile memory = malloc(4 * KIB);
        free(memory);
    }
    funlockfile(stderr);
    return 0;
}

static void *hold_library_locks(void *arg) {
    struct race *race = arg;
    attach_to(race->f);
    pass_turn(&race->turn, 1);
    /* Acquire: pairs with pass_turn(). The yield lets others have the loader's lock. */
    while (__atomic_load_n(&race->turn, __ATOMIC_ACQUIRE) == 1) {
        dl_iterate_phdr(use_malloc_and_stdio, NULL);
        sched_yield();
    }
    return NULL;
}

/* Rule 14. A stop that took one of the C library's locks would soon wait for ever. */
static void a_stopped_thread_may_hold_the_c_librarys_locks(struct fixture *f) {
    need_signals();
    mallopt(M_ARENA_MAX, 1);
    open_scanned(f, "markers=2");
    struct race race = {.f = f};
    pthread_t thread = start_thread(hold_library_locks, &race);
    await_turn(&race.turn, 1);
    for (long i = 0; i < 20; i++) {
        node *list = new_list(f, 1000 * i);
        loam_collect(f->self, i % 2 ? LOAM_FULL : LOAM_MINOR);
        assert_true(list_is_whole(list, 1000 * i));
    }
    pass_turn(&race.turn, 2);
    join_thread(f->self, thread);
}

/* Rule 14. */
static void loams_own_memory_is_no_root(struct fixture *f) {
    open_scanned(f, "stacks=off");
    node *list = new_list(f, 1000);
    LOAM_LOCAL(f->self, list);
    collect_every_way(f);
    LOAM_STORE(f->self, list, other, new_node(f, 1));
    assert_int_not_equal(loam_hash(f->self, list), 0);
    assert_true(loam_pin(f->self, list) && loam_unpin(f->self, list));
    list = NULL;
    assert_int_equal(survivors(f), 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_conservative_pointer_to_a_free_cell_marks_nothing, ANY),
        TEST(a_signalled_thread_keeps_its_runs, ANY),
        TEST(a_store_survives_a_stop_before_its_barrier, ANY),
        TEST(a_slot_is_logged_again_after_each_collection, ANY),
        TEST(an_initialising_store_survives_a_signal, ANY),
        TEST(conservative_references_pin_before_anything_moves, MOVES),
        TEST(edges_between_increments_are_remembered, COPIES | GENERATIONS),
        TEST(immortal_objects_stay_and_are_roots, ANY),
        TEST(a_free_cancels_the_finalizer_and_the_links, ANY),
        TEST(a_freed_cell_is_not_reused_while_a_log_names_it, GENERATIONS),
        TEST(weak_references_are_cleared_in_order, ANY),
        TEST(a_minor_does_not_walk_old_weak_references, GENERATIONS),
        TEST(a_pointer_just_past_the_end_keeps_a_malloc_object, ANY),
        TEST(a_stopped_thread_may_hold_the_c_librarys_locks, ANY),
        TEST(loams_own_memory_is_no_root, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
