/* The contenders of `loam compare`, and their figures. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { MOST_RUNS = 100, MOST_TRIES = 16, MOST_CONTENDERS = 32 };

enum measure { TIME, MEMORY, WORST_PAUSE, MEASURES };

struct contender {
    char *name;
    char *options; /* NULL for the system's libgc */
    double values[MEASURES][MOST_RUNS];
    int runs;
    char *failure; /* which ends its runs */
    uint64_t first_output;
    bool unsteady; /* its output varies */
};

struct comparison {
    int runs, count;
    struct contender contenders[MOST_CONTENDERS];
};

/* Copies both strings. */
void comparison_enter(struct comparison *comparison, const char *name, const char *options);

struct spread {
    double median, least, most; /* all NAN if any value is not known */
};

struct spread spread_of(const struct contender *contender, enum measure measure);

/* From the first contender's that ran well, or from one run to another. */
bool output_differs(const struct comparison *comparison, const struct contender *contender);

void comparison_print(const struct comparison *comparison);
json_t *comparison_as_json(const struct comparison *comparison);

/* Names what failed or gave other output. Returns whether every run succeeded. */
bool comparison_warn(const struct comparison *comparison);

/* Keeps to ASCII, so that the text suits both a terminal and JSON. Returns `words`. */
char *plain(char *words);
