/* What an interpreter asks of a collector, one shape a run: `interpreter SHAPE`.
 *
 * No other memory manager has these calls, so the peers are Loam's own collectors. Each shape
 * checks what it reads back, and its checksum does not depend on when collections come. */
#include "backends/loam.h"

static mem *self;

/* A value with its tag beside it. */
enum { NOTHING, INTEGER, OBJECT };

typedef struct value {
    union {
        uint64_t integer;
        struct value *object;
    } as;
    uint8_t tag;
} value;

static loam_kind values_kind;

static value *new_values(size_t count) {
    return loam_alloc(self, values_kind, count * sizeof(value));
}

static void set_integer(value *to, uint64_t integer) {
    to->tag = INTEGER;
    to->as.integer = integer;
}

static void set_object(value *to, value *object) {
    LOAM_STORE_TAGGED(self, to, as.object, object, tag, OBJECT);
}

static value *new_box(uint64_t integer) {
    value *box = new_values(1);
    set_integer(box, integer);
    return box;
}

static uint64_t integer_in(const value *v) {
    while (v->tag == OBJECT) v = v->as.object;
    return v->as.integer;
}

/* ---- tables: short-lived records, one in sixteen of which goes into a large table ---- */

static uint64_t tables(size_t steps, size_t kept) {
    size_t size = 50 * kept;
    value *table = new_values(size);
    uint64_t hash = HASH_INIT;
    for (size_t i = 0; i < size; i++) set_integer(&table[i], i);
    for (size_t i = 0; i < steps; i++) {
        value *record = new_values(4);
        set_object(&record[0], new_box(i));
        for (size_t field = 1; field < 4; field++) set_integer(&record[field], field);
        if (i % 16) continue;
        value *slot = &table[below(size)];
        hash = mix(hash, integer_in(slot));
        if (i % 64)
            set_object(slot, record);
        else
            set_integer(slot, i);
    }
    return hash;
}

/* ---- An open-addressed table of ephemerons. A key is a box, and is found by its integer. ---- */

struct entry {
    value *key, *datum;
    uint64_t hash; /* 0 if it was never used */
};

struct weak_table {
    loam_kind kind;
    struct entry *entries;
    size_t capacity, used;
};

static uint64_t hash_of(uint64_t integer) {
    return integer * 0x9e3779b97f4a7c15U >> 32 | (uint64_t)1 << 63;
}

static struct entry *find(const struct weak_table *table, uint64_t integer) {
    uint64_t hash = hash_of(integer);
    for (uint64_t i = hash;; i++) {
        struct entry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->hash) return NULL;
        const value *key = entry->key;
        if (entry->hash == hash && key && key->as.integer == integer) return entry;
    }
}

static void put(struct weak_table *table, uint64_t hash, value *key, value *datum) {
    uint64_t i = hash;
    while (table->entries[i & (table->capacity - 1)].key) i++;
    struct entry *entry = &table->entries[i & (table->capacity - 1)];
    table->used += !entry->hash;
    entry->hash = hash;
    LOAM_STORE(self, entry, key, key);
    if (datum) LOAM_STORE(self, entry, datum, datum);
}

static void rebuild(struct weak_table *table) {
    struct weak_table old = *table;
    size_t left = 0;
    for (size_t i = 0; i < old.capacity; i++) left += old.entries[i].key != NULL;
    *table = (struct weak_table){old.kind, .capacity = 8};
    while (table->capacity < 2 * left) table->capacity *= 2;
    table->entries = loam_alloc(self, table->kind, table->capacity * sizeof(struct entry));
    for (size_t i = 0; i < old.capacity; i++) {
        value *key = old.entries[i].key;
        if (key) put(table, old.entries[i].hash, key, old.entries[i].datum);
    }
}

static void add(struct weak_table *table, value *key, value *datum) {
    if (table->used >= table->capacity / 4 * 3) rebuild(table);
    put(table, hash_of(key->as.integer), key, datum);
}

static struct weak_table new_weak_table(void) {
    static const loam_field fields[] = {
        {.offset = offsetof(struct entry, key), .role = LOAM_KEY},
        {.offset = offsetof(struct entry, datum), .role = LOAM_VALUE_OF_KEY}};
    struct weak_table table = {
        .kind = mem_checked(loam_kind_new_fields(mem_heap, "entries", MEM_FLAGS, fields, 2, 0,
                                                 sizeof(struct entry)))};
    rebuild(&table);
    return table;
}

/* ---- interning: new names that mostly die, and old ones that have to be found again ---- */

static value *intern(struct weak_table *table, uint64_t name) {
    const struct entry *entry = find(table, name);
    value *symbol = entry ? entry->key : NULL;
    if (!symbol) add(table, symbol = new_box(name), NULL);
    return symbol;
}

static uint64_t interning(size_t steps, size_t kept) {
    struct weak_table table = new_weak_table();
    value *held = new_values(kept);
    uint64_t hash = HASH_INIT;
    for (size_t i = 0; i < steps; i++) {
        value *symbol = intern(&table, i);
        if (i % 16) continue;
        value *slot = &held[below(kept)];
        if (slot->tag == OBJECT && intern(&table, integer_in(slot)) != slot->as.object)
            die("a name has two symbols");
        hash = mix(hash, integer_in(slot));
        set_object(slot, symbol);
    }
    return hash;
}

