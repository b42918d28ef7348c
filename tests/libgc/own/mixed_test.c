/* The holes that one size has left serve the others, and objects in them are like any. */
#include "isolate.h"

#include <gc/gc_mark.h>
#include <pthread.h>

enum { HOST_SIZE = 200, HOSTS = 80000, KEPT_ONE_IN = 16 };

static void **hosts;
static uintptr_t hidden_low = UINTPTR_MAX, hidden_high;

static uint32_t below(uint64_t *seed, uint32_t bound) {
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)((*seed >> 32) * bound >> 32);
}

/* Leaves 16 MiB of sparse blocks, half of them pointer-free, in a heap that should be far smaller.
 */
static NOINLINE void leave_holes(void) {
    uint64_t seed = 1;
    size_t kept = 0;
    hosts = GC_malloc(HOSTS / KEPT_ONE_IN * 2 * sizeof *hosts);
    GC_disable();
    for (size_t i = 0; i < HOSTS; i++) {
        char *host = i < HOSTS / 2 ? GC_malloc(HOST_SIZE) : GC_malloc_atomic(HOST_SIZE);
        memset(host, 0x5a, HOST_SIZE);
        if (!below(&seed, KEPT_ONE_IN)) hosts[kept++] = host;
        if (GC_HIDE_POINTER(host) < hidden_low) hidden_low = GC_HIDE_POINTER(host);
        if (GC_HIDE_POINTER(host) > hidden_high) hidden_high = GC_HIDE_POINTER(host);
    }
    GC_enable();
    GC_set_free_space_divisor(4); /* or the size would follow the clock */
    GC_gcollect_and_unmap();
}

static bool is_filled(const void *object, size_t from, size_t to, int value) {
    for (size_t i = from; i < to; i++)
        if (((const unsigned char *)object)[i] != value) return false;
    return true;
}

static void assert_hosts_intact(void) {
    for (void **host = hosts; *host; host++) {
        assert_true(is_filled(*host, 0, HOST_SIZE, 0x5a));
        assert_ptr_equal(GC_base((char *)*host + HOST_SIZE), *host);
        assert_int_equal(GC_size(*host), 208);
    }
}

static bool is_among_hosts(const void *object) {
    return GC_HIDE_POINTER(object) - hidden_low <= hidden_high - hidden_low;
}

static void larger_and_smaller_objects_fill_the_holes(void) {
    static const size_t sizes[] = {24, 100, 600, 1000};
    leave_holes();
    size_t before = GC_get_memory_use(), among = 0, made = 0;
    void **list = NULL;
    for (size_t i = 0; made < 4 * MIB; i++) {
        size_t size = sizes[i % COUNT(sizes)];
        void **object = GC_malloc(size);
        assert_true(is_filled(object, 0, size, 0));
        object[size / sizeof *object - 1] = list;
        list = object;
        made += GC_size(object);
        among += is_among_hosts(object) ? GC_size(object) : 0;
    }
    assert_in_range(among, made / 4 * 3, made);
    assert_in_range(GC_get_memory_use(), 0, before + MIB);
    GC_gcollect();
    GC_reachable_here(list);
    assert_hosts_intact();
}

/* ---- At random ---- */

enum { SLOTS = 512, STEPS = 15000 };

/* The object's last word is all that keeps its child. */
struct held {
    char *inside;
    uint32_t offset, size;
    uint8_t value;
    bool atomic;
};

static char **child_of(const struct held *held) {
    return (char **)(held->inside - held->offset + held->size) - 1;
}

static void give_child(const struct held *held) {
    if (!held->atomic) *child_of(held) = memset(GC_malloc_atomic(72), held->value, 72);
}

static void check(const struct held *held) {
    char *object = held->inside - held->offset;
    if (GC_base(held->inside) != object || GC_size(object) <= held->size ||
        GC_size(object) > 2 * held->size + 512)
        FAIL("%p of %u bytes has lost its bounds", (void *)object, held->size);
    if (!is_filled(object, 0, held->size - sizeof(void *), held->value) ||
        (!held->atomic && !is_filled(*child_of(held), 0, 72, held->value)))
        FAIL("%p of %u bytes has been overwritten", (void *)object, held->size);
}

