/* Pins, hashes and finalizers are kept in tables that many threads change at once. */
#include "runtime/heap.h"
#include "support/objects.h"

#include <string.h>
#include <unistd.h>

enum { OBJECTS = 3000, THREADS = 4, SIZE = 256 }; /* enough for many shards */

static struct {
    array *objects;
    uint64_t hashes[OBJECTS];
    unsigned runs[OBJECTS];
    int turn;
    unsigned started;
} all;

static void note_run(loam_thread *self, void *object, void *data) {
    (void)self, (void)data;
    all.runs[((node *)object)->value]++;
}

static void open_with_objects(struct fixture *f, const char *options) {
    memset(&all, 0, sizeof all);
    open_exact(f, options);
    assert_true(LOAM_GLOBAL(f->self, all.objects));
    all.objects = new_array(f, OBJECTS);
    for (long i = 0; i < OBJECTS; i++) {
        node *object = loam_alloc(f->self, f->nodes, SIZE);
        object->value = i;
        LOAM_STORE(f->self, all.objects, at[i], object);
    }
}

/* Past some depth, `refcount` too counts retains in the table. */
static void the_calls_seldom_take_the_heap_lock(struct fixture *f) {
    enum { DEEP = 20000 };
    open_with_objects(f, "");
    uint64_t before = f->heap->world.acquisitions;
    for (size_t i = 0; i < OBJECTS; i++) {
        void *object = all.objects->at[i];
        assert_int_equal(loam_hash(f->self, object), loam_hash(f->self, object));
        assert_true(loam_pin(f->self, object) && loam_unpin(f->self, object));
    }
    for (int i = 0; i < DEEP; i++) assert_non_null(loam_retain(f->self, all.objects));
    for (int i = 0; i < DEEP; i++) assert_true(loam_release(f->self, all.objects));
    assert_int_equal(f->heap->world.acquisitions, before);
    for (size_t i = 0; i < 2 * (size_t)OBJECTS; i++)
        assert_true(loam_set_finalizer(f->self, all.objects->at[i % OBJECTS],
                                       i < OBJECTS ? note_run : NULL, NULL, LOAM_UNORDERED));
    assert_in_range(f->heap->world.acquisitions - before, 1, OBJECTS / 10);
}

static void *attach_to_every_object(void *f) {
    struct fixture own = attach_to(f);
    size_t number = __atomic_fetch_add(&all.started, 1, __ATOMIC_RELAXED);
    for (size_t step = 0; step < OBJECTS; step++) {
        size_t i = number % 2 ? step : step * 7 % OBJECTS;
        node *object = all.objects->at[i];
        uint64_t hash = loam_hash(own.self, object);
        uint64_t other = __atomic_exchange_n(&all.hashes[i], hash, __ATOMIC_RELAXED);
        assert_true(!other || other == hash);
        assert_true(loam_set_finalizer(own.self, object, note_run, NULL, LOAM_UNORDERED));
        assert_true(loam_pin(own.self, object));
        if (step % 1000 == 100 * number) loam_collect(own.self, LOAM_MINOR);
        loam_step(own.self, 0);
        assert_ptr_equal(all.objects->at[i], object);
        assert_true(loam_unpin(own.self, object));
    }
    return NULL;
}

static void threads_agree_on_what_is_attached_while_objects_move(struct fixture *f) {
    pthread_t threads[THREADS];
    open_with_objects(f, "");
    for (size_t i = 0; i < THREADS; i++) threads[i] = start_thread(attach_to_every_object, f);
    while (!loam_collect_step(f->self, 0)) continue;
    for (size_t i = 0; i < THREADS; i++) join_thread(f->self, threads[i]);
    loam_collect(f->self, LOAM_RELEASE);
    assert_int_equal(loam_run_finalizers(f->self), 0);
    for (size_t i = 0; i < OBJECTS; i++)
        assert_int_equal(loam_hash(f->self, all.objects->at[i]), all.hashes[i]);
    all.objects = NULL;
    loam_collect(f->self, LOAM_FULL);
    assert_int_equal(loam_run_finalizers(f->self), OBJECTS);
    for (size_t i = 0; i < OBJECTS; i++) assert_int_equal(all.runs[i], 1);
    assert_int_equal(survivors(f), 0);
}

/* It lets go of its shard only once the fork has begun to lock the others. */
static void *hold_a_shard(void *f) {
    loam_thread *self = attach_to(f).self;
    struct registry *shard = shard_enter(self, &self->heap->roots.pins, (char *)all.objects);
    pass_turn(&all.turn, 1);
    while (!shards_any_locked(&self->heap->attachments.finalizers) && PEEK(all.turn) == 1)
        os_yield();
    shard_leave(self, shard);
    return NULL;
}

static int pin_in_child(void *arg) {
    struct fixture *f = arg;
    _exit(attachments_are_locked(&f->heap->attachments) || !loam_pin(f->self, all.objects));
}

static void a_fork_waits_until_no_shard_is_half_changed(struct fixture *f) {
    need_threads_across_fork();
    open_with_objects(f, "");
    pthread_t holder = start_thread(hold_a_shard, f);
    await_turn(&all.turn, 1);
    int status = status_of_child(pin_in_child, f);
    pass_turn(&all.turn, 2);
    join_thread(f->self, holder);
    assert_int_equal(status, 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(the_calls_seldom_take_the_heap_lock, "semispace"),
        TEST_UNDER(the_calls_seldom_take_the_heap_lock, "refcount"),
        TEST(threads_agree_on_what_is_attached_while_objects_move, ANY),
        TEST_UNDER(a_fork_waits_until_no_shard_is_half_changed, "marksweep"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
