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
    uint64_t pins, finalizing, destroyed;
} node;

/* A weak slot and an ephemeron, with the numbers of what was put there. */
typedef struct entry {
    node *weak, *key, *value;
    uint64_t key_number, value_number;
} entry;

enum { ROOTS = 8, KINDS = 11, TABLE_KINDS = 4, FIBERS = 4 };

static struct run {
    const uint8_t *next, *end;
    loam_heap *heap;
    loam_thread *self;
    loam_kind kinds[KINDS];
    node *roots[ROOTS];
    loam_weak *weaks[ROOTS];
    uint64_t key_numbers[ROOTS], value_numbers[ROOTS];
    entry *table; /* of `table_length` */
    size_t table_length;
    loam_kind table_kinds[TABLE_KINDS];
    node *watched; /* no root: the hook after marking keeps it right */
    uint64_t watched_number;
    uint64_t made;
    unsigned faults, disabled, fibers;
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

static void set_ephemeron(void) {
    size_t index = next_byte() % ROOTS;
    node *value = *next_root();
    bool set = loam_ephemeron_set(run.self, run.weaks[index], value);
    if (run.faults) expect_misuse(set);
    if (set) run.value_numbers[index] = number_of(value);
}

static void resize_table(void) {
    size_t length = 1 + next_size() / 64;
    loam_kind kind = CHOOSE(run.table_kinds);
    entry *table = run.table && next_byte() % 4
                       ? loam_realloc(run.self, run.table, length * sizeof(entry))
                       : loam_alloc(run.self, kind, length * sizeof(entry));
    if (!table) return;
    run.table = table;
    run.table_length = length;
}

static entry *next_entry(void) {
    return run.table ? &run.table[next_size() % run.table_length] : NULL;
}

static void write_entry(void) {
    entry *at = next_entry();
    node *key = *next_root(), *value = key ? *next_root() : NULL;
    if (!at) return;
    LOAM_STORE(run.self, at, weak, key);
    LOAM_STORE(run.self, at, value, NULL);
    LOAM_STORE(run.self, at, key, key);
    LOAM_STORE(run.self, at, value, value);
    at->key_number = number_of(key);
    at->value_number = number_of(value);
}

static void read_entry(void) {
    entry *at = next_entry();
    if (!at) return;
    node *weak = loam_weak_load(run.self, &at->weak), *key = loam_weak_load(run.self, &at->key);
    assert(!weak || weak == key);
    if (!key) return;
    assert(key->number == at->key_number && number_of(at->value) == at->value_number);
    *next_root() = next_byte() % 2 ? key : at->value;
}

static void follow_watched(loam_heap *heap, loam_collection what, void *data) {
    (void)what, (void)data;
    run.watched = loam_survivor(heap, run.watched);
}

static void watch(void) {
    node **root = next_root(), *before = run.watched;
    assert(!before || before->number == run.watched_number);
    run.watched = *root;
    run.watched_number = number_of(*root);
    *root = before;
    loam_on_marked(run.heap, follow_watched, NULL);
}

static bool check_if_node(void *object, loam_kind kind, size_t size, void *data) {
    (void)data;
    assert(loam_size(run.heap, object) == size);
    for (size_t i = 0; i < KINDS; i++) {
        if (kind != run.kinds[i] || kind == LOAM_WORDS) continue;
        check_node(object);
        if (next_byte() % 8 == 0) *next_root() = object;
    }
    return next_byte() % 16 != 1;
}

static void walk(void) {
    loam_walk(run.self, check_if_node, NULL);
}

/* The fiber never runs, and is freed with its owner or with the heap. */
static void make_fiber(void) {
    static char stacks[FIBERS][256];
    loam_fiber *fiber =
        run.fibers < FIBERS ? loam_fiber_new(run.self, stacks[run.fibers++], 256) : NULL;
    if (fiber) assert(loam_fiber_set_owner(run.self, fiber, *next_root()));
}

static void control(void) {
    static const char *const tunings[] = {"growth=1.1",  "growth=4",  "nursery=64k", "nursery=auto",
                                          "pause=100us", "markers=2", "max-heap=2m", "max-heap=8m",
                                          "trigger=5%",  "stacks=on"};
    unsigned which = next_byte() % 6;
    if (which == 0) run.disabled += loam_disable(run.self);
    if (which == 1 && !run.disabled) expect_misuse(loam_enable(run.self));
    if (which == 1 && run.disabled) run.disabled -= loam_enable(run.self);
    if (which == 2) loam_set_options(run.self, CHOOSE(tunings));
    if (which == 3)
        loam_report_external(run.self,
                             (ptrdiff_t)((size_t)(int8_t)next_byte() << next_byte() % 64));
    if (which == 4) loam_collect_step(run.self, next_byte() * 1000);
    if (which == 5) loam_finalize_all(run.self);
}

static void destroy(loam_thread *self, void *object, void *data) {
    (void)self, (void)data;
    node *dead = object;
    check_node(dead);
    assert(dead->number && !dead->destroyed);
    dead->destroyed = true;
    if (next_byte() % 2) *next_root() = dead;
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
        object->finalizing = loam_set_finalizer(run.self, object, finalize, NULL, next_byte() % 3);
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

static void make_kind_of_fields(void) {
    loam_field fields[3];
    for (loam_field *field = fields; field < fields + COUNT(fields); field++) {
        *field = (loam_field){.offset = next_byte() % 32 * 4};
        field->role = next_byte() % 5;
        if (next_byte() % 2) continue;
        field->tag_offset = next_byte();
        field->tag_mask = (uint8_t)next_byte();
        field->last_tag = (uint8_t)next_byte();
    }
    unsigned flags = next_byte() % 8;
    size_t count = next_byte() % 4, start = next_byte() % 32 * 4;
    loam_kind kind =
        loam_kind_new_fields(run.heap, "any", flags, fields, count, start, next_byte() % 32 * 4);
    void *object = kind ? loam_alloc(run.self, kind, next_size()) : NULL;
    if (object) assert(loam_pin(run.self, object));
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

static void trace_part_of_node(loam_tracer *tracer, void *object, size_t size, size_t from,
                               size_t to, void *data) {
    (void)to;
    if (from < sizeof(((node *)NULL)->edges)) trace_node(tracer, object, size, data);
}

static void make_runtimes_kinds(loam_kind *kinds) {
    static const loam_field edges[] = {{.offset = 0}, {.offset = sizeof(void *)}};
    static const loam_field slots[] = {
        {.offset = offsetof(entry, weak), .role = LOAM_WEAK},
        {.offset = offsetof(entry, key), .role = LOAM_KEY},
        {.offset = offsetof(entry, value), .role = LOAM_VALUE_OF_KEY}};
    unsigned usual = LOAM_BARRIERED | LOAM_MOVABLE;
    kinds[0] = loam_kind_new_fields(run.heap, "fields", usual, edges, COUNT(edges), 0, 0);
    kinds[1] = loam_kind_new_ranged(run.heap, "ranged", usual, trace_part_of_node, NULL);
    kinds[2] = LOAM_KIND(run.heap, usual, node, edges[0], edges[1]);
    if (next_byte() % 2) assert(loam_set_destructor(run.heap, kinds[2], destroy, NULL));
    for (unsigned i = 0; i < TABLE_KINDS; i++)
        run.table_kinds[i] = loam_kind_new_fields(
            run.heap, "table", (i % 2 ? usual : LOAM_MOVABLE) | (i / 2 ? LOAM_WEAK_LOADS : 0),
            slots, COUNT(slots), 0, sizeof(entry));
}

static void open_heap(void) {
    static const char *const paces[] = {"", "stress=1", "stress=7", "nursery=64k", "pause=100us"};
    static const char *const extras[] = {"", "verify", "tags=0", "max-heap=1m", "trigger=10%"};
    static const unsigned flags[] = {0,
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
    make_runtimes_kinds(&run.kinds[COUNT(flags)]);
    run.kinds[KINDS - 2] = loam_kind_new_traced(run.heap, "traced", LOAM_MOVABLE, trace_node, NULL);
    run.kinds[KINDS - 1] = LOAM_WORDS;
    assert(loam_add_roots(run.self, run.roots, sizeof run.roots, 0));
    assert(LOAM_GLOBAL(run.self, run.table));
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
                                          reattach,
                                          set_ephemeron,
                                          resize_table,
                                          write_entry,
                                          read_entry,
                                          watch,
                                          walk,
                                          make_fiber,
                                          control,
                                          make_kind_of_fields};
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