static void hold(struct held *held, char *object, uint32_t size, uint64_t *seed) {
    held->size = size;
    held->offset = below(seed, size + 1);
    held->inside = object + held->offset;
    held->value = (uint8_t)(1 + below(seed, 255));
    memset(object, held->value, size);
    give_child(held);
}

static void make(struct held *held, uint32_t size, uint64_t *seed) {
    uint32_t way = below(seed, 32);
    size_t alignment = way < 4 ? (size_t)32 << way : 16;
    held->atomic = way >= 20;
    char *object = held->atomic ? GC_malloc_atomic(size)
                   : way < 4    ? GC_memalign(alignment, size)
                   : way == 4   ? GC_malloc_many(size)
                                : GC_malloc(size);
    if (way == 4) GC_NEXT(object) = NULL;
    if ((uintptr_t)object % alignment || (!held->atomic && !is_filled(object, 0, size, 0)))
        FAIL("%p of %u bytes is not as a new object should be", (void *)object, size);
    hold(held, object, size, seed);
}

static void *mutate(void *arg) {
    uint64_t seed = (uintptr_t)arg;
    size_t among = 0;
    struct held *table = GC_malloc(SLOTS * sizeof *table);
    for (int step = 0; step < STEPS; step++) {
        struct held *held = &table[below(&seed, 1 + below(&seed, SLOTS))];
        uint32_t size = 8 * (2 + below(&seed, 2U << below(&seed, 8))), what = below(&seed, 8);
        if (held->inside) check(held);
        if (held->inside && what == 0) {
            char *object = GC_realloc(held->inside - held->offset, size);
            if (!is_filled(object, 0, (size < held->size ? size : held->size) - 8, held->value))
                FAIL("%p has lost its contents in being resized", (void *)object);
            hold(held, object, size, &seed);
        } else if (held->inside && what < 4) {
            give_child(held);
        } else {
            if (held->inside && what == 4) GC_free(held->inside - held->offset);
            make(held, size, &seed);
        }
        among += is_among_hosts(held->inside);
    }
    if (among < STEPS / 4) FAIL("only %zu objects lay in holes", among);
    return NULL;
}

static void objects_in_holes_are_like_any(void) {
    pthread_t other;
    leave_holes();
    assert_int_equal(pthread_create(&other, NULL, mutate, (void *)2), 0);
    mutate((void *)3);
    assert_int_equal(pthread_join(other, NULL), 0);
    GC_gcollect_and_unmap();
    assert_hosts_intact();
}

static size_t finalized[2];

static void count(void *object, void *which) {
    (void)object;
    finalized[(uintptr_t)which]++;
}

static NOINLINE void make_ordered_pairs(void) {
    for (size_t made = 0, tries = 0; made < N; tries++) {
        assert_in_range(tries, 0, HOSTS);
        void **first = GC_malloc(100 * sizeof *first);
        if (!is_among_hosts(first)) continue;
        first[99] = GC_malloc(16);
        GC_register_finalizer(first, count, (void *)0, NULL, NULL);
        GC_register_finalizer(first[99], count, (void *)1, NULL, NULL);
        made++;
    }
}

static void finalizers_wait_for_all_of_an_object(void) {
    leave_holes();
    GC_disable();
    make_ordered_pairs();
    GC_enable();
    GC_gcollect();
    GC_invoke_finalizers();
    assert_most(finalized[0]);
    assert_int_equal(finalized[1], 0);
}

static void blocks_that_empty_are_as_good_as_new(void) {
    leave_holes();
    mutate((void *)4);
    memset(hosts, 0, GC_size(hosts));
    GC_gcollect_and_unmap();
    assert_in_range(GC_get_memory_use(), 0, 4 * MIB);
    hidden_low = UINTPTR_MAX, hidden_high = 0;
    leave_holes();
    mutate((void *)5);
    assert_hosts_intact();
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM(larger_and_smaller_objects_fill_the_holes),
        ONLY_LOAM(objects_in_holes_are_like_any),
        ONLY_LOAM(finalizers_wait_for_all_of_an_object),
        ONLY_LOAM(blocks_that_empty_are_as_good_as_new),
    };
    return run_isolated(tests, COUNT(tests));
}
