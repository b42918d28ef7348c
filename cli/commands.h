/* The subcommands of `loam`. Each has a folder of its own and a row in main.c. */
#pragma once

/* Exit codes beyond 0 and 1. The last three are those of env(1). */
enum { EXIT_USAGE = 2, EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* Each is a main() whose argv[0] is "loam NAME". */
int command_run(int argc, char **argv);
int command_report(int argc, char **argv);
int command_compare(int argc, char **argv);
int command_heap(int argc, char **argv);
int command_options(int argc, char **argv);
