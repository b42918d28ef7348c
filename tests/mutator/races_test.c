/* Rare orders of events among threads, stops and heaps, each brought about on purpose. A failure
 * may show as a test that never ends. */
#include "runtime/heap.h"
#undef NOINLINE
#undef KIB
#undef MIB
#include "support/objects.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

enum { LENGTH = 100 };

/* ---- Two heaps that stop at once ---- */

struct crossing {
    loam_heap *heaps[2];
    pthread_barrier_t blocking, wanted;
};

struct crosser {
    struct crossing *crossing;
    int side;
    loam_thread *handles[2];
};

static void *await_both_stops(void *arg) {
    struct crosser *crosser = arg;
    pthread_barrier_wait(&crosser->crossing->blocking);
    for (int i = 0; i < 2; i++) /* relaxed: it only picks the moment */
        while (!__atomic_load_n(&loam_fast_of_(crosser->handles[i])->stop_wanted, __ATOMIC_RELAXED))
            sched_yield();
    pthread_barrier_wait(&crosser->crossing->wanted);
    return NULL;
}

static void *block_in_one_heap(void *arg) {
    struct crosser *crosser = arg;
    for (int i = 0; i < 2; i++) crosser->handles[i] = loam_attach(crosser->crossing->heaps[i]);
    return loam_blocking(crosser->handles[crosser->side], await_both_stops, crosser);
}

static void *collect_heap(void *heap) {
    loam_collect(loam_attach(heap), LOAM_FULL);
    return NULL;
}

/* Each thread waits for one stop to end, and is all that the other stop lacks. */
static void leaving_a_blocking_region_holds_up_no_other_heap(struct fixture *f) {
    (void)f;
    struct crossing crossing;
    struct crosser crossers[2] = {{.crossing = &crossing}, {.crossing = &crossing, .side = 1}};
    pthread_t threads[4];
    pthread_barrier_init(&crossing.blocking, NULL, 3);
    pthread_barrier_init(&crossing.wanted, NULL, 2);
    for (int i = 0; i < 2; i++) crossing.heaps[i] = loam_heap_create("statics=off,signals=off");
    for (int i = 0; i < 2; i++) threads[i] = start_thread(block_in_one_heap, &crossers[i]);
    pthread_barrier_wait(&crossing.blocking);
    for (int i = 0; i < 2; i++) threads[2 + i] = start_thread(collect_heap, crossing.heaps[i]);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(stats_of(&(struct fixture){.heap = crossing.heaps[i]}).collections, 1);
        loam_heap_destroy(crossing.heaps[i]);
    }
}

/* ---- LOAM_INIT, where the stopped thread has no reference to its new object ---- */

enum origin { FROM_RUN, FROM_HOLE, FROM_FREE_LIST, FROM_PAGES };

struct race {
    struct fixture *f;
    enum origin origin;
    int turn;
    array *made; /* these two are global handles */
    node *mailbox;
};

static NOINLINE void make_object(struct race *race, struct fixture *own) {
    if (race->origin == FROM_HOLE) make_holes(own, own->arrays, sizeof(array) + sizeof(void *));
    array *spare = new_array(own, 1);
    new_array(own, 1);
    if (race->origin == FROM_FREE_LIST) {
        /* The list is tried once the run is empty, and its cell then lies in no run. */
        const struct loam_run_ *cells =
            &loam_fast_of_(own->self)->runs[own->arrays * LOAM_RUNS_PER_KIND_ + 1];
        for (uint32_t block = cells->block; cells->block == block || cells->next != cells->end;)
            new_array(own, 1);
        loam_free(own->self, spare);
    }
    race->made = new_array(own, race->origin == FROM_PAGES ? 10000 : 1);
}

/* Overwrites the registers that calls need not keep. */
static NOINLINE void scrub_registers(void) {
    char text[128];
    (void)snprintf(text, sizeof text, "%f %d %d %d %d %d", 1.0, 1, 2, 3, 4, 5);
    scrub_stack();
}

static NOINLINE void initialise(struct race *race, loam_thread *self) {
    LOAM_INIT(self, race->made, at[0], race->mailbox);
    race->mailbox = NULL;
}

static void *stop_before_initialising(void *arg) {
    struct race *race = arg;
    struct fixture own = attach_to(race->f);
    make_object(race, &own);
    scrub_registers();
    pass_turn(&race->turn, 1);
    await_turn(&race->turn, 2);
    initialise(race, own.self);
    return NULL;
}

static pthread_t start_race(struct fixture *f, struct race *race) {
    assert_true(LOAM_GLOBAL(f->self, race->made) && LOAM_GLOBAL(f->self, race->mailbox));
    pthread_t thread = start_thread(stop_before_initialising, race);
    await_turn(&race->turn, 1);
    return thread;
}

static void finish_race(struct fixture *f, struct race *race, pthread_t thread) {
    race->mailbox = new_list(f, LENGTH);
    pass_turn(&race->turn, 2);
    join_thread(f->self, thread);
    loam_collect(f->self, LOAM_MINOR);
    assert_list(f, race->made->at[0], LENGTH);
}

static void a_new_object_may_be_initialised_through_a_root(struct fixture *f) {
    need_signals();
    for (enum origin origin = FROM_RUN; origin <= FROM_PAGES; origin++) {
        open_exact(f, "");
        struct race race = {.f = f, .origin = origin};
        pthread_t thread = start_race(f, &race);
        loam_collect(f->self, LOAM_RELEASE);
        loam_collect(f->self, LOAM_MINOR);
        finish_race(f, &race, thread);
    }
}

