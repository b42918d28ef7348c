/* Hooks and finalizers that leave by longjmp() are called again. Those that call back into Loam are
 * not re-entered. */
#include "support/objects.h"

#include <alloca.h>

static jmp_buf escape;
static struct tally {
    struct fixture *f;
    size_t calls, depth, deepest;
    bool jumps;
    void (*inside)(struct fixture *f);
} tally;

static void be_called(void) {
    tally.calls++;
    if (tally.jumps) {
        loam_unwind(tally.f->self, NULL); /* the tests have no locals */
        longjmp(escape, 1);
    }
    if (++tally.depth > tally.deepest) tally.deepest = tally.depth;
    if (tally.inside && tally.depth < 3) tally.inside(tally.f);
    tally.depth--;
}

static bool hook(loam_thread *self, size_t size, void *data) {
    (void)self, (void)size, (void)data;
    be_called();
    return false;
}

static void finalizer(loam_thread *self, void *object, void *data) {
    (void)self, (void)object, (void)data;
    be_called();
}

/* Makes the call from lower on the stack, below a buffer that keeps what earlier frames left. */
static NOINLINE void call_below(size_t bytes, void (*call)(struct fixture *)) {
    char *buffer = alloca(bytes + 1);
    if (!setjmp(escape)) call(tally.f);
    loam_keep_alive(buffer);
}

/* `provoke` brings exactly one call. */
static void jump_out_at_many_depths(struct fixture *f, void (*provoke)(struct fixture *)) {
    static const size_t depths[] = {0, 0, 4096, 64, 128, 8192, 8192, 0, 16384, 32768};
    tally = (struct tally){.f = f, .jumps = true};
    /* Nothing is called in between, since that would overwrite the frames that were left. */
    for (size_t i = 0; i < COUNT(depths) && tally.calls == i; i++) call_below(depths[i], provoke);
    assert_int_equal(tally.calls, COUNT(depths));
    tally = (struct tally){.f = f};
}

static void exhaust(struct fixture *f) {
    assert_null(loam_alloc(f->self, LOAM_BYTES, 64 * MIB));
}

static void the_exhaustion_hook(struct fixture *f) {
    open_exact(f, "max-heap=4m");
    loam_on_exhaustion(f->heap, hook, NULL);
    jump_out_at_many_depths(f, exhaust);
    tally.inside = exhaust;
    exhaust(f);
    assert_int_equal(tally.calls, 1);
}

static void drop_finalizable(struct fixture *f) {
    assert_true(loam_set_finalizer(f->self, new_node(f, 0), finalizer, NULL, LOAM_UNORDERED));
}

static void allocate_slowly(struct fixture *f) {
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 64 * KIB));
}

static void finalize_one(struct fixture *f) {
    drop_finalizable(f);
    loam_collect(f->self, LOAM_FULL);
    allocate_slowly(f);
}

static void automatic_finalizers(struct fixture *f) {
    open_exact(f, "finalize=auto");
    jump_out_at_many_depths(f, finalize_one);
    tally.inside = allocate_slowly;
    for (int i = 0; i < 9; i++) drop_finalizable(f);
    finalize_one(f);
    assert_int_equal(tally.calls, 10);
    assert_int_equal(tally.deepest, 1);
    assert_int_equal(survivors(f), 0);
}

static void run_finalizers(struct fixture *f) {
    loam_run_finalizers(f->self);
}

static void the_rest_of_the_queue_outlasts_a_jump(struct fixture *f) {
    open_exact(f, "");
    tally = (struct tally){.f = f, .jumps = true};
    for (int i = 0; i < 10; i++) drop_finalizable(f);
    loam_collect(f->self, LOAM_FULL);
    for (size_t i = 1; i <= 10; i++) {
        call_below(0, run_finalizers);
        assert_int_equal(tally.calls, i);
        collect_every_way(f);
    }
    assert_int_equal(survivors(f), 0);
}

static node *retained_finalizable(struct fixture *f) {
    node *object = loam_retain(f->self, new_node(f, 0));
    assert_true(loam_set_finalizer(f->self, object, finalizer, NULL, LOAM_UNORDERED));
    return object;
}

/* The object has a child, which must not be left behind. */
static void release_one(struct fixture *f) {
    node *object = retained_finalizable(f);
    LOAM_STORE(f->self, object, next, new_node(f, 1));
    loam_release(f->self, object);
}

static void release_more(struct fixture *f) {
    if (tally.calls < 10) release_one(f);
}

static void counted_finalizers(struct fixture *f) {
    open_exact(f, "counted");
    jump_out_at_many_depths(f, release_one);
    tally.inside = release_more;
    release_one(f);
    assert_int_equal(tally.calls, 10);
    assert_int_equal(tally.deepest, 1);
    assert_int_equal(survivors(f), 0);
}

static bool jump_at_once(loam_thread *self, size_t size, void *data) {
    (void)self, (void)size, (void)data;
    longjmp(escape, 1);
}

static void grow_too_far(struct fixture *f) {
    loam_realloc(f->self, loam_alloc(f->self, LOAM_BYTES, 16), 64 * MIB);
}

/* A program whose stacks are scanned has no locals, and so no reason to unwind. */
static void no_local_of_loams_is_left_behind(struct fixture *f) {
    open_scanned(f, "max-heap=4m");
    loam_on_exhaustion(f->heap, jump_at_once, NULL);
    if (!setjmp(escape)) grow_too_far(f);
    assert_null(loam_locals(f->self));
}

int main(void) {
    static const struct test tests[] = {
        TEST(no_local_of_loams_is_left_behind, DEFAULT),
        TEST(the_exhaustion_hook, ANY),
        TEST(automatic_finalizers, ANY),
        TEST(the_rest_of_the_queue_outlasts_a_jump, ANY),
        TEST_UNDER(counted_finalizers, "refcount"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
