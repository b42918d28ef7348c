/* What the program may do while a cycle is clearing. Only assists work here, so each test chooses
 * how far the cycle has come. */
#include "collectors/sticky.h"
#include "support/objects.h"

typedef struct pair {
    node *key, *value;
} pair;

static pair *new_pair(struct fixture *f) {
    static const loam_field fields[] = {
        {.offset = offsetof(pair, key), .role = LOAM_KEY},
        {.offset = offsetof(pair, value), .role = LOAM_VALUE_OF_KEY}};
    loam_kind kind = loam_kind_new_fields(f->heap, "pair", LOAM_BARRIERED | LOAM_WEAK_LOADS, fields,
                                          COUNT(fields), 0, sizeof(pair));
    return loam_retain(f->self, loam_alloc(f->self, kind, sizeof(pair)));
}

static void work_until_a_stop_is_needed(struct fixture *f) {
    world_lock(&f->heap->world, f->self);
    while (cycle_is_tracing(&f->heap->cycle) && !cycle_needs_stop(&f->heap->cycle)) {
        cycle_lock(&f->heap->cycle);
        cycle_step(f->heap, NEVER);
        cycle_unlock(&f->heap->cycle);
    }
    world_unlock(&f->heap->world);
}

static void perform(struct fixture *f, enum task task) {
    world_lock(&f->heap->world, f->self);
    sticky_perform(f->heap, f->self, (struct job){.task = task});
    world_unlock(&f->heap->world);
}

static void mark_until_clearing(struct fixture *f) {
    perform(f, BEGIN_CYCLE);
    while (cycle_is_marking(&f->heap->cycle)) {
        work_until_a_stop_is_needed(f);
        perform(f, COLLECT_MINOR);
    }
    assert_int_equal(cycle_state(&f->heap->cycle), CYCLE_CLEARING);
}

/* Only its own finalizer keeps the key, and the key's `next` is a plain weak slot. */
static void a_resurrected_key_has_no_plain_slot_that_leads_to_the_dead(struct fixture *f) {
    static const loam_field weak = {.offset = offsetof(node, next), .role = LOAM_WEAK};
    for (int round = 0; round < 4; round++) {
        bool in_table = round % 2, already_marked = round / 2;
        size_t finalized = 0;
        open_exact(f, "");
        loam_kind kind = loam_kind_new_fields(f->heap, "holder", LOAM_BARRIERED, &weak, 1, 0, 0);
        node *key = new_node_of(f, kind, 1), *target = NULL;
        LOAM_LOCAL(f->self, key);
        LOAM_LOCAL(f->self, target);
        target = new_node(f, 2);
        LOAM_STORE(f->self, key, next, target);
        pair *table = new_pair(f);
        if (in_table) LOAM_STORE(f->self, table, key, key);
        loam_weak *ephemeron = loam_retain(f->self, loam_ephemeron_new(f->self, key, NULL));
        assert_true(loam_set_finalizer(f->self, key, count_finalized, &finalized, LOAM_UNORDERED));
        loam_collect(f->self, LOAM_FULL);
        key = target = NULL;
        mark_until_clearing(f);
        if (already_marked) work_until_a_stop_is_needed(f);
        key = in_table ? loam_weak_load(f->self, &table->key)
                       : loam_weak_get(f->self, ephemeron, NULL);
        assert_node(f, key, 1);
        assert_null(key->next);
    }
}

/* The cycle may end after any of the stores. Emptying the value first is allowed, but needless. */
static void an_entry_can_be_reused_before_it_is_cleared(struct fixture *f) {
    for (int round = 0; round < 6; round++) {
        int stores = 1 + round % 3;
        open_exact(f, "verify");
        pair *table = new_pair(f);
        node *key = new_node(f, 1), *value = NULL;
        LOAM_LOCAL(f->self, key);
        LOAM_LOCAL(f->self, value);
        value = new_node(f, -1);
        LOAM_STORE(f->self, table, key, key);
        LOAM_STORE(f->self, table, value, value);
        loam_collect(f->self, LOAM_FULL);
        key = new_node(f, 2);
        value = new_node(f, -2);
        mark_until_clearing(f);
        assert_true(table->key && !loam_weak_load(f->self, &table->key));
        if (round < 3) LOAM_STORE(f->self, table, value, NULL);
        if (stores == 1) collect_every_way(f);
        LOAM_STORE(f->self, table, key, key);
        if (stores == 2) {
            finish_cycle(f);
            assert_null(table->value);
            collect_every_way(f);
        }
        LOAM_STORE(f->self, table, value, value);
        collect_every_way(f);
        assert_node(f, loam_weak_load(f->self, &table->key), 2);
        assert_node(f, table->value, -2);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(a_resurrected_key_has_no_plain_slot_that_leads_to_the_dead, "incremental"),
        TEST_UNDER(an_entry_can_be_reused_before_it_is_cleared, "incremental"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
