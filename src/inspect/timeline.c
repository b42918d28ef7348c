/* In a stop this only reads the clock; events are written once the world runs again.
 *
 * The file is a JSON array with an event on each line, and viewers accept it without its closing
 * bracket. Each write ends with a whole event. Events are written at once, so that a crash loses
 * none, unless they keep coming faster than one a millisecond: then it loses that millisecond's. */
#include "inspect/timeline.h"

#include "base/error.h"
#include "inspect/json_out.h"
#include "inspect/output.h"
#include "runtime/heap.h"

#include <errno.h>

enum {
    FORMAT_VERSION = 1,
    BUFFER_SIZE = 64 * KIB,
    ROOM = 16 * KIB, /* more than any one call writes, so the buffer never spills by itself */
    MOST_PHASES = 16,
    BURST = 100, /* writes that may follow each other at once */
    NAMED_THREADS = 64,
};

/* The options that advice depends on. A libgc program may change them at any time. */
struct settings {
    uint64_t min_heap, max_heap, nursery, pause_ns, growth_percent, trigger_percent;
};

struct timeline {
    struct observer observer;
    struct inspector *inspector;
    enum { NO_FILE, WRITING, FAILED } state;
    struct json_out out;
    struct file_identity identity;
    uint64_t began;
    uint64_t
        spent; /* each write uses up a millisecond of the past; this is how far that has come */
    struct settings written;
    int process, thread;
    int named[NAMED_THREADS]; /* threads whose names are in the file, by their low bits */

    /* Of the stop under way. Each phase ends where the next begins. */
    struct {
        const char *name;
        uint64_t end;
    } phases[MOST_PHASES];
    unsigned phase_count;
    uint64_t stop_began;

    char name[PATH_MAX], path[PATH_MAX]; /* what the option asks for, and what this heap got */
    char buffer[BUFFER_SIZE];
};

/* ---- Phases ---- */

/* What was being done until `phase`, or NULL if that goes on. */
static const char *work_before(const struct timeline *timeline, enum phase phase) {
    const struct marker *marker = &timeline->inspector->heap->collection.marker;
    switch (phase) {
    case PHASE_STOPPED:
        return "stop";
    case PHASE_ROOTS_SCANNED:
        return "roots";
    case PHASE_GAVE_UP:
    case PHASE_MARKED:
        return mode_evacuates(marker->view.mode) ? "copy" : "mark";
    case PHASE_TRACED:
        return "weak";
    case PHASE_FREED:
        return "sweep";
    case PHASE_SLID:
        return "compact";
    case PHASE_REMARKED:
        return "remark";
    case PHASE_END:
        return "resume";
    default:
        return NULL;
    }
}

static void notice(struct observer *observer, enum phase phase, struct marker *marker) {
    struct timeline *timeline = (struct timeline *)observer;
    if (marker && marker->role != MARKER_OF_STOP) return;
    if (phase == PHASE_START) {
        timeline->phase_count = 0;
        timeline->stop_began = os_now();
    }
    const char *name = work_before(timeline, phase);
    if (!name || timeline->phase_count == MOST_PHASES) return;
    timeline->phases[timeline->phase_count].name = name;
    timeline->phases[timeline->phase_count++].end = os_now();
}

/* ---- The file ---- */

static bool is_our_file(const struct timeline *timeline, int fd) {
    struct file_identity file;
    return os_identify_file(fd, &file) && file.number == timeline->identity.number &&
           file.device == timeline->identity.device;
}

static void close_file(struct timeline *timeline) {
    if (timeline->state == WRITING && is_our_file(timeline, timeline->out.fd))
        os_close_output(timeline->out.fd);
}

static void give_up(struct timeline *timeline, int cause) {
    print_message("cannot write the trace %s: %s", timeline->path, os_error_text(cause));
    close_file(timeline);
    timeline->state = FAILED;
}

/* The program may have closed the descriptor, and may have opened a file of its own there. */
static int reclaim_descriptor(struct timeline *timeline) {
    if (is_our_file(timeline, timeline->out.fd)) return 0;
    int fd = os_open_output(timeline->path, FILE_AGAIN);
    if (fd < 0) return errno;
    if (!is_our_file(timeline, fd)) {
        os_close_output(fd);
        return ENOENT;
    }
    timeline->out.fd = output_move_aside(fd);
    return 0;
}

static void flush(struct timeline *timeline) {
    struct undisturbed program = leave_undisturbed();
    int cause = reclaim_descriptor(timeline);
    if (!cause && !json_out_flush(&timeline->out)) cause = timeline->out.error;
    if (cause) give_up(timeline, cause);
    restore_undisturbed(program);
}

/* ---- Events ---- */

/* Macros, so that the punctuation is joined and measured at compile time. */
#define NUMBER(out, prefix, value) (json_out_raw(out, prefix), json_out_uint(out, value))
#define FIELD(out, key, value) NUMBER(out, ",\"" key "\":", value)
#define FLAG(out, key, value)                                                                      \
    json_out_raw(out, (value) ? ",\"" key "\":true" : ",\"" key "\":false")
