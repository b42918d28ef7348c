/* What a program attaches to cells: finalizers, with the queue of those due, and identities. */
#include "collect/trace.h"

/* An entry that changes is added afresh, so that the next minor collection sees its data. */
bool finalizer_set(struct trace *trace, char *cell, struct finalizer finalizer,
                   struct finalizer *previous) {
    struct finalizer *entry = registry_find(&trace->finalizers, cell);
    struct finalizer was = entry ? *entry : (struct finalizer){0};
    if (entry) registry_remove(&trace->finalizers, entry);
    if (finalizer.fn) {
        entry = registry_add(&trace->finalizers, cell);
        if (!entry) return false;
        entry->entry.extra = finalizer.entry.extra;
        entry->fn = finalizer.fn;
        entry->data = finalizer.data;
        os_excuse_leak(finalizer.data);
        cell_annotate(trace->space, trace->space->attached, cell);
    }
    if (previous) *previous = was;
    return true;
}

bool finalizer_make_due(struct trace *trace, struct finalizer *finalizer) {
    if (!VEC_PUSH(&trace->due, struct finalizer, finalizer->entry, finalizer->fn, finalizer->data))
        return false;
    registry_remove(&trace->finalizers, finalizer);
    POKE(trace->due_count, trace->due_count + 1);
    return true;
}

bool finalizer_take(struct trace *trace, struct finalizer *finalizer) {
    const struct space *space = trace->space;
    struct vec *due = &trace->due;
    while (trace->first_due < due->count) {
        *finalizer = VEC_AT(due, struct finalizer, trace->first_due++);
        POKE(trace->due_count, trace->due_count - 1);
        if (!trace->due_count) {
            vec_clear(due);
            trace->first_due = trace->settled_due = 0;
        }
        if (counts_at_once(space->config)) return true; /* it holds counts, freed or not */
        /* Another finalizer may have freed it. */
        if (!bit_test(space->freed, granule_of(space, finalizer->entry.key))) return true;
    }
    return false;
}

static void visit_word(loam_tracer *tracer, void **word) {
    tracer_visit(tracer, word, word + 1);
}

/* A cycle goes through the table by itself, but the queue may be drained under it. */
void finalizers_visit(struct trace *trace, loam_tracer *tracer, bool nursery_only) {
    const struct registry *table = &trace->finalizers;
    tracer->root = ROOT_FINALIZER;
    tracer->strength = ON_STACK;
    for (size_t index = nursery_only ? table->settled : 0; index < registry_count(table); index++)
        visit_word(tracer, &((struct finalizer *)registry_at(table, index))->data);
    size_t first = nursery_only && !trace->plan.begin_cycle ? trace->settled_due : 0;
    for (size_t index = max_size(first, trace->first_due); index < trace->due.count; index++) {
        struct finalizer *finalizer = &VEC_AT(&trace->due, struct finalizer, index);
        visit_word(tracer, &finalizer->entry.key);
        visit_word(tracer, &finalizer->data);
    }
}

static uint64_t scramble(uint64_t value) {
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return value ^ value >> 32;
}

struct identity *identity_add(struct trace *trace, char *cell) {
    struct identity *identity = registry_add(&trace->identities, cell);
    if (!identity) return NULL;
    cell_annotate(trace->space, trace->space->attached, cell);
    identity->hash = scramble(trace->identities_made++ * 2 + 1);
    return identity;
}

/* Addresses are even and serial numbers are made odd, and scrambling keeps them all distinct. */
uint64_t identity_of(struct trace *trace, char *cell) {
    const struct block *block = block_of(trace->space, cell);
    if (!(block->kind->flags & LOAM_MOVABLE) || block->size_class == LARGE)
        return scramble((uintptr_t)cell);
    struct identity *identity = registry_find(&trace->identities, cell);
    if (!identity) identity = identity_add(trace, cell);
    return identity ? identity->hash : 0;
}

void forget_attachments(struct trace *trace, char *cell) {
    struct registry *tables[] = {&trace->finalizers, &trace->identities, &trace->roots->pins};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        void *entry = registry_find(tables[i], cell);
        if (entry) registry_remove(tables[i], entry);
    }
}

static bool key_is_tenured(void *space, void *entry) {
    return is_tenured(space, ((struct entry *)entry)->key);
}

static bool finalizer_is_tenured(void *space, void *entry) {
    return key_is_tenured(space, entry) && is_tenured(space, ((struct finalizer *)entry)->data);
}

void attachments_settle(struct trace *trace) {
    struct space *space = trace->space;
    if (!space->aging) return;
    registry_settle(&trace->finalizers, finalizer_is_tenured, space);
    registry_settle(&trace->identities, key_is_tenured, space);
    registry_settle(&trace->roots->pins, key_is_tenured, space);
    trace->settled_due = max_size(trace->settled_due, trace->first_due);
    while (trace->settled_due < trace->due.count &&
           finalizer_is_tenured(space, &VEC_AT(&trace->due, struct finalizer, trace->settled_due)))
        trace->settled_due++;
}
