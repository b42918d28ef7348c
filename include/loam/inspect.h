/* Watching a heap: statistics, events and snapshots. Included by loam.h. */
#ifndef LOAM_INSPECT_H
#define LOAM_INSPECT_H

#ifndef LOAM_LOAM_H
#error "include <loam/loam.h> instead"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases add fields only at the end. */
typedef struct loam_stats {
    const char *collector;
    uint64_t collections;      /* of every sort */
    uint64_t full_collections; /* those that traced the whole heap, at once or in steps */
    uint64_t pauses, pause_ns, longest_pause_ns;
    uint64_t background_ns;   /* spent on the collector's own thread */
    uint64_t allocated_bytes; /* since the heap was made; counted a block at a time */
    uint64_t live_bytes;      /* in the objects that the last collection left */
    uint64_t live_objects;
    uint64_t heap_bytes; /* in use, or free and not yet given back */
    uint64_t peak_heap_bytes;
    uint64_t survived_bytes; /* in all: condemned by a collection and found alive */
    uint64_t moved_bytes;    /* in all */
    uint64_t finalizers_due; /* waiting for loam_run_finalizers() */
    uint64_t
        write_tracking_refused;  /* 1: short pauses need the kernel's help, and did not get it */
    uint64_t weak_slots_cleared; /* in all */
    uint64_t external_bytes;     /* as loam_report_external() has them, to within 64 KiB a thread */
} loam_stats;

/* `size` is sizeof *stats. Safe in an event callback. */
LOAM_API void loam_get_stats(loam_heap *heap, loam_stats *stats, size_t size);

/* Later releases add types, and fields at the end. */
typedef enum loam_event_type {
    LOAM_EVENT_PAUSE,          /* threads were stopped, or one had to do a slice of marking */
    LOAM_EVENT_COLLECTION,     /* a collection ended */
    LOAM_EVENT_FINALIZERS_DUE, /* loam_run_finalizers() has work */
} loam_event_type;

typedef struct loam_event {
    loam_event_type type;
    const char *name;               /* such as "minor" or "full" */
    uint64_t start_ns, duration_ns; /* on CLOCK_MONOTONIC */
} loam_event;

/* Sets the one callback. It runs after the event, on any thread, with the world running and the
 * heap locked: of Loam's calls it may make only loam_get_stats(). */
typedef void loam_event_fn(const loam_event *event, void *data);
LOAM_API void loam_on_event(loam_heap *heap, loam_event_fn *callback, void *data);

/* Writes every reachable object and its references to `file`, in V8's .heapsnapshot format, for
 * `loam heap` or Chrome's DevTools. It is a collection point. */
LOAM_API bool loam_write_snapshot(loam_thread *self, const char *file);

/* Returns the path from a named root to the object, as `loam heap` prints it: lines for people to
 * read, in memory for free(). The path starts at a stack or a local root only if nothing else keeps
 * the object. It takes about as long as a snapshot. */
LOAM_API char *loam_why_alive(loam_thread *self, const void *object);

#ifdef __cplusplus
}
#endif

#endif
