/* Turns bytes into a heap's options and a sequence of calls, some of them misuses.
 *
 * Each node has a number, and records the numbers of the nodes that it refers to, so a reference
 * that leads to the wrong place shows. A read of a dead node is reported by AddressSanitizer. */
#include "base/config.h"
#include "collectors/table.h"

#include <loam/loam.h>

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHOOSE(array) ((array)[next_byte() % COUNT(array)])

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Numbers are too small to be taken for addresses. */
typedef struct node {
    struct node *edges[2];
    uint64_t edge_numbers[2];
    uint64_t number, hash;
    uint64_t pins, finalizing;
} node;

enum { ROOTS = 8, KINDS = 8 };

static struct run {
    const uint8_t *next, *end;
    loam_heap *heap;
    loam_thread *self;
    loam_kind kinds[KINDS];
    node *roots[ROOTS];
    loam_weak *weaks[ROOTS];
    uint64_t key_numbers[ROOTS], value_numbers[ROOTS];
    uint64_t made;
    unsigned faults;
} run;

static unsigned next_byte(void) {
    return run.next < run.end ? *run.next++ : 0;
}

static size_t next_size(void) {
    static const size_t units[] = {0, 1, 1, 8, 16, 128, 512};
    size_t unit = CHOOSE(units);
    return unit * next_byte();
}

static node **next_root(void) {
    return &CHOOSE(run.roots);
}

static uint64_t number_of(const node *object) {
    return object ? object->number : 0;
}

static void check_node(const node *object) {
    if (!object) return;
    assert(loam_base(run.heap, &object->hash) == object);
    for (size_t i = 0; i < COUNT(object->edges); i++)
        assert(number_of(object->edges[i]) == object->edge_numbers[i]);
    assert(!object->hash || loam_hash(run.self, object) == object->hash);
}

static void count_fault(const char *message, void *data) {
    (void)message, (void)data;
    run.faults++;
}

static void expect_misuse(bool succeeded) {
    assert(!succeeded && run.faults == 1 && *loam_error());
    run.faults = 0;
}

/* ---- The calls ---- */

static node *adopt(node *object) {
    if (!object) return NULL;
    assert(!object->number && !object->edges[0] && !object->finalizing);
    object->number = ++run.made;
    return object;
}

static void allocate(void) {
    loam_kind kind = CHOOSE(run.kinds);
    node *object = adopt(loam_alloc(run.self, kind, sizeof(node) + next_size()));
    *next_root() = object;
}

static void allocate_aligned(void) {
    size_t alignment = (size_t)1 << next_byte() % 20;
    node *object = adopt(loam_alloc_aligned(run.self, CHOOSE(run.kinds), sizeof(node), alignment));
    assert((uintptr_t)object % alignment == 0);
    *next_root() = object;
}

static void allocate_many(void) {
    size_t count = next_byte() % ROOTS;
    memset(run.roots, 0, count * sizeof *run.roots);
    count = loam_alloc_many(run.self, CHOOSE(run.kinds), sizeof(node), (void **)run.roots, count);
    for (size_t i = 0; i < count; i++) adopt(run.roots[i]);
}

static void store(void) {
    node *from = *next_root(), *to = *next_root();
    unsigned how = next_byte(), edge = how % 2;
    if (!from) return;
    if (how & 2)
        assert(loam_compare_and_swap(run.self, &from->edges[edge], from->edges[edge], to));
    else
        LOAM_STORE(run.self, from, edges[edge], to);
    from->edge_numbers[edge] = number_of(to);
}

static void load(void) {
    node *from = *next_root();
    node *to = from ? CHOOSE(from->edges) : NULL;
    *next_root() = to;
}

static void copy(void) {
    node *from = *next_root(), *to = *next_root();
    if (from && to) loam_copy(run.self, to, from, offsetof(node, number));
}

static void take_hash(void) {
    node *object = *next_root();
    if (object && !object->hash) object->hash = loam_hash(run.self, object);
}

static void pin(void) {
    node *object = *next_root();
    if (object && (next_byte() % 2 ? loam_pin(run.self, object) : !!loam_retain(run.self, object)))
        object->pins++;
}

static void unpin(void) {
    node *object = *next_root();
    if (!object) return;
    bool unpinned = next_byte() % 2 ? loam_unpin(run.self, object) : loam_release(run.self, object);
    if (!object->pins) {
        expect_misuse(unpinned);
        return;
    }
    assert(unpinned);
    object->pins--;
}

static void make_weak(void) {
    node *key = *next_root(), *value = *next_root();
    size_t index = next_byte() % ROOTS;
    if (!key) return;
    run.key_numbers[index] = number_of(key);
    run.value_numbers[index] = number_of(value);
    run.weaks[index] =
        value ? loam_ephemeron_new(run.self, key, value) : loam_weak_new(run.self, key);
}

static void read_weak(void) {
    size_t index = next_byte() % ROOTS;
    void *value = NULL;
    node *key = run.weaks[index] ? loam_weak_get(run.self, run.weaks[index], &value) : NULL;
    if (!key) return;
    assert(key->number == run.key_numbers[index] && number_of(value) == run.value_numbers[index]);
    *next_root() = value ? value : key;
}

static void finalize(loam_thread *self, void *object, void *data) {
    (void)self, (void)data;
    node *dead = object;
    check_node(dead);
    assert(dead->finalizing);
    dead->finalizing = false;
    if (next_byte() % 2) *next_root() = dead;
}

