/* The values of options: what a row of the table in options.c is, and the parsers that it names. */
#pragma once

#include "base/config.h"

/* Part of the user's text. It is not terminated. */
struct span {
    const char *start;
    size_t length;
};

struct option_row;

/* Stores `value` in the row's field of `config`. Returns NULL, or what is wrong with the value as
 * words that follow it, such as "has no unit". */
typedef const char *option_parser(const struct option_row *row, struct span value,
                                  struct config *config);

struct option_row {
    const char *name;
    option_parser *parse;
    size_t offset, size;      /* of the field in struct config */
    const char *initial;      /* the default, as text */
    const char *bare;         /* what the name means with no value; NULL if it needs one */
    const char *zero;         /* a word, such as "auto", that stands for a field of zeros */
    uint64_t least, most;     /* for parse_count */
    const char *const *words; /* for parse_word: each stands for its index; NULL ends them */
    const char *expects;      /* the valid values in words, where `words` does not list them */
    bool declaration;         /* about the program itself, so LOAM_OPTIONS cannot set it */
    bool tuning;              /* it may change while the heap is in use */
    const char *help;
};

option_parser parse_flag;     /* on, off and their like, into a bool */
option_parser parse_word;     /* one of `words`, into an enum or a bool */
option_parser parse_count;    /* a whole number from `least` to `most` */
option_parser parse_percent;  /* 1 to 100 */
option_parser parse_size;     /* into bytes */
option_parser parse_time;     /* into nanoseconds */
option_parser parse_factor;   /* into a double above 1 */
option_parser parse_text;     /* as it is, into an array of char */
option_parser parse_signal;   /* a name or number, of one that a program can spare */
option_parser parse_sampling; /* a size, or a word for on */
option_parser parse_belts, parse_tags, parse_boxes;

/* Whether `text` is `word`, apart from ASCII case, hyphens and underscores. */
bool spells(struct span text, const char *word);

/* Whether `text` is the row's word for zero. A row that can be off takes any word for that. */
bool means_zero(const struct option_row *row, struct span text);

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_blank(char c) {
    return c == ' ' || c == '\t';
}
