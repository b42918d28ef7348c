/* Everything here keeps its references in handles, so it works with and without stack scanning. */
#include "objects.h"

#include <string.h>

node *new_node_of(struct fixture *f, loam_kind kind, intptr_t value) {
    node *object = loam_alloc(f->self, kind, sizeof *object);
    if (object)
        object->value = value;
    else
        fail_msg("%s", loam_error());
    return object;
}

node *new_node(struct fixture *f, intptr_t value) {
    return new_node_of(f, f->nodes, value);
}

array *new_array(struct fixture *f, size_t length) {
    array *object = loam_alloc(f->self, f->arrays, sizeof *object + length * sizeof(void *));
    if (object)
        object->length = length;
    else
        fail_msg("%s", loam_error());
    return object;
}

node *new_list_of(struct fixture *f, loam_kind kind, long length) {
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    for (long value = 1; value <= length; value++) {
        node *head = new_node_of(f, kind, value);
        LOAM_INIT(f->self, head, next, list);
        list = head;
    }
    return list;
}

node *new_list(struct fixture *f, long length) {
    return new_list_of(f, f->nodes, length);
}

bool list_is_whole(const node *list, long length) {
    for (; length > 0; length--, list = list->next)
        if (!list || list->value != length) return false;
    return list == NULL;
}

void assert_node(struct fixture *f, const node *object, intptr_t value) {
    assert_non_null(object);
    assert_ptr_equal(loam_base(f->heap, object), object);
    assert_int_equal(object->value, value);
}

void assert_list(struct fixture *f, const node *list, long length) {
    for (; length > 0; length--, list = list->next) assert_node(f, list, length);
    assert_null(list);
}

void make_holes(struct fixture *f, loam_kind kind, size_t size) {
    for (int i = 0; i < 256; i++) {
        void *object = memset(loam_alloc(f->self, kind, size), 0, size);
        if (i % 2)
            assert_true(loam_pin(f->self, object));
        else
            *(char *)object = 1; /* too small for a reference, and has to be zeroed again */
    }
    loam_collect(f->self, LOAM_FULL);
}

void churn(struct fixture *f, size_t bytes) {
    for (size_t done = 0; done < bytes; done += 32) new_node(f, -1);
}

loam_stats stats_of(struct fixture *f) {
    loam_stats stats;
    loam_get_stats(f->heap, &stats, sizeof stats);
    return stats;
}

uint64_t survivors(struct fixture *f) {
    loam_collect(f->self, LOAM_FULL);
    return stats_of(f).live_objects;
}

void collect_every_way(struct fixture *f) {
    static const loam_collection each[] = {LOAM_MINOR, LOAM_MINOR, LOAM_FULL, LOAM_RELEASE};
    for (size_t i = 0; i < COUNT(each); i++) {
        loam_collect(f->self, each[i]);
        churn(f, 128 * KIB);
    }
}

void trace_node(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)size;
    node *traced = object;
    /* Relaxed: a tally, which is read after the collection. */
    if (data) __atomic_fetch_add((size_t *)data, 1, __ATOMIC_RELAXED);
    loam_trace(tracer, &traced->next);
    loam_trace(tracer, &traced->other);
}

loam_kind counting_kind(struct fixture *f, unsigned flags, size_t *count) {
    loam_kind kind = loam_kind_new_traced(f->heap, "counted", LOAM_BARRIERED | LOAM_MOVABLE | flags,
                                          trace_node, count);
    assert_int_not_equal(kind, 0);
    return kind;
}

void count_finalized(loam_thread *self, void *object, void *data) {
    (void)self;
    (void)object;
    ++*(size_t *)data;
}

NOINLINE uintptr_t hide(const void *object) {
    return ~(uintptr_t)object;
}

NOINLINE void *reveal(uintptr_t hidden) {
    return (void *)~hidden;
}

NOINLINE __attribute__((no_sanitize_address)) void scrub_stack(void) {
    char below[32 * KIB];
    explicit_bzero(below, sizeof below);
}

struct fixture attach_to(const struct fixture *f) {
    struct fixture own = {.heap = f->heap, .nodes = f->nodes, .arrays = f->arrays};
    own.self = loam_attach(f->heap);
    return own;
}

pthread_t start_thread(void *(*fn)(void *), void *arg) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, fn, arg), 0);
    return thread;
}

static void *join(void *thread) {
    void *result = NULL;
    pthread_join(*(pthread_t *)thread, &result);
    return result;
}

void *join_thread(loam_thread *self, pthread_t thread) {
    return loam_blocking(self, join, &thread);
}

static void *wait_at(void *barrier) {
    pthread_barrier_wait(barrier);
    return NULL;
}

void meet(loam_thread *self, pthread_barrier_t *barrier) {
    loam_blocking(self, wait_at, barrier);
}

void churn_old(struct fixture *f, size_t bytes) {
    node *list = new_list(f, (long)(bytes / 32));
    LOAM_LOCAL(f->self, list);
    LOAM_STORE(f->self, list, other, list); /* so that counting does not free it either */
    loam_collect(f->self, LOAM_MINOR);
}

void start_cycle(struct fixture *f) {
    for (int tries = 0; !loam_step(f->self, 1); tries++) {
        assert_in_range(tries, 0, 10000);
        churn_old(f, 64 * KIB);
    }
}

void finish_cycle(struct fixture *f) {
    while (loam_step(f->self, 1000000)) continue;
}
