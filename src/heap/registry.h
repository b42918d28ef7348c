/* A table of fixed-size entries keyed by address, in mapped memory.
 *
 * Entries are dense, so a collection walks them as an array. Those below `settled` name only
 * tenured cells, and a minor collection skips them. Adding appends; removing fills the gap from
 * higher indices, so a walk from the top down may remove as it goes, and may be resumed later. */
#pragma once

#include "base/vec.h"

#include <stdint.h>

/* The start of every entry. */
struct entry {
    void *key;
    uint32_t next;  /* in its bucket: an index plus one */
    uint32_t extra; /* the owner's */
};

/* Zeroed but for `entry_size`, it is empty. */
struct registry {
    size_t entry_size;
    struct vec entries;
    struct vec buckets; /* uint32_t; a power of two of them, and one more for each that is split */
    size_t split;       /* while they double, a few with each addition: how many have */
    size_t settled;
    size_t most; /* entries at once, since it was last trimmed */
};

static inline size_t registry_count(const struct registry *registry) {
    return registry->entries.count;
}

static inline void *registry_at(const struct registry *registry, size_t index) {
    return (char *)registry->entries.items + index * registry->entry_size;
}

void *registry_find(const struct registry *registry, const void *key);

/* Where several entries share a key: the next after one that was found, or NULL. */
void *registry_find_next(const struct registry *registry, const void *entry);

/* Makes room for `count` entries in all, so that adding them cannot fail. */
bool registry_reserve(struct registry *registry, size_t count);

/* Adds a zeroed entry, or returns NULL. Entries may move. */
void *registry_add(struct registry *registry, void *key);

/* Other entries may move. */
void registry_remove(struct registry *registry, void *entry);

void registry_rekey(struct registry *registry, void *entry, void *key);

/* Moves each unsettled entry that `is_tenured` accepts to the settled part. */
void registry_settle(struct registry *registry, bool (*is_tenured)(void *arg, void *entry),
                     void *arg);

/* Gives back the memory that has been far from needed since the last call. No entry moves. */
void registry_trim(struct registry *registry);

void registry_clear(struct registry *registry);
void registry_free(struct registry *registry);
