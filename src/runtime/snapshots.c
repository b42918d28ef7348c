/* A signal's handler can do next to nothing, and the program may be idle. So the handler only
 * counts, and each heap that wants signals has a thread that waits for the count to change. */
#include "collect/phases.h"

#include "base/error.h"
#include "inspect/output.h"
#include "os/os.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

/* Runs `fn` so that no collection waits for the caller, if it is attached. */
static void run_aside(loam_heap *heap, loam_thread *at_point, void *(*fn)(void *), void *arg) {
    int previous = os_defer_cancel();
    if (at_point && world_self(&heap->world) == at_point)
        thread_call_parked(at_point, fn, arg);
    else
        fn(arg);
    os_restore_cancel(previous);
}

static void *name_snapshot(void *snapshot) {
    snapshot_name(snapshot);
    return NULL;
}

static void stop_and_capture(void *arg) {
    struct snapshot *snapshot = arg;
    world_stop(&snapshot->heap->world);
    snapshot_capture(snapshot);
    world_restart(&snapshot->heap->world);
}

/* Static data is read in place, since a report names the variables. */
static bool capture(loam_heap *heap, loam_thread *at_point, struct snapshot *snapshot) {
    pause_begin(heap, at_point);
    bool captured = roots_hold(&heap->roots, stop_and_capture, snapshot);
    pause_end(heap);
    return captured;
}

bool heap_snapshot(loam_heap *heap, loam_thread *at_point, struct snapshot *snapshot) {
    struct snapshots *snapshots = &heap->snapshots;
    snapshot->heap = heap;
    snapshot->sites = &snapshots->sites;
    world_lock(&heap->world, at_point);
    snapshot->last_number = snapshots->last_number;
    /* Under the heap lock, so that no child is forked while this has the loader's. */
    os_list_modules(&snapshot->symbols);
    bool pushes = snapshots->pusher && snapshots->pusher->begin();
    if (pushes) snapshot->push_roots = snapshots->pusher->push;
    if (!capture(heap, at_point, snapshot)) snapshot->graph.failed = true;
    if (pushes) snapshots->pusher->end();
    if (snapshot->remembers_ids) snapshots->last_number = snapshot->last_number;
    world_unlock(&heap->world);
    snapshot->graph.heap = graph_intern(&snapshot->graph, snapshots->identity);
    run_aside(heap, at_point, name_snapshot, snapshot);
    if (snapshot->too_large)
        set_error("a snapshot holds at most %d objects and %d links", MOST_NODES, MOST_EDGES);
    else if (snapshot->graph.failed)
        set_error("out of memory for a snapshot");
    return !snapshot->graph.failed;
}

struct writing {
    const struct graph *graph;
    struct snapshot_file *file;
    int fd, error;
};

static void *create_and_write(void *arg) {
    struct writing *writing = arg;
    struct snapshot_file *file = writing->file;
    writing->fd = file->create(file->name, file->chosen);
    writing->error = writing->fd < 0 ? errno : graph_write(writing->graph, writing->fd);
    if (writing->fd < 0) return NULL;
    if (!os_close_output(writing->fd) && !writing->error) writing->error = errno;
    if (writing->error) output_remove(file->chosen);
    return NULL;
}

bool heap_write_snapshot(loam_heap *heap, loam_thread *at_point, struct snapshot_file file) {
    struct snapshot snapshot = {.remembers_ids = !file.is_last};
    /* A file's name is too long for the stack of one of the program's threads. */
    char *mapped = file.chosen ? NULL : os_map(PATH_MAX);
    if (mapped) file.chosen = mapped;
    if (!file.chosen) set_error("out of memory for a snapshot");
    bool taken = file.chosen && heap_snapshot(heap, at_point, &snapshot);
    struct writing writing = {.graph = &snapshot.graph, .file = &file};
    if (taken) run_aside(heap, at_point, create_and_write, &writing);
    snapshot_free(&snapshot);
    os_unmap(mapped, PATH_MAX);
    if (writing.error)
        set_error("cannot %s the snapshot '%s': %s", writing.fd < 0 ? "create" : "write", file.name,
                  output_problem(writing.error));
    return taken && !writing.error;
}

/* ---- The files that options ask for. Nobody can be handed an error, so it is printed. ---- */

