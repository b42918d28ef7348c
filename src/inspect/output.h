/* The files that options name. Every heap of every process that inherits the option asks for the
 * same name, and none may overwrite another's file. Uses neither malloc nor stdio's locks. */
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

/* Empties a file that is left from an earlier run, or makes it. Returns false with errno. */
bool output_clear(const char *name);

/* Describes an errno from one of these. */
const char *output_problem(int cause);
