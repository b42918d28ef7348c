/* What `loam heap` finds in a snapshot, or in what has changed since an earlier one. */
#pragma once

#include "frames.h"
#include "links.h"

#include "inspect/path.h"

/* The objects with one name, or the sampled ones from one site. */
struct tally {
    const char *name;
    int64_t count, bytes;
    int64_t added_count, added_bytes; /* with no earlier snapshot, the same */
};

/* Most first. */
struct tallies {
    struct tally *rows;
    size_t count;
};

enum { ROWS_IN_A_HOLDER = 3 };

struct holder {
    uint32_t node;
    uint64_t retained, objects;
    uint64_t growth;                     /* with no earlier snapshot, all that it retains */
    size_t within;                       /* the number, from 1, of a holder that retains it; or 0 */
    struct tallies names, sites;         /* of what it retains and the earlier snapshot lacks */
    const char *texts[ROWS_IN_A_HOLDER]; /* some previews of the same, all different; then NULL */
    struct path path;
};

/* One object, in full. */
struct opened {
    struct holder holder;
    uint32_t dominator; /* a node; 0 if several roots keep it */
    struct links referrers, references;
};

struct findings {
    struct graph graph;
    bool compared;
    bool same_heap; /* if compared: so objects can be matched, and there are holders */
    struct tally total;
    struct holder *holders;
    size_t holder_count;
    struct tallies names, sites;
    struct opened *opened; /* if one was asked for */
    struct graph words;    /* keeps the tallies' names */
};

struct query {
    const char *earlier, *file; /* the first may be NULL */
    size_t most;                /* rows in each list */
    struct frame_filter frames;
    size_t holder; /* to open, by its number from 1; or 0 */
    uint32_t id;   /* of an object to open; or 0 */
};

/* Ends the process with a message if there is no such holder or object. */
void heap_analyse(const struct query *query, struct findings *findings);
void heap_forget(struct findings *findings);

/* ---- print.c ---- */

void heap_print_text(const struct findings *findings);
void heap_print_json(const struct findings *findings);
