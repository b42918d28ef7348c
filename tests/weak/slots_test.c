/* Weak slots and ephemeron slots, in each way that a program can describe them. */
#include "support/objects.h"

#include <stdlib.h>
#include <string.h>

/* `weak` is a weak slot, and the other two are an ephemeron. */
typedef struct entry {
    node *weak, *key, *value;
} entry;

enum form { BY_FIELDS, BY_PARTS, BY_CALLBACK, WITH_NO_BARRIER, WITH_WEAK_LOADS, FORMS };

static size_t cleared; /* as the callbacks count them; only a stop clears */

static void trace_entries(loam_tracer *tracer, void *object, size_t size, size_t from, size_t to,
                          void *data) {
    (void)data;
    entry *table = object;
    for (size_t i = from / sizeof *table; i * sizeof *table < to && i < size / sizeof *table; i++) {
        if (loam_trace_weak(tracer, &table[i].weak)) cleared++;
        if (loam_trace_ephemeron(tracer, &table[i].key, &table[i].value)) cleared++;
    }
}

static void trace_table(loam_tracer *tracer, void *object, size_t size, void *data) {
    trace_entries(tracer, object, size, 0, size, data);
}

static entry *new_table(struct fixture *f, enum form form, size_t length) {
    static const loam_field fields[] = {
        {.offset = offsetof(entry, weak), .role = LOAM_WEAK},
        {.offset = offsetof(entry, key), .role = LOAM_KEY},
        {.offset = offsetof(entry, value), .role = LOAM_VALUE_OF_KEY}};
    unsigned flags = LOAM_MOVABLE | (form == WITH_NO_BARRIER ? 0 : LOAM_BARRIERED) |
                     (form == WITH_WEAK_LOADS ? LOAM_WEAK_LOADS : 0);
    loam_kind kind =
        form == BY_PARTS      ? loam_kind_new_ranged(f->heap, "table", flags, trace_entries, NULL)
        : form == BY_CALLBACK ? loam_kind_new_traced(f->heap, "table", flags, trace_table, NULL)
                              : loam_kind_new_fields(f->heap, "table", flags, fields, COUNT(fields),
                                                     0, sizeof(entry));
    entry *table = loam_alloc(f->self, kind, length * sizeof *table);
    assert_non_null(table);
    return table;
}

static void put(struct fixture *f, entry *at, node *key, node *value) {
    LOAM_STORE(f->self, at, weak, key);
    LOAM_STORE(f->self, at, key, key);
    LOAM_STORE(f->self, at, value, value);
}

/* Gives each entry a key and a value that refers to it. Every `step`th key is listed in `*kept`. */
static void fill(struct fixture *f, entry **table, long length, long step, node **kept) {
    node *key = NULL;
    LOAM_LOCAL(f->self, key);
    for (long i = 0; i < length; i++) {
        key = new_node(f, i);
        node *value = new_node(f, -i);
        LOAM_INIT(f->self, value, other, key);
        put(f, &(*table)[i], key, value);
        if (i % step) continue;
        LOAM_STORE(f->self, key, next, *kept);
        *kept = key;
    }
}

static void assert_entry(struct fixture *f, entry *at, long number, bool lives) {
    node *key = loam_weak_load(f->self, &at->key);
    assert_ptr_equal(loam_weak_load(f->self, &at->weak), key);
    if (!lives) {
        assert_true(!at->weak && !at->key && !at->value);
        return;
    }
    assert_node(f, key, number);
    assert_node(f, at->value, -number);
    assert_ptr_equal(at->value->other, key);
}

static void collect_in_steps(struct fixture *f) {
    while (!loam_collect_step(f->self, 0)) continue;
}

