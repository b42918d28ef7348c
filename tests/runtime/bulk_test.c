/* A stop gets in while a large object is zeroed, copied or resized, and spoils nothing. */
#include "runtime/bulk.h"
#include "support/objects.h"

enum { SLOTS = 4 * BULK_PIECE / sizeof(void *), SPACING = 509 };

/* Another thread collects without rest, and looks at the heap in each stop. */
static struct {
    struct fixture *f;
    pthread_t thread;
    bool (*is_halfway)(void);
    array *watched;
    int seen, done;
} spy;

static void look(loam_tracer *tracer, void *data) {
    (void)tracer, (void)data;
    if (spy.is_halfway()) POKE(spy.seen, spy.seen + 1);
}

static void *collect_often(void *arg) {
    loam_thread *self = loam_attach(spy.f->heap);
    for (int turn = 0; !PEEK(spy.done); turn++) {
        loam_collect(self, turn % 4 ? LOAM_MINOR : LOAM_FULL);
        os_yield();
    }
    return arg;
}

static void start_spy(struct fixture *f, bool (*is_halfway)(void)) {
    spy = (__typeof__(spy)){f, .is_halfway = is_halfway, .watched = spy.watched};
    assert_true(loam_add_root_callback(f->self, look, NULL, 0));
    spy.thread = start_thread(collect_often, NULL);
}

/* Until two stops have come at the right moment. */
static bool goes_on(int round) {
    assert_in_range(round, 0, 20000);
    if (PEEK(spy.seen) < 2) return true;
    POKE(spy.done, true);
    join_thread(spy.f->self, spy.thread);
    return false;
}

static bool has_hidden_cell(void) {
    FOR_EACH_BLOCK (block, &spy.f->heap->space)
        if (block->size_class == LARGE && block->owned) return true;
    return false;
}

static void a_stop_never_sees_a_cell_that_is_being_zeroed(struct fixture *f) {
    open_exact(f, "signals=off,min-heap=64m");
    start_spy(f, has_hidden_cell);
    for (int round = 0; goes_on(round); round++) {
        array *made = loam_alloc(f->self, f->arrays, SLOTS * sizeof(void *));
        for (size_t i = 0; i < SLOTS - 1; i += SPACING) assert_null(made->at[i]);
        for (size_t i = 0; i < SLOTS - 1; i += SPACING) made->at[i] = (void *)8;
        assert_true(loam_free(f->self, made));
    }
}

static void fill(struct fixture *f, array *slots) {
    for (size_t i = 0; i < SLOTS; i += SPACING)
        LOAM_STORE(f->self, slots, at[i], new_node(f, (long)i));
}

static void assert_filled(struct fixture *f, const array *slots, size_t shift) {
    for (size_t i = 0; i < SLOTS; i += SPACING) assert_node(f, slots->at[i + shift], (long)i);
}

static bool has_half_copied_cell(void) {
    FOR_EACH_BLOCK (block, &spy.f->heap->space) {
        array *hidden = block->size_class == LARGE && block->owned ? (array *)block->start : NULL;
        if (hidden && hidden->length == SLOTS && !hidden->at[(size_t)SLOTS / SPACING * SPACING])
            return true;
    }
    return false;
}

static void a_stop_gets_into_a_resizing_and_moves_its_targets(struct fixture *f) {
    open_exact(f, "signals=off,min-heap=64m");
    array *slots = NULL;
    LOAM_LOCAL(f->self, slots);
    start_spy(f, has_half_copied_cell);
    for (int round = 0; goes_on(round); round++) {
        slots = new_array(f, SLOTS);
        fill(f, slots);
        slots = loam_realloc(f->self, slots, SLOTS * sizeof(void *) / 4 * 5);
        loam_collect(f->self, LOAM_MINOR);
        assert_filled(f, slots, 0);
    }
}

static bool is_half_shifted(void) {
    return !spy.watched->at[SPACING] != !spy.watched->at[(size_t)SLOTS / SPACING * SPACING];
}

/* The stop is asked for before the copy begins, and the thread polls nowhere else. */
static void a_stop_gets_into_an_overlapping_copy(struct fixture *f) {
    open_exact(f, "signals=off,min-heap=64m");
    array *slots = spy.watched = new_array(f, SLOTS + 1);
    LOAM_LOCAL(f->self, slots);
    fill(f, slots);
    start_spy(f, is_half_shifted);
    for (size_t up = 1, round = 0; round < 2; round++, up = !up) {
        int seen = PEEK(spy.seen);
        while (!PEEK(f->self->fast.stop_wanted)) os_yield();
        loam_copy(f->self, &slots->at[up], &slots->at[!up], SLOTS * sizeof(void *));
        if (up) LOAM_STORE(f->self, slots, at[0], NULL);
        assert_true(PEEK(spy.seen) > seen);
        assert_filled(f, slots, up);
    }
    goes_on(0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_stop_never_sees_a_cell_that_is_being_zeroed, ANY),
        TEST(a_stop_gets_into_a_resizing_and_moves_its_targets, ANY),
        TEST(a_stop_gets_into_an_overlapping_copy, GENERATIONS),
    };
    return run_under_collectors(tests, COUNT(tests));
}
