/* What `loam heap` finds in a snapshot, or in what has changed since an earlier one. */
#pragma once

#include "dominators.h"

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

struct holder {
    uint32_t node;
    uint64_t retained, objects;
    uint64_t growth;             /* with no earlier snapshot, all that it retains */
    size_t within;               /* the number, from 1, of a holder that retains it; or 0 */
    struct tallies names, sites; /* of what it retains and the earlier snapshot lacks */
    struct path path;
};

struct findings {
    struct graph graph;
    bool compared;
    bool same_heap; /* if compared: so objects can be matched, and there are holders */
    struct tally total;
    struct holder *holders;
    size_t holder_count;
    struct tallies names, sites;
    struct graph words; /* keeps the tallies' names */
};

/* `earlier` may be NULL. Each list gets at most `most` rows. */
void heap_analyse(const char *earlier, const char *file, size_t most, struct findings *findings);
void heap_forget(struct findings *findings);

/* ---- print.c ---- */

void heap_print_text(const struct findings *findings);
void heap_print_json(const struct findings *findings);