static void slots_follow_the_living_and_forget_the_dead(struct fixture *f) {
    for (int round = 0; round < 2 * FORMS; round++) {
        long length = round % 2 ? 1800 : 60; /* large, and small enough to move */
        open_exact(f, "verify");
        node *kept = NULL;
        LOAM_LOCAL(f->self, kept);
        entry *table = new_table(f, round / 2, (size_t)length);
        LOAM_LOCAL(f->self, table);
        cleared = 0;
        fill(f, &table, length, 3, &kept);
        collect_every_way(f);
        for (long i = 0; i < length; i++) assert_entry(f, &table[i], i, i % 3 == 0);
        assert_int_equal(survivors(f), 1 + length / 3 * 2);
        kept = NULL;
        collect_in_steps(f);
        for (long i = 0; i < length; i++) assert_entry(f, &table[i], i, false);
        assert_int_equal(stats_of(f).weak_slots_cleared, 2 * length);
        if (round / 2 == BY_PARTS || round / 2 == BY_CALLBACK)
            assert_int_equal(cleared, 2 * length);
    }
}

static void slots_survive_stress(struct fixture *f) {
    for (enum form form = 0; form < FORMS; form++) {
        open_exact(f, "stress=3,verify");
        node *kept = NULL;
        LOAM_LOCAL(f->self, kept);
        entry *table = new_table(f, form, 30);
        LOAM_LOCAL(f->self, table);
        fill(f, &table, 30, 2, &kept);
        assert_int_equal(survivors(f), 31);
        for (long i = 0; i < 30; i++) assert_entry(f, &table[i], i, i % 2 == 0);
    }
}

static void a_minor_collection_clears_the_young_from_an_old_table(struct fixture *f) {
    for (enum form form = 0; form < FORMS; form++) {
        open_exact(f, "pause=1ms,verify");
        entry *table = new_table(f, form, 100);
        LOAM_LOCAL(f->self, table);
        collect_every_way(f);
        node *live = new_node(f, 1);
        LOAM_LOCAL(f->self, live);
        node *young = new_node(f, -1);
        LOAM_INIT(f->self, young, other, live);
        put(f, &table[70], live, young);
        young = new_node(f, 2);
        put(f, &table[71], young, live);
        uint64_t full = stats_of(f).full_collections;
        loam_collect(f->self, LOAM_MINOR);
        assert_entry(f, &table[70], 1, true);
        assert_entry(f, &table[71], 2, false);
        if (strcmp(f->collector, "refcount") == 0)
            assert_int_equal(stats_of(f).full_collections, full);
    }
}

/* Each value is the next key, in the order in which a pass over the table would find only one. */
static void a_chain_of_ephemerons_is_kept_whole(struct fixture *f) {
    enum { LENGTH = 3000 };
    for (enum form form = 0; form < FORMS; form++) {
        open_exact(f, "markers=2");
        entry *table = new_table(f, form, LENGTH);
        LOAM_LOCAL(f->self, table);
        node *first = NULL;
        LOAM_LOCAL(f->self, first);
        for (long i = 0; i < LENGTH; i++) {
            node *key = new_node(f, i);
            put(f, &table[i], key, first);
            first = key;
        }
        loam_collect(f->self, LOAM_MINOR);
        assert_int_equal(survivors(f), 1 + LENGTH);
        collect_in_steps(f);
        for (long i = 0; i < LENGTH; i++) assert_node(f, table[i].weak, i);
        first = NULL;
        assert_int_equal(survivors(f), 1);
    }
}

static void resurrect(loam_thread *self, void *object, void *data) {
    (void)self;
    *(void **)data = object;
}

static void a_key_outlasts_a_finalizer_and_a_weak_slot_does_not(struct fixture *f) {
    for (int round = 0; round < 3 * FORMS; round++) {
        open_exact(f, "verify");
        node *saved = NULL;
        LOAM_LOCAL(f->self, saved);
        entry *table = new_table(f, round / 3, 1);
        LOAM_LOCAL(f->self, table);
        saved = new_node(f, 5);
        node *value = new_node(f, -5);
        put(f, table, saved, value);
        assert_true(loam_set_finalizer(f->self, saved, resurrect, &saved, LOAM_UNORDERED));
        if (round % 3) collect_every_way(f);
        saved = NULL;
        if (round % 3 == 1)
            collect_in_steps(f);
        else
            loam_collect(f->self, round % 3 ? LOAM_FULL : LOAM_MINOR);
        if (!stats_of(f).finalizers_due) loam_collect(f->self, LOAM_FULL);
        assert_int_equal(loam_run_finalizers(f->self), 1);
        assert_null(table->weak);
        assert_ptr_equal(table->key, saved);
        assert_node(f, table->value, -5);
        saved = NULL;
        assert_int_equal(survivors(f), 1);
        assert_entry(f, table, 5, false);
    }
}

