/* The collectors: for each, its constant, its struct collector, and its name in the options. */
#pragma once

#define EACH_COLLECTOR(ROW)                                                                        \
    ROW(COLLECTOR_ADAPTIVE, adaptive_collector, "adaptive")                                        \
    ROW(COLLECTOR_MARKSWEEP, marksweep_collector, "marksweep")                                     \
    ROW(COLLECTOR_COMPACT, compact_collector, "compact")                                           \
    ROW(COLLECTOR_SEMISPACE, semispace_collector, "semispace")                                     \
    ROW(COLLECTOR_APPEL, appel_collector, "appel")                                                 \
    ROW(COLLECTOR_GENERATIONAL, generational_collector, "generational")                            \
    ROW(COLLECTOR_BELTWAY, beltway_collector, "beltway")                                           \
    ROW(COLLECTOR_INCREMENTAL, incremental_collector, "incremental")                               \
    ROW(COLLECTOR_CONCURRENT, concurrent_collector, "concurrent")                                  \
    ROW(COLLECTOR_REFCOUNT, refcount_collector, "refcount")                                        \
    ROW(COLLECTOR_OLDER_FIRST, older_first_collector, "older-first")

#define COLLECTOR_CONSTANT(constant, collector, name) constant,
enum collector_id { EACH_COLLECTOR(COLLECTOR_CONSTANT) COLLECTOR_COUNT };

/* By id. The names end with NULL. */
extern const struct collector *const collectors[COLLECTOR_COUNT];
extern const char *const collector_names[COLLECTOR_COUNT + 1];