static bool with_label(const char *name, const char *label, char path[PATH_MAX]) {
    const char *base = os_base_name(name), *dot = strrchr(base, '.');
    if (!dot || dot == base) dot = base + strlen(base);
    return snprintf(path, PATH_MAX, "%.*s.%s%s", (int)(dot - name), name, label, dot) < PATH_MAX;
}

bool snapshot_of_exhaustion(const char *name, char path[PATH_MAX]) {
    return with_label(name, "oom", path);
}

bool snapshot_numbered(const char *name, unsigned number, char path[PATH_MAX]) {
    char label[16];
    snprintf(label, sizeof label, "%u", number);
    return with_label(name, label, path);
}

/* On a thread of Loam's own. */
static void write_and_announce(loam_heap *heap, const char *name, const char *occasion) {
    char chosen[PATH_MAX];
    struct snapshot_file file = {.name = name, .create = output_create, .chosen = chosen};
    bool written = heap_write_snapshot(heap, NULL, file);
    os_print_line("loam: ", occasion, written ? "wrote " : "", written ? chosen : last_error(),
                  NULL);
}

static void write_next_file(loam_heap *heap) {
    char name[PATH_MAX];
    if (snapshot_numbered(heap->snapshots.path, ++heap->snapshots.files_written, name))
        write_and_announce(heap, name, "");
}

static void write_last_file(loam_heap *heap) {
    const struct snapshots *snapshots = &heap->snapshots;
    struct snapshot_file file = {.name = snapshots->path, .is_last = true};
    file.create = snapshots->reserved ? output_replace : output_create_own;
    if (!heap_write_snapshot(heap, world_self(&heap->world), file))
        os_print_line("loam: ", last_error(), NULL);
}

/* ---- Exhaustion ---- */

/* An object's node, and two links before and after sorting; and four bytes a granule to find it. */
static size_t memory_for_snapshot(const loam_stats *stats) {
    size_t link = sizeof(struct loose_edge) + sizeof(struct graph_edge);
    return stats->live_objects * (sizeof(struct graph_node) + 2 * link) +
           min_size(stats->heap_bytes / GRANULE * sizeof(uint32_t), stats->live_objects * PAGE);
}

/* A program may fail again and again at its limit, so another snapshot has to be of twice as much.
 * Where the limit was the system's, trying could get the process killed. */
static void write_exhaustion_file(void *arg) {
    loam_heap *heap = arg;
    struct snapshots *snapshots = &heap->snapshots;
    loam_stats stats;
    world_lock(&heap->world, NULL);
    inspector_read_stats(&heap->inspector, &stats);
    world_unlock(&heap->world);
    if (stats.heap_bytes < 2 * snapshots->exhausted_at) return;
    snapshots->exhausted_at = stats.heap_bytes + 1;

    char name[PATH_MAX];
    size_t needed = memory_for_snapshot(&stats);
    if (stats.heap_bytes + needed > os_memory_allowed()) {
        snprintf(name, sizeof name, "%zu", needed / MIB);
        os_print_line("loam: the heap is exhausted, and a snapshot would need ", name,
                      " MiB more than that; set a lower max-heap", NULL);
    } else if (snapshot_of_exhaustion(snapshots->path, name)) {
        write_and_announce(heap, name, "the heap is exhausted; ");
    }
}

/* The caller has no heap lock, so it can wait for any callback of the loader but its own. */
static bool start_thread(struct os_thread *thread, void (*fn)(void *), loam_heap *heap) {
    while (!os_start_thread(thread, "loam snapshots", fn, heap)) {
        if (!thread->declined || os_caller_holds_loader()) return false;
        os_yield();
    }
    return true;
}

/* The caller's stack may be small, so another thread does the work. Others that fail meanwhile wait
 * too, or they would end the program before the file is complete. */
static void *await_exhaustion_file(void *arg) {
    loam_heap *heap = arg;
    struct os_thread writer = {0};
    lock_acquire(&heap->snapshots.exhaustion_lock);
    if (start_thread(&writer, write_exhaustion_file, heap))
        os_join_thread(&writer);
    else
        print_message("the heap is exhausted, and no thread can be started for a snapshot");
    lock_release(&heap->snapshots.exhaustion_lock);
    return NULL;
}

