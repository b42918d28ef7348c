/* Parsers for the values of options. None depends on the locale, which is why they use neither
 * <ctype.h> nor strtod(), and none lets a number wrap. */
#include "api/option_values.h"

#include "os/os.h"

#include <string.h>

static const char invalid[] = "is not valid";
static const char out_of_range[] = "is out of range";
static const char no_unit[] = "has no unit";

static char lower(char c) {
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

bool spells(struct span text, const char *word) {
    for (size_t i = 0; i < text.length; i++) {
        char c = lower(text.start[i]);
        /* A leading hyphen may be a minus sign, so it counts. */
        if (i > 0 && (c == '-' || c == '_')) continue;
        if (*word == '-') word++;
        if (*word == '\0' || *word++ != c) return false;
    }
    return *word == '\0';
}

/* The index of the word that `text` spells, or -1. */
static int find_word(struct span text, const char *const *words) {
    for (int i = 0; words[i]; i++)
        if (spells(text, words[i])) return i;
    return -1;
}

static const char *const on_words[] = {"on", "yes", "true", "1", NULL};
static const char *const off_words[] = {"off", "no", "false", "0", NULL};

bool means_zero(const struct option_row *row, struct span text) {
    if (!row->zero) return false;
    return spells(text, row->zero) || spells(text, "0") ||
           (strcmp(row->zero, "off") == 0 && find_word(text, off_words) >= 0);
}

static void *field_of(const struct option_row *row, struct config *config) {
    return (char *)config + row->offset;
}

static const char *store(const struct option_row *row, struct config *config, uint64_t number) {
    uint8_t byte = (uint8_t)number;
    uint32_t half = (uint32_t)number;
    const void *from = &number;
    if (row->size == sizeof byte) from = &byte;
    if (row->size == sizeof half) from = &half;
    memcpy(field_of(row, config), from, row->size);
    return NULL;
}

/* ---- Reading from the front of a span ---- */

static void skip(struct span *text, size_t count) {
    text->start += count;
    text->length -= count;
}

static void skip_blanks(struct span *text) {
    while (text->length && is_blank(*text->start)) skip(text, 1);
}

static bool take(struct span *text, char wanted) {
    if (!text->length || lower(*text->start) != wanted) return false;
    skip(text, 1);
    return true;
}

static unsigned digit_value(char c) {
    if (is_digit(c)) return (unsigned)(c - '0');
    return lower(c) >= 'a' && lower(c) <= 'f' ? (unsigned)(lower(c) - 'a' + 10) : UINT8_MAX;
}

/* Takes one digit or more. A number too large for 64 bits reads as UINT64_MAX. */
static bool take_whole(struct span *text, unsigned base, uint64_t *number) {
    const char *start = text->start;
    for (*number = 0; text->length && digit_value(*text->start) < base; skip(text, 1))
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit_value(*text->start), number))
            *number = UINT64_MAX;
    return text->start != start;
}

enum { BILLION = 1000000000 };

struct decimal {
    uint64_t whole, billionths;
};

/* Takes a number such as 2, 1.5 or .5, and the blanks between it and its unit. */
static bool take_decimal(struct span *text, struct decimal *number) {
    bool any = take_whole(text, 10, &number->whole);
    number->billionths = 0;
    if (take(text, '.')) {
        for (uint64_t place = BILLION / 10; text->length && is_digit(*text->start); place /= 10) {
            number->billionths += place * digit_value(*text->start);
            skip(text, 1);
            any = true;
        }
    }
    skip_blanks(text);
    return any;
}

/* Takes a list such as 25.25.100, in which each number may be followed by `suffix`. */
static const char *take_list(struct span text, char suffix, uint64_t least, uint64_t most,
                             unsigned *list, unsigned room, unsigned *count) {
    *count = 0;
    do {
        uint64_t number;
        if (!take_whole(&text, 10, &number)) return invalid;
        if (number < least || number > most) return out_of_range;
        if (*count == room) return "is too long";
        list[(*count)++] = (unsigned)number;
        skip_blanks(&text);
        if (suffix) take(&text, suffix);
    } while (take(&text, '.'));
    return text.length ? invalid : NULL;
}

/* ---- Quantities ---- */

struct unit {
    uint64_t scale;
    const char *spellings[8];
};

struct quantity {
    const struct unit *units; /* a scale of 0 ends them */
    uint64_t least_bare;      /* a smaller number with no unit was probably meant to have one */
    uint64_t most;
};

static const char *parse_quantity(const struct option_row *row, struct span value,
                                  struct config *config, const struct quantity *quantity) {
    struct decimal number;
    if (!take_decimal(&value, &number)) return invalid;
    bool zero = !number.whole && !number.billionths;
    uint64_t scale = 1;
    if (value.length) {
        const struct unit *unit = quantity->units;
        while (unit->scale && find_word(value, unit->spellings) < 0) unit++;
        if (!unit->scale) return "has an unknown unit";
        scale = unit->scale;
    } else if (!zero && (number.billionths || number.whole < quantity->least_bare)) {
        return no_unit;
    }
    __uint128_t amount =
        (__uint128_t)number.whole * scale + (__uint128_t)number.billionths * scale / BILLION;
    if (amount > quantity->most) return "is too large";
    if (!amount && !zero) return "is too small";
    return store(row, config, (uint64_t)amount);
}

