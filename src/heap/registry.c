#include "heap/registry.h"

#include "os/os.h"

#include <string.h>

enum {
    MIN_BUCKETS = 1024, /* one page of them */
    SPLIT_AT_ONCE = 8,  /* buckets: each costs a miss or two, and additions come in bursts */
};

/* A table is rebuilt once it is this much too large, which costs little beside having filled it. */
enum { TRIM_FACTOR = 4 };

/* Keys on one page get nearby buckets, since programs register neighbours together. */
static uint32_t *bucket_of(const struct registry *registry, const void *key) {
    uintptr_t address = (uintptr_t)key;
    size_t hash = (address >> 3) + ((address >> 12) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    size_t count = registry->buckets.count, index = hash & (count - 1);
    return &VEC_AT(&registry->buckets, uint32_t,
                   index < registry->split ? index | (hash & count) : index);
}

static void chain(struct registry *registry, size_t index) {
    struct entry *entry = registry_at(registry, index);
    uint32_t *bucket = bucket_of(registry, entry->key);
    entry->next = *bucket;
    *bucket = (uint32_t)index + 1;
}

/* The place in its chain that names the entry at `index`. */
static uint32_t *link_to(struct registry *registry, size_t index) {
    struct entry *entry = registry_at(registry, index);
    uint32_t *link = bucket_of(registry, entry->key);
    while (*link != index + 1) link = &((struct entry *)registry_at(registry, *link - 1))->next;
    return link;
}

/* Returns the entry's index, which its chain gives with no division. */
static size_t unchain(struct registry *registry, const struct entry *entry) {
    uint32_t *link = bucket_of(registry, entry->key);
    for (struct entry *other; (other = registry_at(registry, *link - 1)) != entry;)
        link = &other->next;
    size_t index = *link - 1;
    *link = entry->next;
    return index;
}

/* Nothing is chained at `to`. */
static void move(struct registry *registry, size_t to, size_t from) {
    if (to == from) return;
    *link_to(registry, from) = (uint32_t)to + 1;
    memcpy(registry_at(registry, to), registry_at(registry, from), registry->entry_size);
}

static inline void *find_from(const struct registry *registry, uint32_t link, const void *key) {
    while (link) {
        struct entry *entry = registry_at(registry, link - 1);
        if (entry->key == key) return entry;
        link = entry->next;
    }
    return NULL;
}

void *registry_find(const struct registry *registry, const void *key) {
    return registry_count(registry) ? find_from(registry, *bucket_of(registry, key), key) : NULL;
}

void *registry_find_next(const struct registry *registry, const void *entry) {
    const struct entry *found = entry;
    return find_from(registry, found->next, found->key);
}

/* Linear hashing (Litwin, 1980). Without memory, longer chains still work. */
static void split_some(struct registry *registry) {
    size_t count = registry->buckets.count;
    if (!vec_reserve(&registry->buckets, 2 * count * sizeof(uint32_t))) return;
    uint32_t *buckets = registry->buckets.items;
    for (size_t end = min_size(registry->split + SPLIT_AT_ONCE, count); registry->split < end;) {
        size_t index = registry->split++;
        uint32_t link = buckets[index];
        buckets[index] = buckets[index + count] = 0;
        for (uint32_t next; link; link = next) {
            next = ((struct entry *)registry_at(registry, link - 1))->next;
            chain(registry, link - 1);
        }
    }
    if (registry->split < count) return;
    registry->buckets.count = 2 * count;
    registry->split = 0;
}

bool registry_reserve(struct registry *registry, size_t count) {
    /* One more, as scratch space for registry_settle(). */
    if (count >= UINT32_MAX || !vec_reserve(&registry->entries, (count + 1) * registry->entry_size))
        return false;
    if (count * 2 <= registry->buckets.count && !registry->split) return true;
    if (count <= registry->buckets.count && registry->buckets.count) {
        split_some(registry);
        return true;
    }
    size_t buckets = MIN_BUCKETS;
    while (buckets < count * 2) buckets *= 2;
    size_t dirty = registry->buckets.mapped;
    if (!vec_reserve(&registry->buckets, buckets * sizeof(uint32_t)))
        return registry->buckets.count > 0; /* longer chains still work */
    memset(registry->buckets.items, 0, min_size(dirty, buckets * sizeof(uint32_t)));
    registry->buckets.count = buckets;
    registry->split = 0;
    for (size_t index = 0; index < registry_count(registry); index++) chain(registry, index);
    return true;
}

void *registry_add(struct registry *registry, void *key) {
    size_t index = registry_count(registry);
    bool has_room = (index + 2) * registry->entry_size <= registry->entries.mapped &&
                    (index + 1) * 2 <= registry->buckets.count && !registry->split &&
                    index + 1 < UINT32_MAX;
    if (!has_room && !registry_reserve(registry, index + 1)) return NULL;
    struct entry *entry = registry_at(registry, index);
    *entry = (struct entry){.key = key};
    if (registry->entry_size > sizeof *entry)
        memset(entry + 1, 0, registry->entry_size - sizeof *entry);
    chain(registry, index);
    POKE(registry->entries.count, index + 1); /* shards_count() takes no lock */
    registry->most = max_size(registry->most, index + 1);
    return entry;
}

void registry_remove(struct registry *registry, void *entry) {
    size_t gap = unchain(registry, entry);
    if (gap < registry->settled) {
        move(registry, gap, --registry->settled);
        gap = registry->settled;
    }
    POKE(registry->entries.count, registry_count(registry) - 1);
    move(registry, gap, registry_count(registry));
}

void registry_rekey(struct registry *registry, void *entry, void *key) {
    size_t index = unchain(registry, entry);
    ((struct entry *)entry)->key = key;
    chain(registry, index);
}

void registry_settle(struct registry *registry, bool (*is_tenured)(void *arg, void *entry),
                     void *arg) {
    size_t scratch = registry_count(registry);
    for (size_t index = registry->settled; index < scratch; index++) {
        if (!is_tenured(arg, registry_at(registry, index))) continue;
        if (index != registry->settled) {
            move(registry, scratch, index);
            move(registry, index, registry->settled);
            move(registry, registry->settled, scratch);
        }
        registry->settled++;
    }
}

/* The mappings stay, so that what has been reserved still cannot fail. */
void registry_trim(struct registry *registry) {
    struct vec *entries = &registry->entries, *buckets = &registry->buckets;
    size_t room = max_size(registry->most, entries->count) + 1;
    registry->most = entries->count;
    if (buckets->count <= max_size(2 * room * TRIM_FACTOR, MIN_BUCKETS)) return;
    os_release(registry_at(registry, entries->count),
               entries->mapped - entries->count * registry->entry_size);
    os_release(buckets->items, buckets->mapped);
    buckets->count = 0;
    registry_reserve(registry, room);
}

void registry_clear(struct registry *registry) {
    vec_clear(&registry->entries);
    vec_clear(&registry->buckets);
    registry->settled = registry->split = 0;
}

void registry_free(struct registry *registry) {
    vec_free(&registry->entries);
    vec_free(&registry->buckets);
    registry->settled = registry->split = 0;
}
