/* Tables that do not keep their keys: weak hash tables, and the table of symbols.
 *
 * Both are one open-addressed array of ephemerons, so an entry is no object. Loam empties a slot
 * when its key dies. The hash stays behind, which lets a search go on past it. */
#include "value.h"

#include <string.h>

enum { LEAST_SLOTS = 8 };

struct slot {
    value key, datum; /* 0 once the key has died or been deleted */
    uint64_t hash;    /* 0 in a slot that was never used */
};

struct slots {
    size_t capacity; /* a power of two */
    size_t used;     /* slots with a hash */
    size_t added;    /* keys put in, less those deleted */
    size_t cleared;  /* keys that have died; only the callback writes it */
    struct slot at[];
};

static loam_kind slots_kind;
static value symbols;      /* a weak table whose hashes are those of its keys' names */
static value kept_symbols; /* those that mean something, chained through `next_kept` */

/* Loam asks only for the part that has been written, or that it is about to clear. */
static void trace_slots(loam_tracer *tracer, void *object, size_t size, size_t from, size_t to,
                        void *data) {
    (void)size, (void)data;
    struct slots *slots = object;
    size_t i = from > sizeof *slots ? (from - sizeof *slots) / sizeof(struct slot) : 0;
    for (; i < slots->capacity && sizeof *slots + i * sizeof(struct slot) < to; i++)
        if (loam_trace_ephemeron(tracer, &slots->at[i].key, &slots->at[i].datum)) slots->cleared++;
}

static struct slots *make_slots(size_t capacity) {
    struct slots *slots =
        loam_alloc(self, slots_kind, sizeof *slots + capacity * sizeof(struct slot));
    if (!slots) out_of_memory();
    slots->capacity = capacity;
    return slots;
}

value make_weak_table(void) {
    struct slots *slots = make_slots(LEAST_SLOTS);
    LOAM_LOCAL(self, slots);
    struct weak_table *table = allocate(WEAK_TABLE, sizeof *table);
    LOAM_INIT(self, table, slots, slots);
    return (value)table;
}

static struct slots *slots_of(value table) {
    return as_weak_table(table)->slots;
}

size_t weak_count(value table) {
    return slots_of(table)->added - slots_of(table)->cleared;
}

/* Spreads a hash over its low bits, and keeps it from being 0. */
static uint64_t spread(uint64_t hash) {
    return hash * 0x9e3779b97f4a7c15 >> 32 | (uint64_t)1 << 63;
}

static struct slot *slot_at(struct slots *slots, uint64_t index) {
    return &slots->at[index & (slots->capacity - 1)];
}

static struct slot *find(value table, uint64_t hash, value key, bool (*same)(value, value)) {
    struct slots *slots = slots_of(table);
    struct slot *slot;
    for (uint64_t i = hash; (slot = slot_at(slots, i))->hash; i++)
        if (slot->hash == hash && slot->key && same(slot->key, key)) return slot;
    return NULL;
}

static void put(struct slots *slots, uint64_t hash, value key, value datum) {
    uint64_t i = hash;
    while (slot_at(slots, i)->key) i++;
    struct slot *slot = slot_at(slots, i);
    slots->used += !slot->hash;
    slots->added++;
    slot->hash = hash;
    LOAM_STORE(self, slot, key, key);
    LOAM_STORE(self, slot, datum, datum);
}

/* The new array is sized by the keys that are left, so a table shrinks as readily as it grows. */
static void rebuild(const value *table) {
    size_t capacity = LEAST_SLOTS;
    while (capacity < 2 * weak_count(*table)) capacity *= 2;
    struct slots *fresh = make_slots(capacity);
    const struct slots *old = slots_of(*table);
    for (const struct slot *slot = old->at; slot < old->at + old->capacity; slot++)
        if (slot->key) put(fresh, slot->hash, slot->key, slot->datum);
    LOAM_STORE(self, as_weak_table(*table), slots, fresh);
}

static void add(const value *table, uint64_t hash, const value *key, const value *datum) {
    if (slots_of(*table)->used >= slots_of(*table)->capacity / 4 * 3) rebuild(table);
    put(slots_of(*table), hash, *key, *datum);
}

/* ---- Keys that are compared with eq? ---- */

static bool is_eq(value a, value b) {
    return a == b;
}

value weak_find(value table, value key) {
    const struct slot *slot = find(table, spread(hash_of(key)), key, is_eq);
    return slot ? slot->datum : 0;
}

void weak_set(const value *table, const value *key, const value *datum) {
    uint64_t hash = spread(hash_of(*key));
    struct slot *slot = find(*table, hash, *key, is_eq);
    if (slot)
        LOAM_STORE(self, slot, datum, *datum);
    else
        add(table, hash, key, datum);
}

void weak_delete(value table, value key) {
    struct slot *slot = find(table, spread(hash_of(key)), key, is_eq);
    if (!slot) return;
    LOAM_STORE(self, slot, key, 0);
    LOAM_STORE(self, slot, datum, 0);
    slots_of(table)->added--;
}

/* ---- Symbols ---- */

void open_symbols(loam_heap *heap) {
    slots_kind =
        loam_kind_new_ranged(heap, "weak-slots", LOAM_BARRIERED | LOAM_MOVABLE, trace_slots, NULL);
    if (!slots_kind || !LOAM_GLOBAL(self, symbols) || !LOAM_GLOBAL(self, kept_symbols))
        out_of_memory();
    symbols = make_weak_table();
    kept_symbols = NIL;
}

static bool has_name(value symbol, value name) {
    const struct string *a = as_string(as_symbol(symbol)->name);
    const struct string *b = as_string(name);
    return a->length == b->length && !memcmp(a->bytes, b->bytes, a->length);
}

/* Strings cannot be changed, so a new symbol shares `name`. */
value intern(value name) {
    const struct string *text = as_string(name);
    uint64_t hash = 0;
    for (size_t i = 0; i < text->length; i++) hash = hash * 31 + (unsigned char)text->bytes[i];
    const struct slot *slot = find(symbols, spread(hash), name, has_name);
    if (slot) return slot->key;
    LOAM_LOCAL(self, name);
    value symbol = (value)allocate(SYMBOL, sizeof(struct symbol));
    LOAM_LOCAL(self, symbol);
    LOAM_INIT(self, as_symbol(symbol), name, name);
    add(&symbols, spread(hash), &symbol, &(value){0});
    return symbol;
}

value symbol_named(const char *name) {
    return intern(make_string(name, strlen(name)));
}

size_t symbol_count(void) {
    return weak_count(symbols);
}

/* A program can spell a name again, and must then find what it meant. */
struct symbol *keep_symbol(value symbol) {
    struct symbol *kept = as_symbol(symbol);
    if (kept->next_kept) return kept;
    LOAM_STORE(self, kept, next_kept, kept_symbols);
    kept_symbols = symbol;
    return kept;
}