static void a_table_that_only_a_finalizer_reaches_is_cleared(struct fixture *f) {
    for (enum form form = 0; form < FORMS; form++) {
        open_exact(f, "verify");
        node *kept = NULL;
        LOAM_LOCAL(f->self, kept);
        entry *table = new_table(f, form, 10);
        LOAM_LOCAL(f->self, table);
        fill(f, &table, 10, 2, &kept);
        assert_true(loam_set_finalizer(f->self, table, resurrect, &table, form % 2));
        table = NULL;
        loam_collect(f->self, LOAM_FULL);
        assert_int_equal(loam_run_finalizers(f->self), 1);
        assert_non_null(table);
        for (long i = 0; table && i < 10; i++) assert_entry(f, &table[i], i, i % 2 == 0);
    }
}

static void an_ordered_finalizer_comes_before_its_ephemerons_values(struct fixture *f) {
    size_t finalized = 0;
    open_exact(f, "");
    entry *table = new_table(f, BY_FIELDS, 1);
    LOAM_LOCAL(f->self, table);
    node *key = NULL;
    LOAM_LOCAL(f->self, key);
    fill(f, &table, 1, 1, &key);
    assert_true(loam_set_finalizer(f->self, table, count_finalized, &finalized, LOAM_ORDERED));
    assert_true(
        loam_set_finalizer(f->self, table->value, count_finalized, &finalized, LOAM_ORDERED));
    table = NULL;
    for (int i = 0; i < 2; i++) {
        loam_collect(f->self, LOAM_FULL);
        assert_int_equal(loam_run_finalizers(f->self), 1);
    }
}

static void a_snapshot_hangs_a_value_on_its_key_and_leaves_out_the_dead(struct fixture *f) {
    for (enum form form = 0; form < FORMS; form++) {
        open_exact(f, "");
        entry *table = loam_retain(f->self, new_table(f, form, 2));
        node *kept = NULL;
        LOAM_LOCAL(f->self, kept);
        fill(f, &table, 2, 2, &kept);
        assert_true(loam_pin(f->self, kept) && loam_pin(f->self, table));
        char *path = loam_why_alive(f->self, table[0].value);
        assert_mentions(path, "(ephemeron value) -> node");
        assert_null(strstr(path, "table"));
        free(path);
        path = loam_why_alive(f->self, table[1].value); /* only the call's own argument keeps it */
        assert_true(!path || !(strstr(path, "table") || strstr(path, "pin")));
        free(path);
    }
}

static void verify_finds_a_weak_slot_that_was_left_dangling(struct fixture *f) {
    open_exact(f, "verify");
    record_faults(f);
    entry *table = loam_retain(f->self, new_table(f, BY_FIELDS, 1));
    node *lost = new_node(f, 1);
    loam_collect(f->self, LOAM_FULL);
    LOAM_STORE(f->self, table, weak, lost);
    loam_collect(f->self, LOAM_FULL);
    assert_mentions(f->first_fault, "stale pointer");
}

/* ---- In roots ---- */

static entry outside[8];

static void report_outside(loam_tracer *tracer, void *data) {
    trace_table(tracer, outside, sizeof outside, data);
}

static void a_root_callback_may_report_weak_slots(struct fixture *f) {
    for (unsigned flags = 0; flags <= LOAM_CONSERVATIVE; flags++) {
        open_exact(f, "verify");
        entry *table = memset(outside, 0, sizeof outside);
        node *kept = NULL;
        LOAM_LOCAL(f->self, kept);
        assert_true(loam_add_root_callback(f->self, report_outside, NULL, flags));
        fill(f, &table, COUNT(outside), 2, &kept);
        collect_every_way(f);
        for (long i = 0; i < (long)COUNT(outside); i++) assert_entry(f, &table[i], i, i % 2 == 0);
        kept = NULL;
        collect_in_steps(f);
        for (long i = 0; i < (long)COUNT(outside); i++) assert_entry(f, &table[i], i, false);
    }
}

