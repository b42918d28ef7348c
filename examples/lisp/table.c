/* Hash tables that compare keys with eq?.
 *
 * An address changes when its object moves, so a key is hashed with loam_hash(), which does not. A
 * table therefore never has to be rebuilt after a collection. */
#include "value.h"

enum { FIRST_BUCKETS = 8 };

uint64_t hash_of(value key) {
    if (!is_pair(key) && (!type_of(key) || is(key, PRIMITIVE)))
        return key * 0x9e3779b97f4a7c15 >> 32;
    uint64_t hash = loam_hash(self, (void *)(key & ~(value)TAG_MASK));
    if (!hash) out_of_memory();
    return hash;
}

/* A bucket is a vector's item that is read as a pointer. */
typedef struct entry *__attribute__((may_alias)) chain;

static chain *bucket(value buckets, uint64_t hash) {
    struct vector *vector = as_vector(buckets);
    return (chain *)&vector->items[hash & (vector->length - 1)];
}

static void link_entry(value buckets, struct entry *entry) {
    chain *first = bucket(buckets, entry->hash);
    LOAM_STORE(self, entry, next, *first);
    loam_store(self, first, entry);
}

value make_table(void) {
    value buckets = make_vector(FIRST_BUCKETS, NULL);
    LOAM_LOCAL(self, buckets);
    struct table *table = allocate(TABLE, sizeof *table);
    LOAM_INIT(self, table, buckets, buckets);
    return (value)table;
}

static void grow(const value *table) {
    value larger = make_vector(2 * as_table(*table)->count, NULL);
    value old = as_table(*table)->buckets;
    for (size_t i = 0; i < as_vector(old)->length; i++) {
        for (struct entry *entry = *bucket(old, i), *next; entry; entry = next) {
            next = entry->next;
            link_entry(larger, entry);
        }
    }
    LOAM_STORE(self, as_table(*table), buckets, larger);
}

static void add(const value *table, uint64_t hash, const value *key, const value *datum) {
    if (as_table(*table)->count == as_vector(as_table(*table)->buckets)->length) grow(table);
    struct entry *entry = allocate(ENTRY, sizeof *entry);
    entry->hash = hash;
    LOAM_INIT(self, entry, key, *key);
    LOAM_INIT(self, entry, datum, *datum);
    link_entry(as_table(*table)->buckets, entry);
    as_table(*table)->count++;
}

/* The slot that refers to the key's entry, or the empty one at the end of its chain. */
static chain *slot_of(value table, uint64_t hash, value key) {
    chain *slot = bucket(as_table(table)->buckets, hash);
    while (*slot && (*slot)->key != key) slot = &(*slot)->next;
    return slot;
}

value table_find(value table, value key) {
    const struct entry *entry = *slot_of(table, hash_of(key), key);
    return entry ? entry->datum : 0;
}

void table_set(const value *table, const value *key, const value *datum) {
    uint64_t hash = hash_of(*key);
    struct entry *entry = *slot_of(*table, hash, *key);
    if (entry)
        LOAM_STORE(self, entry, datum, *datum);
    else
        add(table, hash, key, datum);
}

void table_delete(value table, value key) {
    chain *slot = slot_of(table, hash_of(key), key);
    if (!*slot) return;
    loam_store(self, slot, (*slot)->next);
    as_table(table)->count--;
}
