/* The locks that are taken, or not taken, around fork(). */
#include "runtime/heap.h"
#undef KIB
#undef MIB
#include "support/objects.h"

#include <unistd.h>

/* The handlers are called by hand, since some C libraries let only one thread at a time run them.
 */
static void *run_fork_handlers(void *unused) {
    heaps_before_fork();
    heaps_after_fork();
    return unused;
}

static void the_holder_of_a_heap_lock_may_fork_while_another_thread_waits_to(struct fixture *f) {
    open_exact(f, "");
    struct world *world = &f->heap->world;
    world_lock(world, f->self);
    pthread_t other = start_thread(run_fork_handlers, NULL);
    while (PEEK(world->lock.word) != LOCK_CONTENDED) os_yield();
    bool can_fork = worlds_try_lock();
    if (can_fork) {
        worlds_unlock();
        run_fork_handlers(NULL);
    }
    bool still_holds = world_is_locked_by_caller(world);
    world_unlock(world);
    join_thread(f->self, other);
    assert_true(can_fork && still_holds);
}

static int says_whether_taken_over(void *heap) {
    _exit(((loam_heap *)heap)->cycle.team.hungry == 0);
}

/* `hungry` stands for all that a child resets in a heap that it takes over. */
static void a_child_leaves_a_heap_that_was_being_marked_at_an_unlocked_fork(struct fixture *f) {
    open_exact(f, "");
    struct cycle *cycle = &f->heap->cycle;
    heaps_lock_for_fork(false);
    cycle->team.hungry = 1;
    int when_idle = status_of_child(says_whether_taken_over, f->heap);
    cycle_lock(cycle);
    int when_marking = status_of_child(says_whether_taken_over, f->heap);
    cycle_unlock(cycle);
    cycle->team.hungry = 0;
    heaps_lock_for_fork(true);
    assert_int_not_equal(when_idle, 0);
    assert_int_equal(when_marking, 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(the_holder_of_a_heap_lock_may_fork_while_another_thread_waits_to, DEFAULT),
        TEST(a_child_leaves_a_heap_that_was_being_marked_at_an_unlocked_fork, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
