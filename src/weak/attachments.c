/* The tables of what is attached to cells, and identities. */
#include "weak/attachments.h"

#include "heap/increment.h"

void attachments_init(struct attachments *attachments, struct roots *roots) {
    attachments->space = roots->world->space;
    attachments->pins = &roots->pins;
    attachments->finalizers.entry_size = sizeof(struct finalizer);
    attachments->identities.entry_size = sizeof(struct identity);
    attachments->places.entry_size = sizeof(struct entry);
}

void attachments_destroy(struct attachments *attachments) {
    vec_free(&attachments->due);
    registry_free(&attachments->places);
    shards_free(&attachments->finalizers);
    shards_free(&attachments->identities);
}

void attachments_rehome(struct attachments *attachments) {
    if (attachments->finalizers.has_strays) shards_rehome(&attachments->finalizers);
    if (attachments->identities.has_strays) shards_rehome(&attachments->identities);
}

void attachments_lock(struct attachments *attachments) {
    shards_lock_all(&attachments->finalizers);
    shards_lock_all(&attachments->identities);
    shards_lock_all(attachments->pins);
}

void attachments_unlock(struct attachments *attachments) {
    shards_unlock_all(&attachments->finalizers);
    shards_unlock_all(&attachments->identities);
    shards_unlock_all(attachments->pins);
}

bool attachments_are_locked(const struct attachments *attachments) {
    return shards_any_locked(&attachments->finalizers) ||
           shards_any_locked(&attachments->identities) || shards_any_locked(attachments->pins);
}

static uint64_t scramble(uint64_t value) {
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return value ^ value >> 32;
}

struct identity *identity_add(struct attachments *attachments, struct registry *shard, char *cell) {
    struct identity *identity = registry_add(shard, cell);
    if (!identity) return NULL;
    cell_attach(attachments->space, cell);
    /* Relaxed: it only has to be unique. */
    uint64_t serial = __atomic_fetch_add(&attachments->identities_made, 1, __ATOMIC_RELAXED);
    identity->hash = scramble(serial * 2 + 1);
    return identity;
}

/* Addresses are even and serial numbers are made odd, and scrambling keeps them all distinct. */
uint64_t identity_of(struct attachments *attachments, loam_thread *self, char *cell) {
    const struct block *block = block_of(attachments->space, cell);
    if (!(block->kind->flags & LOAM_MOVABLE) || block->size_class == LARGE)
        return scramble((uintptr_t)cell);
    struct registry *shard = shard_enter(self, &attachments->identities, cell);
    struct identity *identity = registry_find(shard, cell);
    if (!identity) identity = identity_add(attachments, shard, cell);
    uint64_t hash = identity ? identity->hash : 0;
    shard_leave(self, shard);
    return hash;
}

void attachments_forget(struct attachments *attachments, char *cell) {
    shards_remove(&attachments->finalizers, cell);
    shards_remove(&attachments->identities, cell);
    shards_remove(attachments->pins, cell);
}

static bool key_is_tenured(void *space, void *entry) {
    return is_tenured(space, ((struct entry *)entry)->key);
}

bool finalizer_is_tenured(void *space, void *finalizer) {
    return key_is_tenured(space, finalizer) &&
           is_tenured(space, ((struct finalizer *)finalizer)->data);
}

void attachments_settle(struct attachments *attachments) {
    struct space *space = attachments->space;
    shards_settle(&attachments->finalizers, finalizer_is_tenured, space);
    shards_settle(&attachments->identities, key_is_tenured, space);
    shards_settle(attachments->pins, key_is_tenured, space);
    attachments->settled_due = max_size(attachments->settled_due, attachments->first_due);
    while (attachments->settled_due < attachments->due.count &&
           finalizer_is_tenured(
               space, &VEC_AT(&attachments->due, struct finalizer, attachments->settled_due)))
        attachments->settled_due++;
}