/* ---- weak: a note for each object, which refers back to it ---- */

static uint64_t weak(size_t steps, size_t kept) {
    struct weak_table notes = new_weak_table();
    value *held = new_values(kept);
    uint64_t hash = HASH_INIT;
    for (size_t i = 0; i < steps; i++) {
        value *object = new_box(i), *note = new_values(1);
        set_object(note, object);
        add(&notes, object, note);
        if (i % 16) continue;
        value *slot = &held[below(kept)];
        const struct entry *entry = slot->tag == OBJECT ? find(&notes, integer_in(slot)) : NULL;
        if (slot->tag == OBJECT && !entry) die("a note was lost");
        if (entry) hash = mix(hash, integer_in(entry->datum));
        set_object(slot, object);
    }
    return hash;
}

/* ---- finalizers and destructors: handles that mostly die young ---- */

static void release(loam_thread *thread, void *handle, void *sum) {
    (void)thread;
    *(uint64_t *)sum += ((value *)handle)->as.integer;
}

static uint64_t handles(size_t steps, size_t kept, bool by_kind) {
    static uint64_t sum;
    loam_kind kind = mem_checked(loam_kind_new(mem_heap, "handle", MEM_FLAGS, NULL));
    value *held = new_values(kept);
    if (by_kind && !loam_set_destructor(mem_heap, kind, release, &sum)) die(loam_error());
    for (size_t i = 0; i < steps; i++) {
        value *handle = loam_alloc(self, kind, sizeof *handle);
        set_integer(handle, i);
        if (!by_kind && !loam_set_finalizer(self, handle, release, &sum, LOAM_NEWEST_FIRST))
            die(loam_error());
        if (i % 64) continue;
        set_object(&held[below(kept)], handle);
        loam_run_finalizers(self);
    }
    loam_finalize_all(self);
    if (sum != (uint64_t)steps * (steps - 1) / 2) die("not every handle was released once");
    return mix(HASH_INIT, sum);
}

static uint64_t finalizers(size_t steps, size_t kept) {
    return handles(steps, kept, false);
}

static uint64_t destructors(size_t steps, size_t kept) {
    return handles(steps, kept, true);
}

/* ---- coroutines: many that wait, with stacks that are written with no barrier ---- */

enum { STACK_SLOTS = 12 };

static void trace_stack(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)size, (void)data;
    for (value *slot = object; slot < (value *)object + STACK_SLOTS; slot++)
        if (slot->tag == OBJECT) loam_trace(tracer, &slot->as.object);
}

static uint64_t coroutines(size_t steps, size_t kept) {
    size_t count = 5 * kept;
    loam_kind kind =
        mem_checked(loam_kind_new_traced(mem_heap, "stack", MEM_FLAGS, trace_stack, NULL));
    value *all = new_values(count);
    uint64_t hash = HASH_INIT;
    for (size_t i = 0; i < count; i++)
        set_object(&all[i], loam_alloc(self, kind, STACK_SLOTS * sizeof(value)));
    for (size_t i = 0; i < steps; i++) {
        value *box = new_box(i);
        if (i % 64) continue;
        value *stack = all[below(count)].as.object, *slot = &stack[below(STACK_SLOTS)];
        hash = mix(hash, integer_in(slot));
        slot->tag = OBJECT;
        slot->as.object = box;
        loam_touch(self, stack);
        loam_keep_alive(box);
    }
    return hash;
}

int main(int argc, char **argv) {
    enum { KEPT = 20000, MILLION = 1000000 };
    static const struct {
        const char *name;
        uint64_t (*run)(size_t steps, size_t kept);
        size_t millions_of_steps;
    } shapes[] = {{"tables", tables, 8},
                  {"interning", interning, 2},
                  {"weak", weak, 2},
                  {"finalizers", finalizers, 2},
                  {"destructors", destructors, 4},
                  {"coroutines", coroutines, 32}};
    static const loam_field tagged = {.tag_offset = offsetof(value, tag),
                                      .tag_mask = UINT8_MAX,
                                      .first_tag = OBJECT,
                                      .last_tag = OBJECT};
    for (size_t i = 0; argc == 2 && i < sizeof shapes / sizeof *shapes; i++) {
        if (strcmp(argv[1], shapes[i].name) != 0) continue;
        self = mem_start();
        values_kind = mem_checked(
            loam_kind_new_fields(mem_heap, "values", MEM_FLAGS, &tagged, 1, 0, sizeof(value)));
        size_t steps = shapes[i].millions_of_steps * MILLION * bench_scale();
        uint64_t start = now_ns();
        print_checksum(shapes[i].run(steps, (size_t)KEPT * bench_scale()));
        printf("step_ns=%.1f\n", (double)(now_ns() - start) / (double)steps);
        return 0;
    }
    fputs("usage: interpreter tables|interning|weak|finalizers|destructors|coroutines\n", stderr);
    return 2;
}
