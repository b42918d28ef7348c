/* A signal's handler can do next to nothing, and the program may be idle. So the handler only
 * counts, and each heap that wants signals has a thread that waits for the count to change. */
#include "collect/phases.h"

#include "inspect/output.h"
#include "os/error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* Runs `fn` so that no collection waits for the caller, if it is attached. */
static void run_aside(loam_heap *heap, loam_thread *at_point, void *(*fn)(void *), void *arg) {
    int previous;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    if (at_point && world_self(&heap->world) == at_point)
        thread_call_parked(at_point, fn, arg);
    else
        fn(arg);
    pthread_setcancelstate(previous, NULL);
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
    const struct graph *graph; /* NULL if there is none */
    int fd, error;
};

static void *write_and_close(void *arg) {
    struct writing *writing = arg;
    if (writing->graph) writing->error = graph_write(writing->graph, writing->fd);
    if (close(writing->fd) != 0 && !writing->error) writing->error = errno;
    return NULL;
}

bool heap_write_snapshot(loam_heap *heap, loam_thread *at_point, int fd, bool remembers_ids) {
    struct snapshot snapshot = {.remembers_ids = remembers_ids};
    bool taken = heap_snapshot(heap, at_point, &snapshot);
    struct writing writing = {taken ? &snapshot.graph : NULL, fd, 0};
    run_aside(heap, at_point, write_and_close, &writing);
    snapshot_free(&snapshot);
    if (taken && writing.error) set_error("cannot write the snapshot: %s", strerror(writing.error));
    return taken && !writing.error;
}

/* ---- The files that options ask for. Nobody can be handed an error, so it is printed. ---- */

bool snapshot_numbered(const char *name, unsigned number, char path[PATH_MAX]) {
    const char *base = basename(name), *dot = strrchr(base, '.');
    if (!dot || dot == base) dot = base + strlen(base);
    return snprintf(path, PATH_MAX, "%.*s.%u%s", (int)(dot - name), name, number, dot) < PATH_MAX;
}

static void write_file(loam_heap *heap, int fd, const char *name, bool last) {
    if (fd < 0)
        dprintf(STDERR_FILENO, "loam: cannot create the snapshot %s: %s\n", name,
                output_problem(errno));
    else if (!heap_write_snapshot(heap, last ? world_self(&heap->world) : NULL, fd, !last))
        dprintf(STDERR_FILENO, "loam: %s: %s\n", name, last_error());
    else if (!last)
        dprintf(STDERR_FILENO, "loam: wrote %s\n", name);
}

static void write_next_file(loam_heap *heap) {
    char name[PATH_MAX], chosen[PATH_MAX];
    if (!snapshot_numbered(heap->snapshots.path, ++heap->snapshots.files_written, name)) return;
    int fd = output_create(name, chosen);
    write_file(heap, fd, fd < 0 ? name : chosen, false);
}

static void write_last_file(loam_heap *heap) {
    struct snapshots *snapshots = &heap->snapshots;
    int fd = *snapshots->claimed
                 ? open(snapshots->claimed, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)
                 : output_create(snapshots->path, snapshots->claimed);
    write_file(heap, fd, snapshots->claimed, true);
}

/* At whether the watcher is all that keeps the process alive. Nobody waits long for that. */
#define BETWEEN_LOOKS (250 * MILLISECOND)

static uint32_t signal_counts[NSIG];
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
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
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
    snapshots->has_watcher = os_start_thread(&snapshots->watcher, "loam snapshots", watch, heap);
    return snapshots->has_watcher;
}

/* The last file is claimed at once, or a child that ends sooner would get its name. */
static bool prepare_files(struct snapshots *snapshots, const char *name, bool claim) {
    if (!output_anchor(name, snapshots->path)) return false;
    if (claim) {
        int fd = output_create(snapshots->path, snapshots->claimed);
        return fd >= 0 && close(fd) == 0;
    }
    return access(".", W_OK) == 0;
}

bool snapshots_start(loam_heap *heap) {
    struct snapshots *snapshots = &heap->snapshots;
    const struct config *config = &heap->config;
    snprintf(snapshots->identity, sizeof snapshots->identity, "%d-%" PRIu64, getpid(), os_now());
    if (!*config->snapshot && !config->snapshot_signal) return true;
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
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigaction((int)config->snapshot_signal, &action, NULL);
    return true;
}

void snapshots_after_fork(loam_heap *heap) {
    *heap->snapshots.claimed = '\0';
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
