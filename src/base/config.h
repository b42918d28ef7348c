/* A heap's settings: plain data that api/options.c fills in and every layer may read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_BELTS = 8, MAX_MARKERS = 64, MAX_SITE_DEPTH = 32 };

enum cycles { CYCLES_AUTO, CYCLES_MANUAL, CYCLES_OFF };

/* Which words in exact slots are references. */
struct encoding {
    uint8_t tags;                 /* tags=1.3: bit t says that low three bits of t mark one; 0xff */
    uint16_t first_box, last_box; /* boxes=0xfff9-0xfffc: the top 16 bits of one; 0 and 0 */
};

struct config {
    unsigned collector;        /* collector: its place in collectors/table.h */
    size_t min_heap;           /* min-heap: no collection is needed below this; 0 */
    size_t max_heap;           /* max-heap: 0 for what the machine and the cgroup allow */
    size_t soft_max_heap;      /* soft-max-heap: 0 for a share of what the system allows */
    double growth;             /* growth=2: heap size over live data, above 1; 0 to adapt */
    unsigned trigger;          /* trigger=80%: collect at this share of the heap size; 100 */
    size_t nursery;            /* nursery: bytes between minor collections; 0 to adapt */
    uint64_t pause_ns;         /* pause=1ms: the goal; 0 where none was asked for */
    unsigned markers;          /* markers: threads that mark in a stop; 0 for each processor */
    unsigned belts[MAX_BELTS]; /* belts=25.25.100: percentages */
    unsigned belt_count;
    unsigned generations;     /* generations: 2 to MAX_BELTS; 2 */
    bool signals;             /* signals: stop threads that do not answer; on */
    bool huge_pages;          /* huge-pages; on */
    bool verify;              /* verify; off */
    uint64_t stress;          /* stress=N: collect every N allocations; 0 */
    bool stats, log;          /* stats, log; off */
    char trace[1024];         /* trace=FILE; empty */
    char snapshot[1024];      /* snapshot=FILE; empty */
    unsigned snapshot_signal; /* snapshot-signal=USR2; 0 */
    bool snapshot_on_oom;     /* snapshot-on-oom; off */
    bool previews;            /* previews: snapshots keep some text; off */
    unsigned site_depth;      /* site-depth: frames; 8 */
    size_t sites;             /* sites=32k: bytes between sampled allocations; 0 */
    enum cycles cycles;       /* cycles: when `refcount` runs a backup trace; auto */
    uint64_t release_limit;   /* release-limit: cells that one release frees; 0 for all */

    /* What the program declares about itself. LOAM_OPTIONS cannot set these. */
    bool stacks;        /* stacks: scan stacks and registers; on */
    bool whole_stacks;  /* whole-stacks: and all that has ever been used of each; off */
    bool statics;       /* statics: scan static and thread-local data; on */
    bool counted;       /* counted: variables only borrow what is retained or stored; off */
    bool auto_finalize; /* finalize=auto|manual; manual */
    struct encoding encoding;
};