const char *parse_size(const struct option_row *row, struct span value, struct config *config) {
    static const struct unit units[] = {
        {1, {"b", "byte", "bytes"}},
        {1ULL << 10, {"k", "kb", "ki", "kib", "kilobyte", "kilobytes"}},
        {1ULL << 20, {"m", "mb", "mi", "mib", "megabyte", "megabytes"}},
        {1ULL << 30, {"g", "gb", "gi", "gib", "gigabyte", "gigabytes"}},
        {1ULL << 40, {"t", "tb", "ti", "tib", "terabyte", "terabytes"}},
        {0, {NULL}},
    };
    /* The most is a process's whole address space, so sums of sizes cannot overflow. */
    static const struct quantity bytes = {units, 4096, 1ULL << 47};
    return parse_quantity(row, value, config, &bytes);
}

const char *parse_time(const struct option_row *row, struct span value, struct config *config) {
    static const struct unit units[] = {
        {1, {"ns", "nsec", "nanosecond", "nanoseconds"}},
        /* Both the micro sign and the Greek letter mu. */
        {1000, {"us", "usec", "\u00b5s", "\u03bcs", "microsecond", "microseconds"}},
        {1000000, {"ms", "msec", "millisecond", "milliseconds"}},
        {BILLION, {"s", "sec", "second", "seconds"}},
        {0, {NULL}},
    };
    static const struct quantity nanoseconds = {units, UINT64_MAX, 3600ULL * BILLION};
    return parse_quantity(row, value, config, &nanoseconds);
}

/* ---- The rest ---- */

const char *parse_flag(const struct option_row *row, struct span value, struct config *config) {
    bool on = find_word(value, on_words) >= 0;
    return on || find_word(value, off_words) >= 0 ? store(row, config, on) : invalid;
}

const char *parse_word(const struct option_row *row, struct span value, struct config *config) {
    int index = find_word(value, row->words);
    return index < 0 ? invalid : store(row, config, (uint64_t)index);
}

const char *parse_count(const struct option_row *row, struct span value, struct config *config) {
    if (row->bare && find_word(value, on_words) >= 0)
        value = (struct span){row->bare, strlen(row->bare)};
    uint64_t number;
    if (!take_whole(&value, 10, &number) || value.length) return invalid;
    return number < row->least || number > row->most ? out_of_range : store(row, config, number);
}

const char *parse_percent(const struct option_row *row, struct span value, struct config *config) {
    unsigned percent, count;
    if (memchr(value.start, '.', value.length)) return "is not a whole number";
    const char *problem = take_list(value, '%', 1, 100, &percent, 1, &count);
    return problem ? problem : store(row, config, percent);
}

const char *parse_factor(const struct option_row *row, struct span value, struct config *config) {
    struct decimal number;
    if (!take_decimal(&value, &number)) return invalid;
    take(&value, 'x');
    if (value.length) return invalid;
    double factor = (double)number.whole + (double)number.billionths / BILLION;
    if (factor <= 1 || factor > 100) return out_of_range;
    memcpy(field_of(row, config), &factor, sizeof factor);
    return NULL;
}

const char *parse_text(const struct option_row *row, struct span value, struct config *config) {
    if (value.length >= row->size) return "is too long";
    char *field = field_of(row, config);
    memcpy(field, value.start, value.length);
    field[value.length] = '\0';
    return NULL;
}

const char *parse_signal(const struct option_row *row, struct span value, struct config *config) {
    const char *const *names = os_signal_names;
    const unsigned *numbers = os_signal_numbers;
    if (value.length > 3 && spells((struct span){value.start, 3}, "sig")) skip(&value, 3);
    int index = find_word(value, names);
    if (index >= 0) return store(row, config, numbers[index]);
    uint64_t number;
    if (!take_whole(&value, 10, &number) || value.length) return invalid;
    bool spare = os_is_spare_signal(number);
    for (index = 0; names[index]; index++) spare |= number == numbers[index];
    return spare ? store(row, config, number) : out_of_range;
}

const char *parse_sampling(const struct option_row *row, struct span value, struct config *config) {
    if (find_word(value, on_words) >= 0) value = (struct span){row->bare, strlen(row->bare)};
    return parse_size(row, value, config);
}

const char *parse_belts(const struct option_row *row, struct span value, struct config *config) {
    (void)row;
    memset(config->belts, 0, sizeof config->belts);
    return take_list(value, '%', 1, 100, config->belts, MAX_BELTS, &config->belt_count);
}

const char *parse_tags(const struct option_row *row, struct span value, struct config *config) {
    enum { TAGS = 8 };
    if (spells(value, "any")) return store(row, config, UINT8_MAX);
    unsigned tags[TAGS], count, bits = 0;
    const char *problem = take_list(value, '\0', 0, TAGS - 1, tags, TAGS, &count);
    if (problem) return problem;
    for (unsigned i = 0; i < count; i++) bits |= 1U << tags[i];
    return store(row, config, bits);
}

/* Boxes are in hexadecimal, with or without 0x. */
static bool take_box(struct span *text, uint64_t *box) {
    struct span rest = *text;
    if (take(&rest, '0') && take(&rest, 'x')) *text = rest;
    return take_whole(text, 16, box);
}

const char *parse_boxes(const struct option_row *row, struct span value, struct config *config) {
    (void)row;
    uint64_t first = 0, last = 0;
    if (!spells(value, "none")) {
        if (!take_box(&value, &first)) return invalid;
        last = first;
        if ((take(&value, '-') && !take_box(&value, &last)) || value.length) return invalid;
        if (first > last || last > UINT16_MAX) return out_of_range;
    }
    config->encoding.first_box = (uint16_t)first;
    config->encoding.last_box = (uint16_t)last;
    return NULL;
}
