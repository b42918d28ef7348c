/* Why the drop-in cannot reach a program, and what to do. The caller frees the sentences. */
#pragma once

/* What the file of `program`, found through PATH, or of its interpreter shows; or NULL. */
char *obstacle_in(const char *program);

/* For a program that is known to hold its own copy of libgc. */
char *obstacle_built_in(const char *program);