/* With much that has no barrier the heap is collected whole, and by generation once that is gone.
 */
static void an_object_may_be_initialised_after_generations_begin(struct fixture *f) {
    need_signals();
    open_exact(f, "");
    void *plain = loam_malloc(f->self, 2 * MIB);
    LOAM_LOCAL(f->self, plain);
    for (int i = 0; i < 2; i++) loam_collect(f->self, LOAM_FULL);
    struct race race = {.f = f};
    pthread_t thread = start_race(f, &race);
    plain = NULL;
    for (int i = 0; i < 2; i++) loam_collect(f->self, LOAM_FULL);
    finish_race(f, &race, thread);
}

/* ---- Handles whose block ends on another thread, or never ---- */

static struct {
    loam_heap *heap;
    loam_fiber *fiber;
    ucontext_t context, caller;
    char stack[256 * KIB];
    bool unwound;
} task;

static void swap_in(void *arg) {
    (void)arg;
    swapcontext(&task.caller, &task.context);
}

static void swap_out(void *arg) {
    (void)arg;
    swapcontext(&task.context, &task.caller);
}

static NOINLINE void suspend_with_a_handle(void) {
    loam_thread *self = loam_attach(task.heap);
    void *local = NULL;
    LOAM_LOCAL(self, local);
    loam_fiber_switch(self, task.fiber, swap_out, NULL);
}

static void run_task(void) {
    suspend_with_a_handle();
    task.unwound = !loam_locals(loam_attach(task.heap));
    loam_fiber_switch(loam_attach(task.heap), task.fiber, swap_out, NULL);
}

static void *resume_task(void *arg) {
    loam_fiber_switch(loam_attach(task.heap), NULL, swap_in, NULL);
    return arg;
}

static void a_handle_ends_on_the_thread_that_its_fiber_moved_to(struct fixture *f) {
    open_exact(f, "");
    node *own = new_list(f, LENGTH);
    LOAM_LOCAL(f->self, own);
    task.heap = f->heap;
    task.fiber = loam_fiber_new(f->self, task.stack, sizeof task.stack);
    getcontext(&task.context);
    task.context.uc_stack = (stack_t){.ss_sp = task.stack, .ss_size = sizeof task.stack};
    makecontext(&task.context, run_task, 0);
    resume_task(NULL);
    join_thread(f->self, start_thread(resume_task, NULL));
    assert_int_equal(survivors(f), LENGTH);
    assert_true(task.unwound);
}

static pthread_key_t late_key;

/* It runs after the thread's frames are gone, and before Loam detaches the thread. */
static void collect_at_exit(void *heap) {
    char frames[16 * KIB];
    memset(frames, 0x55, sizeof frames);
    loam_keep_alive(frames);
    __asm__ volatile("" : : : "memory");
    collect_heap(heap);
}

static void *exit_thread(void *arg) {
    pthread_exit(arg);
}

static void *exit_with_a_handle(void *arg) {
    struct fixture own = attach_to(arg);
    pthread_setspecific(late_key, own.heap);
    node *list = new_list(&own, LENGTH);
    LOAM_LOCAL(own.self, list);
    return loam_blocking(own.self, exit_thread, NULL);
}

static void a_thread_may_exit_inside_a_handle_and_a_blocking_region(struct fixture *f) {
    open_exact(f, "");
    assert_int_equal(pthread_key_create(&late_key, collect_at_exit), 0);
    join_thread(f->self, start_thread(exit_with_a_handle, f));
    pthread_key_delete(late_key);
    assert_int_equal(stats_of(f).collections, 1);
    assert_int_equal(survivors(f), 0);
}

/* ---- Fork ---- */

static void *attach_and_exit(void *arg) {
    struct race *race = arg;
    attach_to(race->f);
    pass_turn(&race->turn, 1);
    await_turn(&race->turn, 2);
    return NULL;
}

static int destroy_heap(void *arg) {
    struct fixture *f = arg;
    world_unlock(&f->heap->world);
    close_heap(f);
    _exit(0); /* a leak checker would miss the thread that the fork left behind */
}

/* Programs written for libgc take the heap lock to make a fork safe. */
static void the_lock_holder_may_fork_while_a_thread_exits(struct fixture *f) {
    need_signals();
    open_exact(f, "");
    struct race race = {.f = f};
    struct world *world = &f->heap->world;
    pthread_t thread = start_thread(attach_and_exit, &race);
    await_turn(&race.turn, 1);
    world_lock(world, NULL);
    pass_turn(&race.turn, 2);
    while (PEEK(world->lock.word) != LOCK_CONTENDED) sched_yield();
    int status = status_of_child(destroy_heap, f);
    world_unlock(world);
    join_thread(f->self, thread);
    assert_int_equal(status, 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_new_object_may_be_initialised_through_a_root, ANY),
        TEST(an_object_may_be_initialised_after_generations_begin, DEFAULT),
        TEST(a_handle_ends_on_the_thread_that_its_fiber_moved_to, DEFAULT),
        TEST(a_thread_may_exit_inside_a_handle_and_a_blocking_region, DEFAULT),
        TEST(leaving_a_blocking_region_holds_up_no_other_heap, DEFAULT),
        TEST(the_lock_holder_may_fork_while_a_thread_exits, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