/* One that is already due cannot be replaced, so each node has at most one at a time. */
static void set_finalizer(void) {
    node *object = *next_root();
    if (object && !object->finalizing)
        object->finalizing = loam_set_finalizer(run.self, object, finalize, NULL, next_byte() % 2);
}

static void run_finalizers(void) {
    loam_run_finalizers(run.self);
}

static void resize_and_free(void) {
    size_t size = next_size() + 1, new_size = next_size() + 1;
    char *bytes = loam_alloc(run.self, next_byte() % 2 ? LOAM_BYTES : LOAM_WORDS, size);
    if (!bytes) return;
    *bytes = 'x';
    bytes = loam_realloc(run.self, bytes, new_size);
    if (!bytes) return;
    assert(*bytes == 'x' && loam_size(run.heap, bytes) >= new_size);
    assert(new_size == 1 || bytes[new_size - 1] == 0);
    if (next_byte() % 2) expect_misuse(loam_free(run.self, bytes + 8));
    assert(loam_free(run.self, bytes));
    if (next_byte() % 2) expect_misuse(loam_free(run.self, bytes));
}

/* Any description is either refused or safe to trace. */
static void make_kind(void) {
    uint32_t fields[] = {next_byte(), next_byte() * 8, next_byte() * 8};
    loam_layout layout = {.fields = fields + next_byte() % 2, .tail_fields = fields + 2};
    layout.field_count = next_byte() % 3;
    layout.tail_field_count = next_byte() % 2;
    layout.tail_start = next_byte();
    layout.tail_stride = next_byte();
    unsigned flags = next_byte();
    flags |= next_byte() << 8;
    loam_kind kind = loam_kind_new(run.heap, "any", flags, next_byte() % 4 ? &layout : NULL);
    run.faults = 0;
    void *object = kind ? loam_alloc(run.self, kind, next_size()) : NULL;
    if (object) assert(loam_kind_of(run.heap, object) == kind && loam_pin(run.self, object));
}

static void ask_the_impossible(void) {
    unsigned which = next_byte();
    if (which % 4 == 0) expect_misuse(loam_alloc(run.self, which ? UINT32_MAX - which : 0, 16));
    if (which % 4 == 1) expect_misuse(loam_alloc_aligned(run.self, LOAM_BYTES, 16, which * 3));
    if (which % 4 == 2) expect_misuse(loam_pin(run.self, &which));
    if (which % 4 == 3) assert(!loam_malloc(run.self, SIZE_MAX - which / 4));
}

static void collect(void) {
    loam_collect(run.self, (loam_collection)(next_byte() % (LOAM_RELEASE + 1)));
}

static void step(void) {
    loam_step(run.self, next_byte() * 1000);
}

static void reattach(void) {
    loam_detach(run.self);
    run.self = loam_attach(run.heap);
    assert(run.self);
}

/* ---- A run ---- */

static void trace_node(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)size, (void)data;
    loam_trace_range(tracer, object, sizeof(((node *)NULL)->edges));
}

static void open_heap(void) {
    static const char *const paces[] = {"", "stress=1", "stress=7", "nursery=64k", "pause=100us"};
    static const char *const extras[] = {"", "verify", "tags=0", "max-heap=1m", "trigger=10%"};
    static const unsigned flags[KINDS - 2] = {0,
                                              LOAM_MOVABLE,
                                              LOAM_BARRIERED,
                                              LOAM_BARRIERED | LOAM_MOVABLE,
                                              LOAM_BARRIERED | LOAM_MOVABLE | LOAM_TENURED,
                                              LOAM_CONSERVATIVE | LOAM_BARRIERED};
    const char *collector = collector_names[next_byte() % COLLECTOR_COUNT], *pace = CHOOSE(paces);
    char options[160];
    (void)snprintf(options, sizeof options, "stacks=off statics=off max-heap=8m collector=%s %s %s",
                   collector, pace, CHOOSE(extras));
    run.heap = loam_heap_create(options);
    assert(run.heap);
    run.self = loam_attach(run.heap);
    loam_on_fault(run.heap, count_fault, NULL);
    for (size_t i = 0; i < COUNT(flags); i++)
        run.kinds[i] = LOAM_KIND(run.heap, flags[i], node, edges[0], edges[1]);
    run.kinds[KINDS - 2] = loam_kind_new_traced(run.heap, "traced", LOAM_MOVABLE, trace_node, NULL);
    run.kinds[KINDS - 1] = LOAM_WORDS;
    assert(loam_add_roots(run.self, run.roots, sizeof run.roots, 0));
    assert(loam_add_roots(run.self, run.weaks, sizeof run.weaks, 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void (*const calls[])(void) = {allocate,
                                          allocate,
                                          allocate_aligned,
                                          allocate_many,
                                          store,
                                          store,
                                          load,
                                          copy,
                                          take_hash,
                                          pin,
                                          unpin,
                                          make_weak,
                                          read_weak,
                                          set_finalizer,
                                          run_finalizers,
                                          resize_and_free,
                                          make_kind,
                                          ask_the_impossible,
                                          collect,
                                          step,
                                          reattach};
    unsetenv("LOAM_OPTIONS");
    run = (struct run){.next = data, .end = data + size};
    open_heap();
    while (run.next < run.end) {
        CHOOSE(calls)();
        for (size_t i = 0; i < ROOTS; i++) check_node(run.roots[i]);
        assert(run.faults == 0);
    }
    loam_heap_destroy(run.heap);
    return 0;
}
