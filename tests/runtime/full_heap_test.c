/* A full heap gives up after a few collections, whatever has filled it. */
#include "support/objects.h"

#include "os/os.h"

#include <sys/resource.h>
#include <sys/wait.h>

/* Adds nodes of a size to the list until there is no room, and returns their number. */
static long fill(struct fixture *f, loam_kind kind, size_t size, node **list) {
    long length = 0;
    for (node *head; (head = loam_alloc(f->self, kind, size)); *list = head) {
        head->value = ++length;
        LOAM_INIT(f->self, head, next, *list);
    }
    return length;
}

static bool count_call(loam_thread *self, size_t size, void *calls) {
    (void)self;
    (void)size;
    ++*(size_t *)calls;
    return false;
}

static void a_slow_leak_ends_in_null_after_few_collections(struct fixture *f) {
    open_exact(f, "max-heap=2m");
    size_t calls = 0;
    loam_on_exhaustion(f->heap, count_call, &calls);
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    long length = 0;
    for (node *head; (head = loam_alloc(f->self, f->nodes, 256));) {
        if (++length % 4) continue;
        head->value = length / 4;
        LOAM_INIT(f->self, head, next, list);
        list = head;
    }
    assert_int_equal(calls, 1);
    assert_in_range(stats_of(f).full_collections, 1, 100);
    assert_in_range(length / 4 * 256, 7 * MIB / 4, 2 * MIB);
    assert_list(f, list, length / 4);
}

/* Half of the heap is free, but all except one page of that is in holes of the wrong size. */
static void a_fragmented_heap_does_not_collect_for_every_few_objects(struct fixture *f) {
    open_exact(f, "max-heap=2m");
    void *spare = loam_alloc(f->self, LOAM_BYTES, KIB);
    node *list = NULL;
    LOAM_LOCAL(f->self, spare);
    LOAM_LOCAL(f->self, list);
    fill(f, LOAM_KIND(f->heap, LOAM_BARRIERED, node, next), 256, &list);
    for (node *each = list; each && each->next; each = each->next)
        LOAM_STORE(f->self, each, next, each->next->next);
    spare = NULL;
    uint64_t before = stats_of(f).full_collections;
    for (int i = 0; i < 1000 && loam_alloc(f->self, LOAM_BYTES, KIB); i++) continue;
    assert_in_range(stats_of(f).full_collections - before, 1, 20);
    list = NULL;
    churn(f, 4 * MIB);
}

/* No block is free, so there is nowhere to copy to. */
static void holes_among_movable_objects_make_room_for_a_large_one(struct fixture *f) {
    open_exact(f, "max-heap=2m");
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    long kept = 0, length = fill(f, f->nodes, 256, &list);
    for (node *each = list; each; each = each->next, kept++) {
        each->value = (length + 1) / 2 - kept;
        if (each->next) LOAM_STORE(f->self, each, next, each->next->next);
    }
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 768 * KIB));
    churn(f, 4 * MIB);
    assert_list(f, list, kept);
}

static void refusals_do_not_linger_once_there_is_room(struct fixture *f) {
    open_exact(f, "max-heap=2m");
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    long length = fill(f, f->nodes, 256, &list);
    for (int i = 0; i < 8; i++) assert_null(loam_alloc(f->self, LOAM_BYTES, MIB));
    for (long i = 0; i < length / 8; i++) list = list->next;
    for (int i = 0; i < 20000; i++) assert_non_null(loam_alloc(f->self, f->nodes, 256));
}

enum { NO_LIMIT = 77 }; /* qemu-user ignores limits on memory */

struct limited {
    struct fixture *f;
    int resource;
};

/* The objects are large and hardly touched, so that the test needs little real memory. */
static int fill_under_limit(void *arg) {
    const struct limited *limited = arg;
    struct fixture *f = limited->f;
    const rlim_t limit = 600000 * KIB;
    struct rlimit set = {limit, limit};
    setrlimit(limited->resource, &set);
    if (getrlimit(limited->resource, &set) != 0 || set.rlim_cur != limit) return NO_LIMIT;
    open_scanned(f, "huge-pages=off");
    node *list = new_list(f, NODES_IN(MIB));
    LOAM_LOCAL(f->self, list);
    array *pieces = new_array(f, 600);
    loam_kind raw = loam_kind_new(f->heap, "raw", LOAM_UNZEROED, NULL);
    size_t count = 0;
    for (void *piece; (piece = loam_alloc(f->self, raw, MIB)); count++)
        LOAM_STORE(f->self, pieces, at[count], piece);
    assert_mentions(loam_error(), "out of memory");
    assert_in_range(count, 200, 600);
    assert_in_range(stats_of(f).full_collections, 1, 100);
    for (size_t i = 0; i < count / 2; i++) LOAM_STORE(f->self, pieces, at[i], NULL);
    for (size_t i = 0; i < 2 * count; i++) assert_non_null(loam_alloc(f->self, raw, MIB));
    assert_list(f, list, NODES_IN(MIB));
    return 0;
}

static void fill_in_child(struct fixture *f, int resource) {
    if (LOAM_SANITIZED) skip(); /* a sanitizer's shadow alone is larger than the limit */
    int status = status_of_child(fill_under_limit, &(struct limited){f, resource});
    if (WIFEXITED(status) && WEXITSTATUS(status) == NO_LIMIT) skip();
    assert_int_equal(status, 0);
}

static void a_heap_fills_and_empties_under_ulimit_v(struct fixture *f) {
    fill_in_child(f, RLIMIT_AS);
}

static void a_heap_fills_and_empties_under_ulimit_d(struct fixture *f) {
    fill_in_child(f, RLIMIT_DATA);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_slow_leak_ends_in_null_after_few_collections, ANY),
        TEST(a_fragmented_heap_does_not_collect_for_every_few_objects, ANY),
        TEST(holes_among_movable_objects_make_room_for_a_large_one, MOVES),
        TEST(refusals_do_not_linger_once_there_is_room, ANY),
        TEST(a_heap_fills_and_empties_under_ulimit_v, ANY),
        TEST(a_heap_fills_and_empties_under_ulimit_d, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
