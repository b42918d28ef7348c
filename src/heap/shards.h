/* A table keyed by cell that many threads change at once: registries, each with a lock and a share
 * of the addresses.
 *
 * A shard is locked either by a thread that cannot be stopped and waits for nothing, or by the
 * holder of the heap lock. So a stop finds all of them free, and needs no lock. */
#pragma once

#include "base/lock.h"
#include "heap/registry.h"
#include "heap/space.h"

enum {
    SHARDS = 64, /* a bit for each in a word */
    /* About a block. So a thread's new cells share a shard, and another thread's have another. */
    BYTES_OF_A_SHARD = 32 * 1024,
};

struct shard {
    _Alignas(64) struct registry registry; /* no two share a cache line */
    struct lock lock;
};

/* Zeroed but for `entry_size`, it is empty. */
struct shards {
    size_t entry_size;
    uint64_t used;   /* a bit for each shard that may ever have had an entry */
    size_t settled;  /* in all, as the last stop left them */
    bool has_strays; /* for want of memory, a stop left an entry in the shard of its old address */
    struct shard at[SHARDS];
};

/* A table is about to name the cell. Testing first spares an atomic operation on a shared line. */
static inline void cell_attach(const struct space *space, const char *cell) {
    if (!PEEK(block_of(space, cell)->annotated) ||
        !bit_test(space->attached, granule_of(space, cell)))
        cell_annotate(space, space->attached, cell);
}

static inline size_t shard_number(const void *key) {
    return (uintptr_t)key / BYTES_OF_A_SHARD % SHARDS;
}

/* False if the key is surely not there. Relaxed: whatever gave the caller the key orders it. */
static inline bool shards_may_hold(const struct shards *table, const void *key) {
    return (PEEK(table->used) >> shard_number(key) & 1) || table->has_strays;
}

/* Readies a shard, which is locked, for its first entry. */
void shards_use(struct shards *table, size_t number);

/* Locks a key's shard and returns it, or returns NULL rather than sleep. */
static inline struct registry *shards_try(struct shards *table, const void *key) {
    struct shard *shard = &table->at[shard_number(key)];
    if (UNLIKELY(table->has_strays) || !(lock_try(&shard->lock) || lock_try_briefly(&shard->lock)))
        return NULL;
    if (UNLIKELY(!shard->registry.entry_size)) shards_use(table, shard_number(key));
    return &shard->registry;
}

/* Pairs with lock_try(). Nobody has to be woken, which spares an atomic exchange. */
static inline void shard_unlock(struct registry *registry) {
    __atomic_store_n(&((struct shard *)registry)->lock.word, LOCK_FREE, __ATOMIC_RELEASE);
}

/* It may be out of date at once. */
size_t shards_count(const struct shards *table);

/* ---- With the heap lock held ---- */

struct registry *shards_lock(struct shards *table, const void *key);

bool shards_has(struct shards *table, const void *key);
void shards_remove(struct shards *table, const void *key);

enum part { SETTLED_PART, UNSETTLED_PART, BOTH_PARTS };

/* Goes down the entries with their shard locked, until `visit` returns false, and then does too.
 * `visit` may remove its entry. `cursor` is at first SIZE_MAX, and says where to go on. */
typedef bool shard_visitor(void *arg, struct registry *shard, void *entry);
bool shards_walk(struct shards *table, enum part part, size_t *cursor, shard_visitor *visit,
                 void *arg);

void shards_trim(struct shards *table);

/* Around a fork; and after one that took no locks, whether any shard was left locked. */
void shards_lock_all(struct shards *table);
void shards_unlock_all(struct shards *table);
bool shards_any_locked(const struct shards *table);

/* ---- In a stop ---- */

#define FOR_EACH_SHARD(shard, table)                                                               \
    for (uint64_t rest_ = PEEK((table)->used); rest_; rest_ &= rest_ - 1)                          \
        for (__auto_type shard = &(table)->at[__builtin_ctzll(rest_)].registry; shard; shard = NULL)

struct registry *shards_of(struct shards *table, const void *key);
void *shards_find(const struct shards *table, const void *key);

/* The entry may leave for the unsettled part of another shard, where a walk may meet it again. */
void shards_rekey(struct shards *table, struct registry *shard, void *entry, void *key);

/* After keys have been changed with registry_rekey(): moves each entry to its shard. */
void shards_rehome(struct shards *table);

void shards_settle(struct shards *table, bool (*is_tenured)(void *arg, void *entry), void *arg);

void shards_free(struct shards *table);