/* Conservative callbacks run before all that pins has been seen. */
static void a_pinned_value_stays_in_place(struct fixture *f) {
    open_exact(f, "verify");
    memset(outside, 0, sizeof outside);
    assert_true(loam_add_root_callback(f->self, report_outside, NULL, LOAM_CONSERVATIVE));
    node *value = loam_retain(f->self, new_node(f, 3));
    put(f, outside, (node *)outside, value);
    collect_every_way(f);
    assert_ptr_equal(outside->value, value);
    assert_node(f, value, 3);
}

/* ---- During a cycle ---- */

static void a_target_that_is_read_during_marking_is_kept(struct fixture *f) {
    enum { LENGTH = 2000 };
    for (enum form form = 0; form < FORMS; form++) {
        open_exact(f, "pause=100us");
        node *kept = NULL;
        LOAM_LOCAL(f->self, kept);
        entry *table = new_table(f, form, LENGTH);
        LOAM_LOCAL(f->self, table);
        array *read = new_array(f, LENGTH);
        LOAM_LOCAL(f->self, read);
        fill(f, &table, LENGTH, 1, &kept);
        collect_every_way(f);
        for (node *next; kept; kept = next) {
            next = kept->next;
            LOAM_STORE(f->self, kept, next, NULL);
        }
        for (long i = 0; !loam_collect_step(f->self, 0); i = (i + 7) % LENGTH) {
            node *key = loam_weak_load(f->self, i % 2 ? &table[i].weak : &table[i].key);
            if (key) LOAM_STORE(f->self, read, at[i], key);
        }
        for (long i = 0; i < LENGTH; i++) assert_entry(f, &table[i], i, read->at[i] != NULL);
    }
}

/* Takes steps until the slot's target is known to be dead. Returns false if it was cleared at once.
 */
static bool step_until_doomed(struct fixture *f, node **slot) {
    while (!loam_collect_step(f->self, 0))
        if (*slot && !loam_weak_load(f->self, slot)) return true;
    return false;
}

static void a_table_that_is_resized_while_it_is_cleared_keeps_no_dead(struct fixture *f) {
    enum { LENGTH = 30000 };
    open_exact(f, "pause=100us");
    node *kept = NULL;
    LOAM_LOCAL(f->self, kept);
    entry *table = new_table(f, WITH_WEAK_LOADS, LENGTH);
    LOAM_LOCAL(f->self, table);
    fill(f, &table, LENGTH, 1, &kept);
    collect_every_way(f);
    kept = NULL;
    assert_true(step_until_doomed(f, &table[LENGTH / 2].weak));
    assert_true(loam_disable(f->self));
    assert_non_null(table = loam_realloc(f->self, table, 2 * LENGTH * sizeof *table));
    collect_in_steps(f);
    for (long i = 0; i < LENGTH; i++) assert_entry(f, &table[i], i, false);
}

/* No barrier shows the cycle a store once it is clearing, so the program must not be given a key
 * while what finalizers keep is half marked. */
static void a_key_that_is_being_resurrected_is_read_whole(struct fixture *f) {
    enum { LENGTH = 100000 };
    size_t traced = 0, finalized = 0;
    open_exact(f, "pause=100us");
    entry *table = new_table(f, WITH_WEAK_LOADS, 1);
    LOAM_LOCAL(f->self, table);
    node *held = new_node_of(f, counting_kind(f, LOAM_CONCURRENT, &traced), 0);
    LOAM_LOCAL(f->self, held);
    LOAM_STORE(f->self, held, next, new_list(f, LENGTH));
    LOAM_STORE(f->self, table, key, held);
    assert_true(loam_set_finalizer(f->self, held, count_finalized, &finalized, LOAM_UNORDERED));
    collect_every_way(f);
    held = NULL;
    traced = 0;
    while (!traced) assert_false(loam_collect_step(f->self, 0));
    node *last_but_one = loam_weak_load(f->self, &table->key);
    while (last_but_one->value != 2) last_but_one = last_but_one->next;
    held = last_but_one->next;
    LOAM_STORE(f->self, last_but_one, next, NULL);
    collect_in_steps(f);
    assert_node(f, held, 1);
}

