/* The files that options name. Every heap of every process that inherits the option asks for the
 * same name, and none may overwrite another's file. Creating one uses neither malloc nor stdio's
 * locks. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Puts the working directory before a relative name, so that a later chdir() does not matter.
 * Returns false with errno. */
bool output_anchor(const char *name, char path[PATH_MAX]);

/* Makes an empty file, and returns a descriptor that appends to it, or -1 with errno. The file is
 * `name` if that is free or left from an earlier run. Otherwise "gc.json" becomes "gc.PID.json",
 * and then "gc.PID-2.json". `chosen` receives the name. */
int output_create(const char *name, char chosen[PATH_MAX]);

/* Likewise, but always with the process's ID; and always `name` itself, whatever is there. */
int output_create_own(const char *name, char chosen[PATH_MAX]);
int output_replace(const char *name, char chosen[PATH_MAX]);

/* Removes a file that is left from an earlier run. False, with errno, if none could be made. */
bool output_clear(const char *name);

/* The same, for a file that is written only at the end and must not exist until then. Says whether
 * the name is now the caller's, for output_replace(). `path` is absolute, and is left as it was. */
bool output_reserve(char *path, bool *reserved);

/* Removes a regular file, but not a symbolic link to it. Keeps errno. */
void output_remove(const char *name);

/* Gives a descriptor a number out of the way of those that programs choose. */
int output_move_aside(int fd);

/* Describes an errno from one of these. */
const char *output_problem(int cause);

/* What a program under `loam run` appends, in one write, to the file that LOAM_RUN_MARK names.
 * After each but the first two come the program's name and a file's, each ended by a NUL. */
enum mark {
    MARK_DROP_IN = '+',    /* it runs on the drop-in, which also writes this when it makes a heap */
    MARK_HEAP = 'h',       /* it made a heap, and may be linked with Loam itself */
    MARK_OTHER_NAME = 'n', /* it has libgc's functions from that library */
    MARK_BUILT_IN = 'b',   /* it has them in itself; the file's name is empty */
    MARK_NOT_RESTARTED = 'r' /* it has that libgc.so.1, and could not be started again */
};

/* For the first two. */
void output_leave_mark(enum mark mark);
