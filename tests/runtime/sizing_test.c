/* How large the heap grows, when it is collected, and what happens when it is full. */
#include "support/objects.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void a_small_program_keeps_a_small_heap(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, NODES_IN(256 * KIB));
    LOAM_LOCAL(f->self, list);
    churn(f, 64 * MIB);
    assert_in_range(stats_of(f).peak_heap_bytes, 256 * KIB, 16 * MIB);
    assert_in_range(stats_of(f).allocated_bytes, 64 * MIB, 66 * MIB);
}

static void min_heap_puts_off_collection(struct fixture *f) {
    open_exact(f, "min-heap=64m");
    churn(f, 24 * MIB);
    assert_int_equal(stats_of(f).collections, 0);
    churn(f, 48 * MIB);
    assert_int_not_equal(stats_of(f).collections, 0);
}

static void max_heap_is_never_passed(struct fixture *f) {
    open_exact(f, "max-heap=8m");
    node *list = new_list(f, NODES_IN(3 * MIB));
    LOAM_LOCAL(f->self, list);
    for (int i = 0; i < 20; i++) {
        new_list(f, NODES_IN(MIB / 2));
        assert_non_null(loam_alloc(f->self, LOAM_BYTES, MIB / 2));
    }
    assert_in_range(stats_of(f).peak_heap_bytes, 3 * MIB, 8 * MIB);
    assert_true(list_is_whole(list, NODES_IN(3 * MIB)));
}

/* Like a game that asks for a minor collection in each frame, long before the nursery is full. */
static void frequent_minors_and_steps_do_not_put_off_full_collections(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, NODES_IN(MIB));
    LOAM_LOCAL(f->self, list);
    for (int frame = 0; frame < 768; frame++) churn_old(f, 64 * KIB);
    assert_in_range(stats_of(f).peak_heap_bytes, MIB, 24 * MIB);
    for (int frame = 0; frame < 768; frame++) {
        churn_old(f, 64 * KIB);
        loam_step(f->self, 1);
    }
    assert_in_range(stats_of(f).peak_heap_bytes, MIB, 24 * MIB);
}

static loam_stats stats_with_live_data(struct fixture *f, const char *options) {
    open_exact(f, options);
    node *list = new_list(f, NODES_IN(8 * MIB));
    LOAM_LOCAL(f->self, list);
    churn(f, 48 * MIB);
    return stats_of(f);
}

static void growth_sets_the_heap_size_over_live_data(struct fixture *f) {
    assert_in_range(stats_with_live_data(f, "growth=1.5").peak_heap_bytes, 11 * MIB, 14 * MIB);
    assert_in_range(stats_with_live_data(f, "growth=4").peak_heap_bytes, 30 * MIB, 34 * MIB);
}

static size_t allocated_before_collection(struct fixture *f, const char *options) {
    open_exact(f, options);
    size_t bytes = 0;
    for (; stats_of(f).collections == 0; bytes += 16 * KIB) churn(f, 16 * KIB);
    return bytes;
}

static void trigger_collects_at_a_share_of_the_heap(struct fixture *f) {
    assert_in_range(allocated_before_collection(f, "min-heap=16m,max-heap=16m,trigger=50%"),
                    7 * MIB, 9 * MIB);
    assert_in_range(allocated_before_collection(f, "min-heap=16m,max-heap=16m"), 15 * MIB,
                    17 * MIB);
}

static void nursery_sets_the_bytes_between_minors(struct fixture *f) {
    open_exact(f, "nursery=512k");
    churn(f, 8 * MIB);
    assert_in_range(stats_of(f).collections, 12, 20);
}

/* Adds nodes to the list until there is no room, and returns their number. */
static long exhaust(struct fixture *f, node **list) {
    long length = 0;
    for (node *head; (head = loam_alloc(f->self, f->nodes, sizeof *head)); *list = head) {
        head->value = ++length;
        LOAM_INIT(f->self, head, next, *list);
    }
    return length;
}

static void exhaustion_returns_null_and_passes(struct fixture *f) {
    open_exact(f, "max-heap=4m");
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    long length = exhaust(f, &list);
    assert_mentions(loam_error(), "out of memory");
    assert_in_range(length, NODES_IN(3 * MIB / 2), NODES_IN(4 * MIB));
    loam_collect(f->self, LOAM_RELEASE);
    assert_true(list_is_whole(list, length));
    list = NULL;
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, MIB));
}

struct reserve {
    node *list;
    size_t calls, size;
    bool give_up;
};

static bool drop_reserve(loam_thread *self, size_t size, void *data) {
    struct reserve *reserve = data;
    reserve->calls++;
    reserve->size = size;
    if (reserve->give_up) return false;
    reserve->list = NULL;
    loam_collect(self, LOAM_FULL);
    return loam_alloc(self, LOAM_BYTES, 16) != NULL;
}

