/* The sequences of docs/compilers.md, carried out with nothing but what loam_get_fast_paths() says.
 */
#include "support/objects.h"

#include <loam/compiler.h>

#include <string.h>

static loam_fast_paths paths;
static size_t slow_allocations;

#define AT(type, base, offset) (*(type volatile *)((char *)(base) + (offset)))

static node *allocate(loam_thread *self, loam_kind kind, size_t size) {
    size_t granules = (size + paths.granule - 1) / paths.granule;
    size_t index = (size_t)kind * paths.runs_per_kind + granules;
    if (index < AT(size_t, self, paths.thread.run_count)) {
        char *run = AT(char *, self, paths.thread.runs) + index * paths.run.size;
        char *cell = AT(char *, run, paths.run.next);
        if (cell != AT(char *, run, paths.run.end)) {
            AT(char *, run, paths.run.next) = cell + granules * paths.granule;
            return (node *)(void *)cell;
        }
    }
    slow_allocations++;
    return paths.allocate(self, kind, size);
}

static void store(loam_thread *self, void *slot, void *value) {
    assert_int_equal(AT(uint32_t, self, paths.thread.diverted) != 0,
                     paths.stores == LOAM_STORES_CALL);
    if (paths.stores == LOAM_STORES_CALL) {
        paths.store(self, slot, value);
        return;
    }
    __atomic_store_n((void **)slot, value, __ATOMIC_RELAXED); /* a marker may be reading it */
    if (paths.stores == LOAM_STORES_PLAINLY) return;
    size_t granule =
        ((uintptr_t)slot - AT(uintptr_t, self, paths.thread.heap_start)) / paths.granule;
    const uint64_t *bits = AT(uint64_t *, self, paths.thread.unlogged);
    if (granule < AT(size_t, self, paths.thread.barrier_granules) &&
        __atomic_load_n(&bits[granule / 64], __ATOMIC_RELAXED) >> granule % 64 & 1)
        paths.log(self, slot);
}

static void enter(loam_thread *self, void *local, void *variable) {
    AT(void *, local, paths.local.outer) = AT(void *, self, paths.thread.locals);
    AT(void *, local, paths.local.slot) = variable;
    AT(void *, local, paths.local.thread) = self;
    AT(void *, self, paths.thread.locals) = local;
}

/* The list grows at its end, so each store is of a young node into an older one. */
static void code_that_is_emitted_for_one_heap_is_right_there(struct fixture *f) {
    enum { LENGTH = 3000, GARBAGE = 8 };
    void *locals[2][4];
    node *volatile first = NULL, *volatile last = NULL;
    open_exact(f, "signals=off,verify,nursery=128k,pause=1ms");
    loam_get_fast_paths(f->heap, &paths, sizeof paths);
    assert_true(paths.polls && paths.local.size <= sizeof *locals);
    enter(f->self, locals[0], (void *)&first);
    enter(f->self, locals[1], (void *)&last);
    slow_allocations = 0;
    first = last = new_node(f, LENGTH);
    for (long value = LENGTH - 1; value > 0; value--) {
        for (int i = 0; i < GARBAGE; i++)
            assert_null(allocate(f->self, f->nodes, sizeof(node))->next);
        node *next = allocate(f->self, f->nodes, sizeof *next);
        next->value = value;
        store(f->self, &last->next, next);
        last = next;
    }
    collect_every_way(f);
    assert_list(f, first, LENGTH);
    assert_in_range(slow_allocations, 1, LENGTH * GARBAGE); /* scattered holes take the call */
    AT(void *, f->self, paths.thread.locals) = AT(void *, locals[0], paths.local.outer);
    assert_int_equal(survivors(f), 0);
}

static void *collect_once(void *shared) {
    struct fixture own = attach_to(shared);
    loam_collect(own.self, LOAM_FULL);
    return NULL;
}

static void a_poll_lets_another_thread_collect(struct fixture *f) {
    open_exact(f, "signals=off");
    loam_get_fast_paths(f->heap, &paths, sizeof paths);
    pthread_t thread = start_thread(collect_once, f);
    const uint32_t *wanted = (uint32_t *)((char *)f->self + paths.thread.stop_wanted);
    while (!__atomic_load_n(wanted, __ATOMIC_RELAXED)) continue; /* the slow path orders the rest */
    paths.poll(f->self);
    assert_int_equal(stats_of(f).collections, 1);
    join_thread(f->self, thread);
}

static void a_heap_with_no_barrier_says_so_in_as_much_as_is_asked(struct fixture *f) {
    open_exact(f, "");
    memset(&paths, 0xff, sizeof paths);
    loam_get_fast_paths(f->heap, &paths, offsetof(loam_fast_paths, granule));
    assert_int_equal(paths.stores, LOAM_STORES_PLAINLY);
    assert_int_equal(paths.polls, THREAD_SANITIZER);
    assert_int_equal(paths.granule, UINT32_MAX);
}

int main(void) {
    static const struct test tests[] = {
        TEST(code_that_is_emitted_for_one_heap_is_right_there, ANY),
        TEST(a_poll_lets_another_thread_collect, DEFAULT),
        TEST_UNDER(a_heap_with_no_barrier_says_so_in_as_much_as_is_asked, "marksweep"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
