/* When snapshots are taken: on a call, at the heap's end, on a signal, and when it is exhausted. */
#pragma once

#include "inspect/snapshot.h"

#include <limits.h>

#define DEFAULT_SNAPSHOT "loam.heapsnapshot"

/* Roots that a program reports only when it is asked to. All three run under the heap lock. */
struct root_pusher {
    bool (*begin)(void); /* before the stop; if it returns false, the others do not run */
    void (*push)(loam_tracer *tracer); /* in the stop, unless memory runs out first */
    void (*end)(void);                 /* after the stop */
};

struct snapshots {
    struct registry sites;            /* struct site; under the heap lock */
    uint32_t last_number;             /* likewise */
    const struct root_pusher *pusher; /* likewise; or NULL */
    char identity[48];                /* tells this heap from those of other runs */

    char path[PATH_MAX];         /* of the files that the options ask for */
    bool reserved;               /* the last snapshot may have that very name */
    struct lock exhaustion_lock; /* held while parked, with no other lock */
    size_t exhausted_at;         /* under that: one more than the bytes in use at the last; or 0 */
    bool ended;
    bool has_watcher;
    struct os_thread watcher;
    uint32_t signals_seen;
    unsigned files_written;
};

/* With no lock held. On failure the error is set. */
bool snapshots_start(loam_heap *heap);
void snapshots_after_fork(loam_heap *heap);

/* At exit or before the heap is destroyed, whichever is first; a second call does nothing. */
void snapshots_end(loam_heap *heap);

/* Takes the heap lock, and completes the snapshot's graph. `at_point` is as for world_lock(). The
 * caller has zeroed the snapshot, but for `remembers_ids` and `wanted`, and frees it. On failure
 * the error is set. */
bool heap_snapshot(loam_heap *heap, loam_thread *at_point, struct snapshot *snapshot);

/* The file is made only once there is something to write, and removed if that fails. */
struct snapshot_file {
    const char *name;
    int (*create)(const char *name, char chosen[PATH_MAX]); /* from inspect/output.h */
    bool is_last;                                           /* so no ids need be remembered */
    char *chosen; /* PATH_MAX bytes for the name that it got, or NULL */
};

/* On failure the error is set. */
bool heap_write_snapshot(loam_heap *heap, loam_thread *at_point, struct snapshot_file file);

/* An allocation has failed under `snapshot-on-oom`. With no lock held, at a collection point. */
void snapshots_note_exhaustion(loam_thread *self);

/* Turn "app.heapsnapshot" into "app.oom.heapsnapshot" and "app.2.heapsnapshot". False if that is
 * too long. */
bool snapshot_of_exhaustion(const char *name, char path[PATH_MAX]);
bool snapshot_numbered(const char *name, unsigned number, char path[PATH_MAX]);