static void the_exhaustion_hook_may_make_room(struct fixture *f) {
    open_exact(f, "max-heap=4m");
    struct reserve reserve = {.give_up = true};
    LOAM_LOCAL(f->self, reserve.list);
    loam_on_exhaustion(f->heap, drop_reserve, &reserve);
    exhaust(f, &reserve.list);
    assert_int_equal(reserve.calls, 1);
    reserve.give_up = false;
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 3 * MIB / 2));
    assert_int_equal(reserve.calls, 2);
    assert_int_equal(reserve.size, 3 * MIB / 2);
    assert_null(loam_alloc(f->self, LOAM_BYTES, 8 * MIB));
    assert_in_range(reserve.calls, 2, 3);
}

enum { SPIKE_PIECES = 48 };

static size_t resident_bytes(char *const *pieces) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = 0;
    unsigned char resident[MIB / 4096];
    for (size_t i = 0; i < SPIKE_PIECES; i++) {
        if (mincore(pieces[i], MIB, resident) != 0) continue; /* no longer even mapped */
        for (size_t j = 0; j < MIB / page; j++) bytes += (resident[j] & 1) * page;
    }
    return bytes;
}

static void make_spike(struct fixture *f, char **pieces) {
    memset(pieces, 0, SPIKE_PIECES * sizeof *pieces);
    assert_true(loam_add_roots(f->self, pieces, SPIKE_PIECES * sizeof *pieces, 0));
    for (size_t i = 0; i < SPIKE_PIECES; i++)
        pieces[i] = memset(loam_alloc(f->self, LOAM_BYTES, MIB), 1, MIB);
    loam_collect(f->self, LOAM_FULL);
    assert_int_equal(resident_bytes(pieces), SPIKE_PIECES * MIB);
    assert_true(loam_remove_roots(f->self, pieces));
}

static void release_gives_free_memory_back(struct fixture *f) {
    open_exact(f, "");
    char *pieces[SPIKE_PIECES];
    make_spike(f, pieces);
    loam_collect(f->self, LOAM_RELEASE);
    assert_in_range(stats_of(f).heap_bytes, 0, MIB);
    assert_in_range(resident_bytes(pieces), 0, MIB);
}

static void memory_goes_back_unprompted_after_a_spike(struct fixture *f) {
    open_exact(f, "");
    char *pieces[SPIKE_PIECES];
    make_spike(f, pieces);
    /* Where pauses are slow, the heap keeps 8 MiB of room, a copy reserve, and an eighth more. */
    for (size_t garbage = 0; resident_bytes(pieces) > 24 * MIB || stats_of(f).heap_bytes > 32 * MIB;
         garbage += MIB) {
        assert_in_range(garbage, 0, 2048 * MIB);
        for (int i = 0; i < 1024; i++) assert_non_null(loam_alloc(f->self, LOAM_BYTES, KIB));
    }
}

/* Buffers of many sizes, a few of which are kept a while, so that the live data wavers. */
static void pages_are_not_given_back_only_to_be_taken_again(struct fixture *f) {
    open_exact(f, "");
    loam_kind buffers = loam_kind_new(f->heap, "buffer", LOAM_UNZEROED, NULL);
    array *kept = new_array(f, 128);
    LOAM_LOCAL(f->self, kept);
    size_t allocated = 0, taken = 0, before = 0;
    for (uint64_t turn = 0, random = 1; turn < 4000; turn++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        size_t size = (40 * KIB << (random >> 32) % 5) + (random >> 40) % (40 * KIB);
        void *buffer = loam_alloc(f->self, buffers, size);
        assert_non_null(buffer);
        if (turn % 3 == 0)
            LOAM_STORE(f->self, kept, at[(random >> 50) % (turn % 2 ? 8 : 128)], buffer);
        if (turn % 256 == 0) finish_cycle(f);
        size_t now = stats_of(f).heap_bytes;
        allocated += size;
        taken += now > before ? now - before : 0;
        before = now;
    }
    assert_in_range(taken, 0, stats_of(f).peak_heap_bytes + allocated / 50);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_small_program_keeps_a_small_heap, ANY),
        TEST_UNDER(min_heap_puts_off_collection, "marksweep"),
        TEST_UNDER(min_heap_puts_off_collection, "semispace"),
        TEST(frequent_minors_and_steps_do_not_put_off_full_collections, GENERATIONS),
        TEST_UNDER(frequent_minors_and_steps_do_not_put_off_full_collections, "incremental"),
        TEST(max_heap_is_never_passed, ANY),
        TEST_UNDER(growth_sets_the_heap_size_over_live_data, "marksweep"),
        TEST_UNDER(trigger_collects_at_a_share_of_the_heap, "marksweep"),
        TEST(nursery_sets_the_bytes_between_minors, GENERATIONS),
        TEST(exhaustion_returns_null_and_passes, ANY),
        TEST(the_exhaustion_hook_may_make_room, ANY),
        TEST(release_gives_free_memory_back, ANY),
        TEST(memory_goes_back_unprompted_after_a_spike, ANY),
        TEST(pages_are_not_given_back_only_to_be_taken_again, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