#define TEXT(out, key, value) (json_out_raw(out, ",\"" key "\":"), json_out_string(out, value))

/* Leaves the object open. `type` holds the fields that say what sort of event it is. */
static void begin_event(struct timeline *timeline, const char *type, const char *name,
                        uint64_t time) {
    struct json_out *out = &timeline->out;
    json_out_raw(out, type);
    TEXT(out, "name", name);
    FIELD(out, "pid", timeline->process);
    FIELD(out, "tid", timeline->thread);
    json_out_raw(out, ",\"ts\":");
    json_out_thousandths(out, time);
}

#define TYPE(ph, category) "{\"ph\":\"" ph "\",\"cat\":\"" category "\""

static void write_span(struct timeline *timeline, const char *type, const char *name,
                       uint64_t start, uint64_t end) {
    begin_event(timeline, type, name, start);
    json_out_raw(&timeline->out, ",\"dur\":");
    json_out_thousandths(&timeline->out, end - start);
    json_out_raw(&timeline->out, "},\n");
}

static void write_name(struct timeline *timeline, const char *of, const char *name) {
    begin_event(timeline, TYPE("M", "__metadata"), of, timeline->began);
    json_out_raw(&timeline->out, ",\"args\":{\"name\":");
    json_out_string(&timeline->out, name);
    json_out_raw(&timeline->out, "}},\n");
}

static struct settings settings_of(const struct timeline *timeline) {
    const struct config *config = &timeline->inspector->heap->config;
    return (struct settings){config->min_heap,
                             config->max_heap,
                             config->nursery,
                             config->pause_ns,
                             (uint64_t)(config->growth * 100 + 0.01),
                             config->trigger};
}

/* Goes on with open arguments, and ends the event. */
static void end_with_settings(struct timeline *timeline) {
    struct json_out *out = &timeline->out;
    struct settings now = timeline->written = settings_of(timeline);
    NUMBER(out, "\"min_heap\":", now.min_heap);
    FIELD(out, "max_heap", now.max_heap);
    FIELD(out, "nursery", now.nursery);
    FIELD(out, "pause_ns", now.pause_ns);
    FIELD(out, "growth_percent", now.growth_percent);
    FIELD(out, "trigger_percent", now.trigger_percent);
    json_out_raw(out, "}},\n");
}

static void write_changed_settings(struct timeline *timeline, uint64_t time) {
    struct settings now = settings_of(timeline);
    if (memcmp(&now, &timeline->written, sizeof now) == 0) return;
    begin_event(timeline, TYPE("i", "loam"), "settings", time);
    json_out_raw(&timeline->out, ",\"args\":{");
    end_with_settings(timeline);
}

static void write_start(struct timeline *timeline) {
    struct json_out *out = &timeline->out;
    const struct config *config = &timeline->inspector->heap->config;
    char program[256] = "";
    snprintf(program, sizeof program, "%s", os_program_name());
    json_out_raw(out, "[\n");
    begin_event(timeline, TYPE("i", "loam"), "start", timeline->began);
    NUMBER(out, ",\"args\":{\"version\":", FORMAT_VERSION);
    TEXT(out, "loam", LOAM_VERSION);
    TEXT(out, "program", program);
    TEXT(out, "collector", timeline->inspector->stats.collector);
    FLAG(out, "checking", config->verify || config->stress);
    json_out_raw(out, ",");
    end_with_settings(timeline);
    write_name(timeline, "process_name", program);
}

/* Returns false with errno. */
static bool create_file(struct timeline *timeline) {
    int fd = output_create(timeline->name, timeline->path);
    if (fd < 0) return false;
    os_identify_file(fd, &timeline->identity);
    timeline->out = json_out_to(output_move_aside(fd), timeline->buffer, sizeof timeline->buffer);
    timeline->process = os_process_id();
    timeline->thread = os_thread_id();
    timeline->state = WRITING;
    timeline->spent = 0;
    memset(timeline->named, 0, sizeof timeline->named);
    write_start(timeline);
    return true;
}

/* Gets ready for events of the calling thread, and returns whether they can be written. */
static bool prepare(struct timeline *timeline) {
    if (timeline->state == NO_FILE) {
        struct undisturbed program = leave_undisturbed();
        if (!create_file(timeline)) give_up(timeline, errno);
        restore_undisturbed(program);
    }
    if (timeline->state != WRITING) return false;
    const loam_thread *self = world_self(&timeline->inspector->heap->world);
    int thread = timeline->thread = self ? self->id : os_thread_id();
    if (timeline->named[thread % NAMED_THREADS] != thread) {
        char name[16] = "";
        os_thread_name(thread, name, sizeof name);
        write_name(timeline, "thread_name", name);
        timeline->named[thread % NAMED_THREADS] = thread;
    }
    return true;
}