void snapshots_note_exhaustion(loam_thread *self) {
    int saved = errno;
    run_aside(self->heap, self, await_exhaustion_file, self->heap);
    errno = saved;
}

/* ---- Signals ---- */

/* At whether the watcher is all that keeps the process alive. Nobody waits long for that. */
#define BETWEEN_LOOKS (250 * MILLISECOND)

static uint32_t signal_counts[OS_SIGNAL_LIMIT];
static uint32_t calls; /* futex: a signal came, or a watcher is dismissed */

/* Sequentially consistent, with the loads in watch(). */
static void call_watchers(void) {
    __atomic_fetch_add(&calls, 1, __ATOMIC_SEQ_CST);
    os_wake(&calls, INT_MAX);
}

static void on_signal(int number) {
    __atomic_fetch_add(&signal_counts[number], 1, __ATOMIC_RELAXED); /* published by `calls` */
    call_watchers();
}

/* Signals that come during a snapshot ask for one more. */
static void watch(void *arg) {
    loam_heap *heap = arg;
    struct snapshots *snapshots = &heap->snapshots;
    int number = (int)heap->config.snapshot_signal;
    /* The program's own threads may all block the signal. */
    os_allow_signal(number);
    for (;;) {
        uint32_t seen = __atomic_load_n(&calls, __ATOMIC_SEQ_CST); /* with call_watchers() */
        bool ended = PEEK(snapshots->ended);
        uint32_t count = PEEK(signal_counts[number]);
        if (count != snapshots->signals_seen) write_next_file(heap);
        snapshots->signals_seen = count;
        if (ended || os_program_has_ended()) return;
        os_wait(&calls, seen, BETWEEN_LOOKS);
    }
}

static bool start_watcher(loam_heap *heap) {
    struct snapshots *snapshots = &heap->snapshots;
    snapshots->signals_seen = PEEK(signal_counts[heap->config.snapshot_signal]);
    snapshots->has_watcher = start_thread(&snapshots->watcher, watch, heap);
    return snapshots->has_watcher;
}

/* ---- A heap's start and end ---- */

/* The last file's name is reserved at once, or a child that ends sooner would get it. */
static bool prepare_files(struct snapshots *snapshots, const char *name, bool reserve) {
    if (!output_anchor(name, snapshots->path)) return false;
    return reserve ? output_reserve(snapshots->path, &snapshots->reserved) : os_can_write_here();
}

bool snapshots_start(loam_heap *heap) {
    struct snapshots *snapshots = &heap->snapshots;
    const struct config *config = &heap->config;
    snprintf(snapshots->identity, sizeof snapshots->identity, "%d-%" PRIu64, os_process_id(),
             os_now());
    output_leave_mark(MARK_HEAP);
    if (!*config->snapshot && !config->snapshot_signal && !config->snapshot_on_oom) return true;
    const char *name = *config->snapshot ? config->snapshot : DEFAULT_SNAPSHOT;
    if (!prepare_files(snapshots, name, *config->snapshot)) {
        set_error("cannot create the snapshot %s: %s", name, output_problem(errno));
        return false;
    }
    if (!config->snapshot_signal) return true;
    if (!start_watcher(heap)) {
        set_error("cannot start a thread for snapshot-signal");
        return false;
    }
    os_on_signal((int)config->snapshot_signal, on_signal);
    return true;
}

void snapshots_after_fork(loam_heap *heap) {
    heap->snapshots.reserved = false;
    heap->snapshots.exhaustion_lock = (struct lock){0};
    heap->snapshots.exhausted_at = 0;
    if (heap->snapshots.has_watcher) start_watcher(heap);
}

static void *dismiss_watcher(void *arg) {
    struct snapshots *snapshots = arg;
    call_watchers();
    os_join_thread(&snapshots->watcher);
    snapshots->has_watcher = false;
    return NULL;
}

void snapshots_end(loam_heap *heap) {
    struct snapshots *snapshots = &heap->snapshots;
    loam_thread *self = world_self(&heap->world);
    /* A program may exit from a callback or a signal's handler, with the heap half changed. */
    if (snapshots->ended || world_is_locked_by_caller(&heap->world) || (self && self->busy)) return;
    POKE(snapshots->ended, true);
    if (snapshots->has_watcher) run_aside(heap, self, dismiss_watcher, snapshots);
    if (*heap->config.snapshot) write_last_file(heap);
}