/* ---- Changing an ephemeron ---- */

static void an_ephemerons_value_can_be_changed(struct fixture *f) {
    open_exact(f, "verify");
    node *key = new_node(f, 1);
    LOAM_LOCAL(f->self, key);
    loam_weak *ephemeron = loam_ephemeron_new(f->self, key, NULL);
    LOAM_LOCAL(f->self, ephemeron);
    for (long round = 0; round < 6; round++) {
        if (round % 2) loam_collect_step(f->self, 0);
        node *list = new_list(f, 10 + round);
        assert_true(loam_ephemeron_set(f->self, ephemeron, list));
        loam_collect(f->self, LOAM_MINOR);
        churn(f, 64 * KIB);
        collect_in_steps(f);
        void *value = NULL;
        assert_ptr_equal(loam_weak_get(f->self, ephemeron, &value), key);
        assert_list(f, value, 10 + round);
        assert_int_equal(survivors(f), 12 + round);
    }
    key = NULL;
    assert_int_equal(survivors(f), 1);
    node *late = new_node(f, 2);
    assert_false(loam_ephemeron_set(f->self, ephemeron, late));
    assert_mentions(loam_error(), "loam_ephemeron_set");
    assert_int_equal(survivors(f), 1);
}

static void a_counted_value_dies_when_it_is_replaced(struct fixture *f) {
    size_t finalized = 0;
    open_exact(f, "counted,verify");
    node *key = loam_retain(f->self, new_node(f, 1)), *value = new_node(f, 2);
    assert_true(loam_set_finalizer(f->self, value, count_finalized, &finalized, LOAM_UNORDERED));
    loam_weak *ephemeron = loam_retain(f->self, loam_ephemeron_new(f->self, key, value));
    assert_true(loam_ephemeron_set(f->self, ephemeron, value));
    assert_int_equal(finalized, 0);
    assert_true(loam_ephemeron_set(f->self, ephemeron, NULL));
    assert_int_equal(finalized, 1);
}

int main(void) {
    static const struct test tests[] = {
        TEST(slots_follow_the_living_and_forget_the_dead, ANY),
        TEST(slots_survive_stress, ANY),
        TEST(a_minor_collection_clears_the_young_from_an_old_table, GENERATIONS),
        TEST_UNDER(a_minor_collection_clears_the_young_from_an_old_table, "refcount"),
        TEST(a_chain_of_ephemerons_is_kept_whole, ANY),
        TEST(a_key_outlasts_a_finalizer_and_a_weak_slot_does_not, ANY),
        TEST(a_table_that_only_a_finalizer_reaches_is_cleared, ANY),
        TEST(an_ordered_finalizer_comes_before_its_ephemerons_values, ANY),
        TEST(a_snapshot_hangs_a_value_on_its_key_and_leaves_out_the_dead, DEFAULT),
        TEST(verify_finds_a_weak_slot_that_was_left_dangling, DEFAULT),
        TEST(a_root_callback_may_report_weak_slots, ANY),
        TEST(a_pinned_value_stays_in_place, MOVES),
        TEST(a_target_that_is_read_during_marking_is_kept, STEPS),
        TEST_UNDER(a_table_that_is_resized_while_it_is_cleared_keeps_no_dead, "incremental"),
        TEST_UNDER(a_key_that_is_being_resurrected_is_read_whole, "incremental"),
        TEST(an_ephemerons_value_can_be_changed, ANY),
        TEST_UNDER(a_counted_value_dies_when_it_is_replaced, "refcount"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
