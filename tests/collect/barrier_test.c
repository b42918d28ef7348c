/* The barrier's log: threads that race for its bits, and a default collector that does without. */
#include "collectors/sticky.h"
#include "support/objects.h"

enum { WRITERS = 2, SLOTS = 128, SLOTS_IN_GRANULE = GRANULE / sizeof(void *) };

static array *new_old_array(struct fixture *f) {
    loam_kind fixed = LOAM_ARRAY_KIND(f->heap, LOAM_BARRIERED, array, at);
    array *slots = loam_alloc(f->self, fixed, sizeof(array) + SLOTS * sizeof(void *));
    assert_true(loam_pin(f->self, slots));
    collect_every_way(f);
    return slots;
}

static void a_bit_that_is_set_again_loses_nothing(struct fixture *f) {
    open_exact(f, "verify");
    record_faults(f);
    array *slots = new_old_array(f);
    struct space *space = &f->heap->space;
    size_t granule = granule_of(space, &slots->at[0]);
    for (intptr_t value = 1; value <= 2; value++) {
        node *young = new_node(f, value);
        assert_true(bit_test(space->unlogged, granule));
        LOAM_STORE(f->self, slots, at[0], young);
        assert_false(bit_test(space->unlogged, granule));
        bit_set(space->unlogged, granule); /* as another thread's stale store would */
    }
    loam_collect(f->self, LOAM_MINOR);
    assert_node(f, slots->at[0], 2);
    assert_int_equal(f->faults, 0);
}

struct writer {
    const struct fixture *f;
    array *slots;
    size_t first;
    size_t wrong;
};

/* Each has every other granule, so they share every word of the bitmap. */
static void *write_own_granules(void *arg) {
    enum { ROUNDS = 200 };
    struct writer *writer = arg;
    struct fixture own = attach_to(writer->f);
    for (intptr_t round = 1; round <= ROUNDS; round++) {
        for (size_t i = writer->first; i < SLOTS; i += (size_t)WRITERS * SLOTS_IN_GRANULE) {
            node *young = new_node(&own, round);
            const node *last = writer->slots->at[i];
            writer->wrong += last && last->value != round - 1;
            LOAM_STORE(own.self, writer->slots, at[i], young);
        }
        if (!writer->first) loam_collect(own.self, LOAM_MINOR);
    }
    loam_detach(own.self);
    return NULL;
}

static void threads_may_write_neighbouring_granules(struct fixture *f) {
    open_scanned(f, "verify");
    record_faults(f);
    array *slots = new_old_array(f);
    struct writer writers[WRITERS];
    pthread_t threads[WRITERS];
    for (size_t i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){f, slots, .first = i * SLOTS_IN_GRANULE};
        threads[i] = start_thread(write_own_granules, &writers[i]);
    }
    for (size_t i = 0; i < WRITERS; i++) join_thread(f->self, threads[i]);
    assert_int_equal(writers[0].wrong + writers[1].wrong, 0);
    assert_int_equal(f->faults, 0);
}

static void scribble_until(struct fixture *f, array *slots, bool sticky) {
    for (size_t i = 0; i < 1024 * MIB / KIB && f->heap->sticky_marks != sticky; i++) {
        node *young = new_node(f, (intptr_t)(i % SLOTS));
        LOAM_STORE(f->self, slots, at[i % SLOTS], young);
        loam_alloc(f->self, LOAM_BYTES, KIB);
    }
    assert_int_equal(f->heap->sticky_marks, sticky);
}

static void the_default_leaves_off_logging_for_a_stretch(struct fixture *f) {
    open_exact(f, "verify");
    record_faults(f);
    array *slots = new_old_array(f);
    assert_true(f->heap->sticky_marks);
    struct costs *costs = &((struct sticky *)f->heap->state)->history.costs;
    world_lock(&f->heap->world, f->self);
    costs->whole = true;
    costs->stopping.stretch = 3;
    costs->stopping.periods = 0;
    world_unlock(&f->heap->world);

    scribble_until(f, slots, false);
    assert_false(bit_test(f->heap->space.unlogged, granule_of(&f->heap->space, slots->at)));
    scribble_until(f, slots, true);
    loam_collect(f->self, LOAM_MINOR);
    for (intptr_t i = 0; i < SLOTS; i++) assert_node(f, slots->at[i], i);
    assert_int_equal(f->faults, 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(a_bit_that_is_set_again_loses_nothing, "incremental"),
        TEST(threads_may_write_neighbouring_granules, GENERATIONS),
        TEST(the_default_leaves_off_logging_for_a_stretch, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
