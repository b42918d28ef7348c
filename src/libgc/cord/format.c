/* printf() for cords. The C library does each conversion but %r, %n and %%. */
#include "tree.h"

#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <wchar.h>

struct conversion {
    char flags[8];
    int width, precision; /* as printf() takes them for `*`: negative is to the left, and none */
    char size[3];
    char letter;
};

/* A number in the format, or from the arguments. False if it is too large. */
static bool parse_number(const char **at, va_list *arguments, int *number) {
    int64_t value = 0;
    if (**at == '*') {
        ++*at;
        *number = va_arg(*arguments, int);
        return *number != INT_MIN;
    }
    for (; **at >= '0' && **at <= '9' && value <= INT_MAX; ++*at) value = value * 10 + (**at - '0');
    *number = (int)value;
    return value <= INT_MAX;
}

/* From just past the percent sign. */
static bool parse(const char **at, va_list *arguments, struct conversion *parsed) {
    *parsed = (struct conversion){.precision = -1};
    for (; **at && strchr("-+ #0'I", **at); ++*at)
        if (!strchr(parsed->flags, **at)) parsed->flags[strlen(parsed->flags)] = **at;
    if (!parse_number(at, arguments, &parsed->width)) return false;
    if (**at == '.') {
        ++*at;
        if (!parse_number(at, arguments, &parsed->precision)) return false;
    }
    for (size_t i = 0; i < 2 && **at && strchr("hlLqjzt", **at); i++) parsed->size[i] = *(*at)++;
    parsed->letter = *(*at)++;
    return parsed->letter != '\0';
}

static CORD format_cord(const struct conversion *conversion, CORD cord) {
    if (conversion->precision >= 0) cord = CORD_substr(cord, 0, (size_t)conversion->precision);
    size_t length = CORD_len(cord), width = (size_t)abs(conversion->width);
    CORD padding = CORD_chars(' ', width > length ? width - length : 0);
    return conversion->width < 0 || strchr(conversion->flags, '-') ? CORD_cat(cord, padding)
                                                                   : CORD_cat(padding, cord);
}

/* Whether an integer has 64 bits. */
static bool is_long(const struct conversion *conversion) {
    if (strcmp(conversion->size, "l") == 0) return sizeof(long) == sizeof(int64_t);
    return conversion->size[0] && conversion->size[0] != 'h';
}

static void store_count(const struct conversion *conversion, void *place, size_t count) {
    if (is_long(conversion))
        *(int64_t *)place = (int64_t)count;
    else if (conversion->size[1])
        *(signed char *)place = (signed char)count;
    else if (conversion->size[0] == 'h')
        *(short *)place = (short)count;
    else
        *(int *)place = (int)count;
}

/* Returns the length of a text from malloc(), or -1. */
static int format_natively(const struct conversion *conversion, va_list *arguments, char **text) {
    char format[64], precision[16] = "", letter = conversion->letter;
    /* A number that was not given is left out, since MinGW pads a pointer only then. */
    if (conversion->precision >= 0)
        snprintf(precision, sizeof precision, ".%d", conversion->precision);
    snprintf(format, sizeof format, "%%%s%.0d%s%s%c", conversion->flags, conversion->width,
             precision, conversion->size, letter);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* it is the caller's */
#define FORMAT(value) asprintf(text, format, value)
    if (strchr("diouxX", letter) && is_long(conversion)) return FORMAT(va_arg(*arguments, int64_t));
    if (strchr("diouxXcC", letter)) return FORMAT(va_arg(*arguments, int));
    if (strchr("sSp", letter)) return FORMAT(va_arg(*arguments, void *));
    if (letter == 'm') return FORMAT(0);
    if (strchr("aAeEfFgG", letter) && conversion->size[0] == 'L')
        return FORMAT(va_arg(*arguments, long double));
    if (strchr("aAeEfFgG", letter)) return FORMAT(va_arg(*arguments, double));
#pragma GCC diagnostic pop
    errno = EINVAL;
    return -1;
}

static bool append_conversion(CORD *all, const char **at, va_list *arguments) {
    struct conversion conversion;
    if (!parse(at, arguments, &conversion)) {
        errno = EINVAL;
        return false;
    }
    if (conversion.letter == 'r') {
        *all = CORD_cat(*all, format_cord(&conversion, va_arg(*arguments, CORD)));
    } else if (conversion.letter == '%') { /* some libraries refuse a width with it */
        *all = CORD_cat(*all, "%");
    } else if (conversion.letter == 'n') {
        store_count(&conversion, va_arg(*arguments, void *), CORD_len(*all));
    } else {
        char *text;
        int length = format_natively(&conversion, arguments, &text);
        if (length < 0) return false;
        *all = CORD_cat(*all, cord_copy_of(text, (size_t)length));
        free(text);
    }
    return true;
}

int CORD_vsprintf(CORD *result, CORD format, va_list arguments) {
    const char *text = CORD_to_const_char_star(format), *end = text + CORD_len(format);
    CORD all = CORD_EMPTY;
    bool good = true;
    va_list rest;
    va_copy(rest, arguments);
    for (const char *at = text; good && at < end;) {
        const char *percent = memchr(at, '%', (size_t)(end - at));
        all = CORD_cat(all, cord_copy_of(at, (size_t)((percent ? percent : end) - at)));
        if (!percent) break;
        at = percent + 1;
        good = append_conversion(&all, &at, &rest);
    }
    va_end(rest);
    GC_reachable_here(text);
    if (!good) return -1;
    *result = all;
    if (CORD_len(all) <= INT_MAX) return (int)CORD_len(all);
    errno = EOVERFLOW;
    return -1;
}

int CORD_vfprintf(FILE *file, CORD format, va_list arguments) {
    CORD all;
    int length = CORD_vsprintf(&all, format, arguments);
    return length < 0 || CORD_put(all, file) == EOF ? -1 : length;
}

int CORD_vprintf(CORD format, va_list arguments) {
    return CORD_vfprintf(stdout, format, arguments);
}

int CORD_sprintf(CORD *result, CORD format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = CORD_vsprintf(result, format, arguments);
    va_end(arguments);
    return length;
}

int CORD_fprintf(FILE *file, CORD format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = CORD_vfprintf(file, format, arguments);
    va_end(arguments);
    return length;
}

int CORD_printf(CORD format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = CORD_vprintf(format, arguments);
    va_end(arguments);
    return length;
}
