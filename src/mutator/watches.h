/* Large ranges of roots whose pages the system watches for writes: static data, registered ranges,
 * and what callbacks report in one piece.
 *
 * Every page of a watch was scanned, with the watch's strength, after it was last protected. What
 * it referred to then has survived a collection, so a minor collection may skip a page that has not
 * been written. A cycle reads all that was watched when it began, beside the program, and the stops
 * show it each page that is written later. Watches never overlap, so none takes another's news. */
#pragma once

#include "heap/space.h"
#include "os/os.h"

struct watch {
    struct extent pages;
    enum strength strength;
    bool is_static;
    bool seen;     /* in this stop */
    bool armed;    /* its pages were protected at the last look */
    unsigned rest; /* looks for which it is left alone, after watching has not paid */
    unsigned failures;
};

/* The heap lock guards it. */
struct watches {
    const struct space *space;
    bool wanted;                /* by the collector */
    struct vec all;             /* struct watch, by address */
    struct vec unread;          /* struct watch: what a cycle has yet to read of each */
    size_t bytes, static_bytes; /* of those that pay: in all, and in static data */

    /* In a stop: */
    bool skipping; /* it may pass over the pages that have not been written */
    enum { NOT_ASKED, RELIABLE, UNRELIABLE } record_state;
    size_t skipped, written; /* bytes */

    struct write_record record;
};

/* Asking about a stack takes longer than reading what is in use of it. */
static inline bool root_may_be_watched(enum root_type root) {
    return root == ROOT_STATIC || root == ROOT_RANGE || root == ROOT_CALLBACK;
}

void watches_destroy(struct watches *watches);

/* Around the visits of a stop. The second drops the watches whose ranges are no longer roots. */
void watches_begin(struct watches *watches, bool skipping);
void watches_end(struct watches *watches);

/* Serves as a tracer's `visit_large`. */
void watches_visit(struct watches *watches, loam_tracer *tracer, struct extent range);

/* In the stop that begins a cycle. Without memory it returns false, and then that stop must not
 * skip anything. */
bool watches_show_cycle(struct watches *watches);

/* Beside the program: shows the cycle's tracer a few more pages, by way of a buffer. Returns false
 * if none were left. */
bool watches_read_some(struct watches *watches, loam_tracer *tracer, struct extent buffer);
