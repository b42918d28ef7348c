/* Records, and the roots of a graph. A thread may be stopped by a signal anywhere in this file, so
 * whatever a root callback reads is complete before it is linked in. */
#include "model.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void diverged(const struct actor *actor, const struct record *record, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(stderr, "Heap and model differ at step %zu: ", actor->step);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (record)
        (void)fprintf(stderr, "\n  object %zu: %s, flags %#x, %zu bytes, %u pins", record->id,
                      record->sort->name, record->sort->flags, record->size, record->pins);
    (void)fprintf(stderr, "\n  with ");
    mutator_print_replay(actor->plan);
    (void)fprintf(stderr, "\n");
    abort();
}

void *must(void *memory) {
    if (!memory) abort();
    return memory;
}

void records_grow(struct records *records) {
    records->capacity = 2 * records->capacity + 16;
    records->at = must(reallocarray(records->at, records->capacity, WORD));
}

void record_set_slot_count(struct record *record, size_t count) {
    bool near = record->edges == record->near_edges;
    if (count > (near ? NEAR_EDGES : record->slot_count)) {
        record->edges = must(reallocarray(near ? NULL : record->edges, count, sizeof(struct edge)));
        if (near) memcpy(record->edges, record->near_edges, NEAR_EDGES * sizeof(struct edge));
    }
    if (count > record->slot_count)
        memset(record->edges + record->slot_count, 0,
               (count - record->slot_count) * sizeof(struct edge));
    record->slot_count = count;
}

void record_resize(struct record *record, size_t size) {
    record_set_slot_count(record, sort_slot_count(record->sort, size));
    record->size = size;
}

struct record *record_new(struct graph *graph, const struct sort *sort, size_t size) {
    static const struct record blank = {.alignment = 16};
    struct record *record = graph->spare.count
                                ? graph->spare.at[--graph->spare.count]
                                : must(malloc(sizeof *record + NEAR_EDGES * sizeof(struct edge)));
    if (graph->spare.count) record_prefetch(graph->spare.at[graph->spare.count - 1]);
    memcpy(record, &blank, sizeof blank);
    record->graph = graph;
    record->sort = sort;
    record->id = ++graph->next_id;
    record->edges = record->near_edges;
    if (sort->destructible) record->finalizer = UNORDERED_FINALIZER;
    record_resize(record, size);
    records_add(&graph->all, record);
    return record;
}

/* The graph keeps it for another object. A finalizer that names it meanwhile is a cancelled one. */
void record_delete(struct graph *graph, struct record *record) {
    if (record->edges != record->near_edges) free(record->edges);
    records_add(&graph->spare, record);
}

void slot_diverged(const struct actor *actor, const struct record *holder, void **slot,
                   const char *word, struct edge edge) {
    if (!edge.target)
        diverged(actor, holder, "slot %p holds %p, not %#zx", (void *)slot, (const void *)word,
                 edge.bits);
    diverged(actor, edge.target, "slot %p holds %p, which is not this object (%#zx) plus %#zx",
             (void *)slot, (const void *)word, edge.target->fixed_at, edge.bits);
}

/* Any thread may run a finalizer, so it only passes the object to the graph's next check. */
void hand_back(loam_thread *self, void *object, void *data) {
    (void)self;
    struct record *record = data;
    struct graph *graph = record->graph;
    pthread_mutex_lock(&graph->finalized_lock);
    if (record->finalized_at) {
        (void)fprintf(stderr, "Object %zu was finalized twice\n", record->id);
        abort();
    }
    record->finalized_at = object;
    record->next_finalized = graph->finalized;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    graph->finalized = record;
    pthread_mutex_unlock(&graph->finalized_lock);
    loam_keep_alive(object);
}

void hand_back_destroyed(loam_thread *self, void *object, void *data) {
    (void)data;
    hand_back(self, object, *(struct record **)object);
}

void *read_weak(const struct actor *actor, struct ref weak, void **value) {
    void **slots = (void *)weak.address;
    if (!weak.record->sort->kind) return loam_weak_get(actor->self, (void *)slots, value);
    void *key =
        weak.record->sort->flags & LOAM_WEAK_LOADS ? loam_weak_load(actor->self, slots) : *slots;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (value) *value = key && weak.record->role == EPHEMERON ? slots[1] : NULL;
    return key;
}

enum { IN_RANGE, IN_GLOBALS, IN_CALLBACK, IN_AMBIGUOUS_RANGE, ON_STACK };

static void **root_words(struct graph *graph, size_t sort) {
    return &graph->root_words[sort * ROOTS_OF_A_SORT];
}

static void report_roots(loam_tracer *tracer, void *data) {
    struct graph *graph = data;
    loam_trace_range(tracer, root_words(graph, IN_CALLBACK), ROOTS_OF_A_SORT * WORD);
    /* Some slots are reported again, and some are in a range or are globals too. */
    loam_trace(tracer, root_words(graph, IN_CALLBACK));
    loam_trace_range(tracer, root_words(graph, IN_GLOBALS) - 1, 2 * WORD);
    for (size_t i = 0; i < graph->queued; i++) loam_trace(tracer, &graph->queue[i].address);
    for (struct record *record = graph->finalized; record; record = record->next_finalized)
        loam_trace(tracer, &record->finalized_at);
}

/* `stack_words` are roots already. A graph that threads share has none, and uses globals. */
void graph_open(struct graph *graph, struct actor *actor, void **stack_words) {
    loam_thread *self = actor->self;
    *graph =
        (struct graph){.next_id = random_next(&actor->random) >> 48 << 24, .shared = !stack_words};
    pthread_mutex_init(&graph->finalized_lock, NULL);
    size_t size = ROOTS_OF_A_SORT * WORD;
    bool added =
        loam_add_roots(self, root_words(graph, IN_RANGE), size, 0) &&
        loam_add_roots(self, root_words(graph, IN_RANGE) + 2, size, 0) && /* overlaps two sorts */
        loam_add_root_callback(self, report_roots, graph, 0) &&
        loam_add_roots(self, root_words(graph, IN_AMBIGUOUS_RANGE), size, LOAM_CONSERVATIVE);
    for (size_t i = 0; i < ROOTS; i++) {
        size_t sort = i / ROOTS_OF_A_SORT;
        bool on_stack = sort == ON_STACK && stack_words;
        graph->root_slots[i] = on_stack ? &stack_words[i % ROOTS_OF_A_SORT] : &graph->root_words[i];
        graph->root_is_conservative[i] = sort == IN_AMBIGUOUS_RANGE;
        if (sort == IN_GLOBALS || sort == ON_STACK)
            added &= LOAM_GLOBAL(self, graph->root_words[i]);
    }
    if (!added) diverged(actor, NULL, "no roots: %s", loam_error());
}

/* The heap is gone by now, and with it every root and finalizer that names the graph. */
void graph_close(struct graph *graph) {
    for (size_t i = 0; i < graph->all.count; i++) record_delete(graph, graph->all.at[i]);
    for (size_t i = 0; i < graph->spare.count; i++) free(graph->spare.at[i]);
    free(graph->spare.at);
    generators_free(graph);
    free(graph->all.at);
    free(graph->anchors.at);
    free(graph->queue);
    pthread_mutex_destroy(&graph->finalized_lock);
}
