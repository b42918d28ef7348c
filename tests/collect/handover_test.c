/* Nurseries that are handed to a cycle untraced. Only assists mark here, so each test chooses how
 * far the cycle has come. */
#include "collectors/sticky.h"
#include "support/objects.h"

enum { LENGTH = 100 };

static void perform(struct fixture *f, enum task task) {
    world_lock(&f->heap->world, f->self);
    sticky_perform(f->heap, f->self, (struct job){.task = task});
    world_unlock(&f->heap->world);
}

static void mark_until_dry(struct fixture *f) {
    world_lock(&f->heap->world, f->self);
    pacer_work(f->heap, NEVER);
    world_unlock(&f->heap->world);
    assert_int_equal(cycle_state(&f->heap->cycle), CYCLE_REMARK);
    f->heap->due = UINT64_MAX; /* or the next allocation would end the marking */
}

static void a_cycle_keeps_what_it_is_handed_only_if_that_is_reached(struct fixture *f) {
    open_exact(f, "verify");
    loam_kind rooted = LOAM_KIND(f->heap, LOAM_BARRIERED | LOAM_UNCOLLECTABLE, node, next);
    node *black = new_node(f, 1), *local = NULL;
    LOAM_LOCAL(f->self, black);
    LOAM_LOCAL(f->self, local);
    perform(f, BEGIN_CYCLE_UNTRACED);
    mark_until_dry(f);

    size_t finalized = 0;
    local = new_list(f, LENGTH); /* in the same block as the black cell */
    LOAM_STORE(f->self, black, next, local);
    node *pinned = new_list(f, LENGTH), *root;
    assert_true(loam_pin(f->self, pinned));
    root = new_node_of(f, rooted, 2);
    local = new_list(f, LENGTH);
    LOAM_STORE(f->self, root, next, local);
    assert_true(loam_set_finalizer(f->self, new_node(f, 3), count_finalized, &finalized, 0));
    local = new_list(f, LENGTH);

    uint64_t traces = stats_of(f).full_collections;
    perform(f, PROMOTE_NURSERY);
    assert_int_equal(f->heap->collection.result.outcome, HANDED_OVER);
    while (cycle_is_collecting(&f->heap->cycle)) loam_collect_step(f->self, 1000000);
    assert_int_equal(stats_of(f).full_collections, traces + 1);
    loam_run_finalizers(f->self);
    assert_int_equal(finalized, 1);
    const node *lists[] = {black->next, pinned, root->next, local};
    for (size_t i = 0; i < COUNT(lists); i++) assert_list(f, lists[i], LENGTH);
}

static void stores_into_a_hole_that_a_cycle_freed_are_not_logged(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, 100);
    LOAM_LOCAL(f->self, list);
    perform(f, COLLECT_MINOR);
    for (node *each = list; each && each->next; each = each->next)
        LOAM_STORE(f->self, each, next, each->next->next);
    perform(f, BEGIN_CYCLE);
    finish_cycle(f);
    node *fresh = new_node(f, 1);
    assert_ptr_equal(block_of(&f->heap->space, fresh), block_of(&f->heap->space, list));
    LOAM_STORE(f->self, fresh, next, list);
    assert_int_equal(f->self->log.count, 0);
    LOAM_STORE(f->self, list, other, fresh);
    assert_int_equal(f->self->log.count, 1);
}

static void a_logged_store_costs_the_cycle_only_its_own_slots(struct fixture *f) {
    enum { SLOTS = 4000, STORES = 30 };
    open_exact(f, "");
    array *table = new_array(f, SLOTS);
    LOAM_LOCAL(f->self, table);
    perform(f, BEGIN_CYCLE_UNTRACED);
    mark_until_dry(f);
    uint64_t work = f->heap->cycle.marker.work;
    for (long i = 0; i < STORES; i++) LOAM_STORE(f->self, table, at[i * 130], new_node(f, i));
    perform(f, PROMOTE_NURSERY);
    mark_until_dry(f);
    assert_in_range(f->heap->cycle.marker.work - work, STORES, 32 * STORES);
    finish_cycle(f);
    for (long i = 0; i < STORES; i++) assert_node(f, table->at[i * 130], i);
}

/* The buffers are never touched, so making one takes next to no time. */
static void large_objects_do_not_outrun_a_cycle(struct fixture *f) {
    open_exact(f, "pause=200us,huge-pages=off");
    node *list = new_list(f, NODES_IN(16 * MIB));
    LOAM_LOCAL(f->self, list);
    array *ring = new_array(f, 4);
    LOAM_LOCAL(f->self, ring);
    loam_kind buffers = loam_kind_new(f->heap, "buffer", LOAM_UNZEROED, NULL);
    for (size_t i = 0; i < 200; i++)
        LOAM_STORE(f->self, ring, at[i % 4], loam_alloc(f->self, buffers, 2 * MIB));
    assert_in_range(stats_of(f).peak_heap_bytes, 0, 160 * MIB);
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(a_cycle_keeps_what_it_is_handed_only_if_that_is_reached, "incremental"),
        TEST_UNDER(stores_into_a_hole_that_a_cycle_freed_are_not_logged, "incremental"),
        TEST_UNDER(a_logged_store_costs_the_cycle_only_its_own_slots, "incremental"),
        TEST_UNDER(large_objects_do_not_outrun_a_cycle, "incremental"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
