/* Threads that wait without telling Loam keep little, and lose nothing. */
#include "runtime/heap.h"
#include "support/objects.h"

#include <semaphore.h>

enum { THREADS = 48, KINDS = 8 };

struct pool {
    struct fixture *f;
    loam_kind kinds[KINDS];
    sem_t idle, wake;
    array *results;
};

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) continue; /* the stop signal may interrupt it */
}

static NOINLINE void use_every_run(struct fixture *own, const struct pool *pool) {
    for (size_t kind = 0; kind < KINDS; kind++)
        for (size_t size = 32; size <= 8192; size += size / 4)
            assert_non_null(loam_alloc(own->self, pool->kinds[kind], size));
}

static void *work_and_idle(void *arg) {
    struct pool *pool = arg;
    struct fixture own = attach_to(pool->f);
    use_every_run(&own, pool);
    sem_post(&pool->idle);
    await(&pool->wake);
    use_every_run(&own, pool);
    assert_list(&own, new_list(&own, 1000), 1000);
    sem_post(&pool->idle);
    return NULL;
}

static void open_pool(struct pool *pool, struct fixture *f, const char *options) {
    need_signals();
    open_exact(f, options);
    *pool = (struct pool){.f = f};
    sem_init(&pool->idle, 0, 0);
    sem_init(&pool->wake, 0, 0);
    for (size_t i = 0; i < KINDS; i++)
        pool->kinds[i] =
            LOAM_KIND(f->heap, LOAM_BARRIERED | (i % 2 ? LOAM_MOVABLE : 0), node, next);
}

/* Each thread has had about 6 MiB of blocks. A stale word on its stack may keep one or another. */
static void idle_threads_give_up_their_blocks(struct fixture *f) {
    struct pool pool;
    pthread_t threads[THREADS];
    open_pool(&pool, f, "max-heap=32m");
    for (size_t i = 0; i < THREADS; i++) {
        threads[i] = start_thread(work_and_idle, &pool);
        await(&pool.idle);
    }
    loam_collect(f->self, LOAM_FULL);
    assert_in_range(f->heap->space.used_bytes, 0, THREADS * (256 * KIB));
    for (size_t i = 0; i < THREADS; i++) {
        sem_post(&pool.wake);
        await(&pool.idle);
    }
    for (size_t i = 0; i < THREADS; i++) join_thread(f->self, threads[i]);
}

/* It is the inline allocator, with a long wait after it has found the run not empty. */
static void *idle_while_taking_a_cell(void *arg) {
    struct pool *pool = arg;
    struct fixture own = attach_to(pool->f);
    node *first = new_node(&own, 1);
    struct loam_run_ *volatile cells = allocator_run(&own.self->allocator, own.nodes, 2);
    assert_ptr_not_equal(cells->next, cells->end);
    LOAM_STORE(own.self, pool->results, at[0], first);
    scrub_stack();
    sem_post(&pool->idle);
    await(&pool->wake);
    assert_ptr_not_equal(cells->next, cells->end);
    node *second = loam_bump_(cells, 32);
    second->value = 2;
    LOAM_STORE(own.self, pool->results, at[1], second);
    return NULL;
}

static void collect_while_idle(struct pool *pool, struct fixture *f, void *(*idler)(void *)) {
    open_pool(pool, f, "");
    pool->results = new_array(f, 2);
    assert_true(LOAM_GLOBAL(f->self, pool->results));
    pthread_t thread = start_thread(idler, pool);
    await(&pool->idle);
    collect_every_way(f);
    loam_collect(f->self, LOAM_RELEASE);
    sem_post(&pool->wake);
    join_thread(f->self, thread);
    loam_collect(f->self, LOAM_MINOR);
    churn(f, MIB);
}

static void a_run_that_is_in_use_is_kept(struct fixture *f) {
    struct pool pool;
    collect_while_idle(&pool, f, idle_while_taking_a_cell);
    assert_node(f, pool.results->at[1], 2);
}

static void any_word_of_the_inline_allocator_keeps_its_run(struct fixture *f) {
    open_exact(f, "");
    char *cell = (char *)new_node(f, 1);
    struct allocator *allocator = &f->self->allocator;
    const run *cells = allocator_run(allocator, f->nodes, 2);
    const void *words[] = {cell - 64, cells->end + 64, cell, cells->next, cells->end, cells};
    for (size_t i = 0; i < COUNT(words); i++) {
        struct block_list kept = {NULL};
        allocator_set_aside(allocator, (uintptr_t)words[i], &kept);
        assert_int_equal(LIST_EMPTY(&kept), i < 2);
        allocator_keep(allocator, &kept);
        allocator_resume(allocator);
    }
}

/* Those of the window that it has given stay, and so does its place in it. */
static void a_window_of_holes_is_kept_or_taken_whole(struct fixture *f) {
    open_exact(f, "");
    make_holes(f, f->nodes, sizeof(node));
    struct allocator *allocator = &f->self->allocator;
    const struct space *space = allocator->space;
    run *cells = allocator_run(allocator, f->nodes, 2);
    char *given = loam_alloc(f->self, f->nodes, sizeof(node));
    if (space->checker) skip(); /* it takes no holes */
    run rest = *cells;
    char *hole = loam_take_hole_(&rest, 32);
    assert_non_null(hole);
    assert_true(hole > given + 32 && !hole[0]);

    struct block_list kept = {NULL};
    allocator_set_aside(allocator, (uintptr_t)cells->end, &kept);
    allocator_suspend(allocator);
    allocator_keep(allocator, &kept);
    assert_true(cell_at(space, given) && !cell_at(space, hole));
    allocator_resume(allocator);
    assert_true(cell_at(space, hole) && run_frontier(space, cells) == given + 32);

    allocator_suspend(allocator);
    assert_true(run_is_empty(cells) && !cell_at(space, hole));
    assert_ptr_equal(run_frontier(space, cells), given + 32);
}

int main(void) {
    static const struct test tests[] = {
        TEST(idle_threads_give_up_their_blocks, ANY),
        TEST(a_run_that_is_in_use_is_kept, ANY),
        TEST(any_word_of_the_inline_allocator_keeps_its_run, DEFAULT),
        TEST_UNDER(a_window_of_holes_is_kept_or_taken_whole, "marksweep"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