/* For viewers, which draw these as graphs. */
static void write_counters(struct timeline *timeline, uint64_t now) {
    struct json_out *out = &timeline->out;
    const loam_heap *heap = timeline->inspector->heap;
    const loam_thread *thread;
    unsigned threads = 0;
    LIST_FOREACH (thread, &heap->world.threads, link) threads += !thread->gone;
    begin_event(timeline, TYPE("C", "counter"), "bytes", now);
    NUMBER(out, ",\"args\":{\"heap\":", heap->space.resident_bytes);
    FIELD(out, "live", heap->space.old_bytes);
    json_out_raw(out, "}},\n");
    begin_event(timeline, TYPE("C", "counter"), "threads", now);
    NUMBER(out, ",\"args\":{\"attached\":", threads);
    json_out_raw(out, "}},\n");
}

static void flush_if_due(struct timeline *timeline, uint64_t now) {
    uint64_t spent = max_size(timeline->spent, now - min_size(BURST * MILLISECOND, now));
    if (spent + MILLISECOND > now && timeline->out.used < BUFFER_SIZE - ROOM) return;
    timeline->spent = min_size(spent + MILLISECOND, now);
    write_counters(timeline, now);
    flush(timeline);
}

void timeline_pause(struct timeline *timeline, const char *name, uint64_t start, uint64_t end) {
    if (!prepare(timeline)) return;
    write_span(timeline, TYPE("X", "pause"), name, start, end);
    uint64_t from = timeline->stop_began;
    bool stopped = from >= start;
    for (unsigned i = 0; stopped && i < timeline->phase_count; i++) {
        uint64_t until = timeline->phases[i].end;
        write_span(timeline, TYPE("X", "phase"), timeline->phases[i].name, from, until);
        from = until;
    }
    /* A stop's collection follows at once, and shares the write. */
    if (!stopped || timeline->out.used >= BUFFER_SIZE - ROOM) flush_if_due(timeline, end);
}

void timeline_background(struct timeline *timeline, uint64_t start, uint64_t end) {
    if (!prepare(timeline)) return;
    write_span(timeline, TYPE("X", "background"), "cycle", start, end);
    flush_if_due(timeline, os_now());
}

/* Opens the arguments that a collection and the end have in common. */
static void begin_sizes(struct timeline *timeline, uint64_t allocated) {
    struct json_out *out = &timeline->out;
    const struct space *space = &timeline->inspector->heap->space;
    NUMBER(out, ",\"args\":{\"allocated\":", allocated);
    FIELD(out, "live", space->old_bytes);
    FIELD(out, "heap", space->resident_bytes);
}

void timeline_collection(struct timeline *timeline, const struct collection_report *collection) {
    if (!prepare(timeline)) return;
    struct json_out *out = &timeline->out;
    write_changed_settings(timeline, collection->end);
    if (!collection->in_one_pause) {
        /* It overlaps pauses without nesting in them, so it needs a track of its own. */
        uint64_t start = max_size(collection->start, timeline->began);
        begin_event(timeline, TYPE("b", "cycle"), collection->name, start);
        json_out_raw(out, ",\"id\":1},\n");
        begin_event(timeline, TYPE("e", "cycle"), collection->name, collection->end);
        json_out_raw(out, ",\"id\":1},\n");
    }
    begin_event(timeline, TYPE("i", "collection"), collection->name, collection->end);
    begin_sizes(timeline, collection->allocated);
    FLAG(out, "full", collection->full);
    if (collection->condemned) {
        FIELD(out, "condemned", collection->condemned);
        FIELD(out, "survived", collection->survived);
    }
    json_out_raw(out, "}},\n");
    flush_if_due(timeline, collection->end);
}

/* ---- A timeline's life ---- */

struct timeline *timeline_open(struct inspector *inspector) {
    loam_heap *heap = inspector->heap;
    const char *name = heap->config.trace;
    struct timeline *timeline = os_map(sizeof *timeline);
    if (timeline) {
        timeline->inspector = inspector;
        timeline->began = os_now();
        if (output_anchor(name, timeline->name) && create_file(timeline)) {
            flush(timeline);
            timeline->observer.notice = notice;
            SLIST_INSERT_HEAD(&heap->observers, &timeline->observer, link);
            return timeline;
        }
    }
    set_error("cannot create the trace %s: %s", name, output_problem(errno));
    if (timeline) os_unmap(timeline, sizeof *timeline);
    return NULL;
}

void timeline_after_fork(struct timeline *timeline) {
    close_file(timeline);
    timeline->state = NO_FILE;
    timeline->began = os_now();
}

void timeline_close(struct timeline *timeline) {
    const struct inspector *inspector = timeline->inspector;
    if (timeline->state == WRITING && prepare(timeline)) {
        struct json_out *out = &timeline->out;
        uint64_t now = os_now();
        write_counters(timeline, now);
        begin_event(timeline, TYPE("i", "loam"), "end", now);
        begin_sizes(timeline, inspector_recent_bytes(inspector));
        FIELD(out, "peak_heap", inspector->heap->space.peak_resident_bytes);
        FLAG(out, "write_tracking_refused", inspector->stats.write_tracking_refused);
        json_out_raw(out, "}}\n]\n");
        flush(timeline);
        close_file(timeline);
    }
    SLIST_REMOVE(&inspector->heap->observers, &timeline->observer, observer, link);
    os_unmap(timeline, sizeof *timeline);
}
