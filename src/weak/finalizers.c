/* The table of finalizers, and the queue of those that are due. */
#include "weak/attachments.h"

/* An entry that changes is added afresh, so that the next minor collection sees its data. */
bool finalizer_set(struct attachments *attachments, char *cell, struct finalizer finalizer,
                   struct finalizer *previous) {
    struct finalizer *entry = registry_find(&attachments->finalizers, cell);
    struct finalizer was = entry ? *entry : (struct finalizer){0};
    if (entry) registry_remove(&attachments->finalizers, entry);
    if (finalizer.fn) {
        entry = registry_add(&attachments->finalizers, cell);
        if (!entry) return false;
        entry->entry.extra = finalizer.entry.extra;
        entry->fn = finalizer.fn;
        entry->data = finalizer.data;
        os_excuse_leak(finalizer.data);
        cell_annotate(attachments->space, attachments->space->attached, cell);
    }
    if (previous) *previous = was;
    return true;
}

bool finalizer_make_due(struct attachments *attachments, struct finalizer *finalizer) {
    if (!VEC_PUSH(&attachments->due, struct finalizer, finalizer->entry, finalizer->fn,
                  finalizer->data))
        return false;
    registry_remove(&attachments->finalizers, finalizer);
    POKE(attachments->due_count, attachments->due_count + 1);
    return true;
}

bool finalizer_take(struct attachments *attachments, struct finalizer *finalizer) {
    if (!attachments->due_count) return false;
    *finalizer = VEC_AT(&attachments->due, struct finalizer, attachments->first_due++);
    POKE(attachments->due_count, attachments->due_count - 1);
    if (!attachments->due_count) {
        vec_clear(&attachments->due);
        attachments->first_due = attachments->settled_due = 0;
    }
    return true;
}

static void visit_word(loam_tracer *tracer, void **word) {
    tracer_visit(tracer, word, word + 1);
}

void finalizers_visit(struct attachments *attachments, loam_tracer *tracer, bool nursery_only) {
    const struct registry *table = &attachments->finalizers;
    finalizers_visit_due(attachments, tracer, nursery_only);
    for (size_t index = nursery_only ? table->settled : 0; index < registry_count(table); index++)
        visit_word(tracer, &((struct finalizer *)registry_at(table, index))->data);
}

void finalizers_visit_due(struct attachments *attachments, loam_tracer *tracer, bool nursery_only) {
    size_t first = nursery_only ? attachments->settled_due : 0;
    tracer->root = ROOT_FINALIZER;
    tracer->strength = ON_STACK;
    for (size_t index = max_size(first, attachments->first_due); index < attachments->due.count;
         index++) {
        struct finalizer *finalizer = &VEC_AT(&attachments->due, struct finalizer, index);
        visit_word(tracer, &finalizer->entry.key);
        visit_word(tracer, &finalizer->data);
    }
}
