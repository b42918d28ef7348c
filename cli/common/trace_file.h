/* Reading a trace, one event at a time, in constant memory. */
#pragma once

#include <stdbool.h>

enum record_type {
    RECORD_START,
    RECORD_PAUSE,
    RECORD_PHASE, /* of the pause before it */
    RECORD_BACKGROUND,
    RECORD_COLLECTION,
    RECORD_SETTINGS,
    RECORD_EXIT, /* from `loam run`, in place of the end */
    RECORD_END,
};

/* 0 where an option is not set. */
struct settings {
    double min_heap, max_heap, nursery, pause_goal, growth;
    double trigger; /* a fraction; 0 if the trace is too old to say this or the growth */
};

struct exit {
    double signal, status, peak_resident;
};

/* Times are nanoseconds since the start, and sizes are bytes. What an event lacks is zero. Strings
 * are UTF-8, and last only for the call. */
struct record {
    enum record_type type;
    const char *name;
    double time, duration;
    /* The start: */
    const char *program, *collector;
    bool checking;
    struct settings settings; /* also when they change */
    struct exit exit;
    /* Collections and the end: */
    double allocated, live, heap, condemned, survived, peak_heap;
    bool full, write_tracking_refused;
};

/* Calls `take` for each record, of which the first and only the first is the start. A trace that
 * is cut off just lacks its end. Returns NULL, or what is wrong until the next call. */
const char *trace_file_read(const char *path, void (*take)(const struct record *, void *),
                            void *data);
