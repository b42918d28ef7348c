/* Putting the drop-in under the programs that this process starts. A failure in any of these ends
 * the process with a message. */
#pragma once

#include <stdbool.h>

/* Puts the drop-in's folder first in LD_LIBRARY_PATH, and preloads the library that reaches the
 * programs which that does not. */
void drop_in_enable(void);

/* Where temporary files go, by a name that holds after a program changes its directory. */
const char *scratch_folder(void);

enum { MOST_MISSES = 8 };

/* How far the drop-in got among the programs of a run. */
struct reach {
    bool used, made_heap;      /* any of them; one that is linked with Loam needs no drop-in */
    char *misses[MOST_MISSES]; /* sentences: which stayed on libgc, why, and what to do */
    int miss_count;
};

/* Starts to watch for programs that use libgc. Each appends to the file that LOAM_RUN_MARK names,
 * so the program's children count too. */
void drop_in_watch(void);

/* Ends the watch. */
struct reach drop_in_reach(void);

/* Prints the misses or, if no program left a mark, any reason that the file of `program` shows.
 * Returns whether it printed something. */
bool reach_explain(struct reach *reach, const char *program);
void reach_free(struct reach *reach);
