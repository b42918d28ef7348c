#include "heap/shards.h"

#include "os/os.h"

#include <string.h>

/* A thread that keeps a shard this long has lost its processor, or is growing the table. */
#define NAP (20 * MICROSECOND)

static void acquire(struct shard *shard) {
    while (!lock_try(&shard->lock) && !lock_try_briefly(&shard->lock))
        os_wait(&shard->lock.word, LOCK_HELD, NAP);
}

void shards_use(struct shards *table, size_t number) {
    table->at[number].registry.entry_size = table->entry_size;
    /* Relaxed: whoever sees the bit takes the shard's lock, or has stopped the world. */
    __atomic_fetch_or(&table->used, UINT64_C(1) << number, __ATOMIC_RELAXED);
}

size_t shards_count(const struct shards *table) {
    size_t count = 0;
    FOR_EACH_SHARD (shard, table) count += PEEK(shard->entries.count);
    return count;
}

/* While there are strays, only the holder of the heap lock uses the table. */
static size_t number_holding(const struct shards *table, const void *key) {
    size_t home = shard_number(key);
    for (size_t step = 0; UNLIKELY(table->has_strays) && step < SHARDS; step++)
        if (registry_find(&table->at[(home + step) % SHARDS].registry, key))
            return (home + step) % SHARDS;
    return home;
}

static struct registry *lock_numbered(struct shards *table, size_t number) {
    struct shard *shard = &table->at[number];
    acquire(shard);
    if (UNLIKELY(!shard->registry.entry_size)) shards_use(table, number);
    return &shard->registry;
}

struct registry *shards_lock(struct shards *table, const void *key) {
    return lock_numbered(table, number_holding(table, key));
}

bool shards_has(struct shards *table, const void *key) {
    if (!shards_may_hold(table, key)) return false;
    struct registry *shard = shards_lock(table, key);
    bool found = registry_find(shard, key) != NULL;
    shard_unlock(shard);
    return found;
}

void shards_remove(struct shards *table, const void *key) {
    if (!shards_may_hold(table, key)) return;
    struct registry *shard = shards_lock(table, key);
    void *entry = registry_find(shard, key);
    if (entry) registry_remove(shard, entry);
    shard_unlock(shard);
}

/* A cursor has a shard's number above an index, which fits in 32 bits. */
bool shards_walk(struct shards *table, enum part part, size_t *cursor, shard_visitor *visit,
                 void *arg) {
    size_t first = min_size(*cursor >> 32, SHARDS - 1), index = *cursor & UINT32_MAX;
    for (uint64_t rest = PEEK(table->used) & UINT64_MAX >> (SHARDS - 1 - first); rest;) {
        size_t number = 63 - (size_t)__builtin_clzll(rest);
        struct registry *shard = lock_numbered(table, number);
        size_t low = part == UNSETTLED_PART ? shard->settled : 0;
        size_t high = part == SETTLED_PART ? shard->settled : registry_count(shard);
        bool goes_on = true;
        for (index = number == first ? min_size(index, high) : high; goes_on && index > low;)
            goes_on = visit(arg, shard, registry_at(shard, --index));
        shard_unlock(shard);
        *cursor = number << 32 | index;
        if (!goes_on) return false;
        rest ^= UINT64_C(1) << number;
    }
    return true;
}

void shards_trim(struct shards *table) {
    FOR_EACH_SHARD (shard, table) {
        acquire((struct shard *)shard);
        registry_trim(shard);
        shard_unlock(shard);
    }
}

void shards_lock_all(struct shards *table) {
    for (size_t number = 0; number < SHARDS; number++) acquire(&table->at[number]);
}

void shards_unlock_all(struct shards *table) {
    for (size_t number = 0; number < SHARDS; number++) shard_unlock(&table->at[number].registry);
}

bool shards_any_locked(const struct shards *table) {
    for (size_t number = 0; number < SHARDS; number++)
        if (PEEK(table->at[number].lock.word) != LOCK_FREE) return true;
    return false;
}

/* ---- In a stop ---- */

struct registry *shards_of(struct shards *table, const void *key) {
    return &table->at[number_holding(table, key)].registry;
}

void *shards_find(const struct shards *table, const void *key) {
    return registry_find(&table->at[number_holding(table, key)].registry, key);
}

/* Returns false if the entry has to stay, and so still has its old key. */
static bool send_home(struct shards *table, struct registry *shard, struct entry *entry,
                      void *key) {
    struct registry *home = &table->at[shard_number(key)].registry;
    if (home == shard) return false;
    if (!home->entry_size) shards_use(table, shard_number(key));
    struct entry *copy = registry_add(home, key);
    if (!copy) {
        table->has_strays = true;
        return false;
    }
    copy->extra = entry->extra;
    memcpy(copy + 1, entry + 1, table->entry_size - sizeof *entry);
    registry_remove(shard, entry);
    return true;
}

void shards_rekey(struct shards *table, struct registry *shard, void *entry, void *key) {
    if (!send_home(table, shard, entry, key)) registry_rekey(shard, entry, key);
}

void shards_rehome(struct shards *table) {
    table->has_strays = false;
    FOR_EACH_SHARD (shard, table) {
        for (size_t index = registry_count(shard); index-- > 0;) {
            struct entry *entry = registry_at(shard, index);
            send_home(table, shard, entry, entry->key);
        }
    }
}

void shards_settle(struct shards *table, bool (*is_tenured)(void *arg, void *entry), void *arg) {
    table->settled = 0;
    FOR_EACH_SHARD (shard, table) {
        registry_settle(shard, is_tenured, arg);
        table->settled += shard->settled;
    }
}

void shards_free(struct shards *table) {
    FOR_EACH_SHARD (shard, table) registry_free(shard);
}
