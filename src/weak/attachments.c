/* The tables of what is attached to cells, and identities. */
#include "weak/attachments.h"

#include "heap/increment.h"

void attachments_init(struct attachments *attachments, struct roots *roots) {
    attachments->space = roots->world->space;
    attachments->pins = &roots->pins;
    attachments->finalizers.entry_size = sizeof(struct finalizer);
    attachments->identities.entry_size = sizeof(struct identity);
}

void attachments_destroy(struct attachments *attachments) {
    vec_free(&attachments->due);
    registry_free(&attachments->finalizers);
    registry_free(&attachments->identities);
}

static uint64_t scramble(uint64_t value) {
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return value ^ value >> 32;
}

struct identity *identity_add(struct attachments *attachments, char *cell) {
    struct identity *identity = registry_add(&attachments->identities, cell);
    if (!identity) return NULL;
    cell_annotate(attachments->space, attachments->space->attached, cell);
    identity->hash = scramble(attachments->identities_made++ * 2 + 1);
    return identity;
}

/* Addresses are even and serial numbers are made odd, and scrambling keeps them all distinct. */
uint64_t identity_of(struct attachments *attachments, char *cell) {
    const struct block *block = block_of(attachments->space, cell);
    if (!(block->kind->flags & LOAM_MOVABLE) || block->size_class == LARGE)
        return scramble((uintptr_t)cell);
    struct identity *identity = registry_find(&attachments->identities, cell);
    if (!identity) identity = identity_add(attachments, cell);
    return identity ? identity->hash : 0;
}

void attachments_forget(struct attachments *attachments, char *cell) {
    struct registry *tables[] = {&attachments->finalizers, &attachments->identities,
                                 attachments->pins};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        void *entry = registry_find(tables[i], cell);
        if (entry) registry_remove(tables[i], entry);
    }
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
    registry_settle(&attachments->finalizers, finalizer_is_tenured, space);
    registry_settle(&attachments->identities, key_is_tenured, space);
    registry_settle(attachments->pins, key_is_tenured, space);
    attachments->settled_due = max_size(attachments->settled_due, attachments->first_due);
    while (attachments->settled_due < attachments->due.count &&
           finalizer_is_tenured(
               space, &VEC_AT(&attachments->due, struct finalizer, attachments->settled_due)))
        attachments->settled_due++;
}
