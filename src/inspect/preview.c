/* A runtime's string usually has a header, and may have an older object's bytes after its end. So
 * the first long stretch of text is taken. A short one may be part of a number or an address, and
 * counts only if it stands as a string would: at the start of a field, and ended by a NUL. */
#include "inspect/preview.h"

#include "heap/kind.h"
#include "inspect/json_out.h"
#include "os/os.h"

enum {
    EXAMINED = 256, /* bytes: any header, and a preview's worth of wide characters */
    LONG_TEXT = 8,  /* bytes: more than an address has that are not zero */
    SHORT_TEXT = 3,
    FIELD_SIZE = 4,
};

/* A program may have protected whole pages of a cell. */
static bool copy_start(uintptr_t *words, const char *cell, size_t size) {
    bool is_large = size >= SMALLEST_PAGE;
    if (is_large && !os_peek(words, cell, EXAMINED)) return false;
    for (size_t i = 0; i < min_size(size, EXAMINED) / sizeof *words; i++)
        words[i] = os_initialised(is_large ? words[i] : read_slot((const loam_word_ *)cell + i));
    return true;
}

/* The length in UTF-8 of the character of text at `at`, or 0 if there is none. */
static size_t character_at(const unsigned char *at, size_t unit) {
    for (size_t i = 1; i < unit; i++)
        if (at[i]) return 0;
    if (*at < 0x80) return (*at >= ' ' && *at != 0x7f) || *at == '\t' || *at == '\n' || *at == '\r';
    return unit > 1 || (at[0] == 0xc2 && at[1] < 0xa0) ? 0 : utf8_length(at);
}

/* Copies as much as fits of the text at *at, moves *at past all of it, and returns its length. */
static size_t take_text(const unsigned char **at, size_t unit, char *text) {
    size_t total = 0, kept = 0;
    for (size_t length; (length = character_at(*at, unit)); *at += length * unit) {
        total += length;
        if (total >= PREVIEW_SIZE) continue;
        memcpy(text + kept, *at, length);
        kept = total;
    }
    text[kept] = '\0';
    return total;
}

static bool find_text(const unsigned char *bytes, size_t unit, size_t least, char *text) {
    for (const unsigned char *at = bytes; at < bytes + EXAMINED; at += unit) {
        bool starts_field = (at - bytes) % FIELD_SIZE == 0;
        size_t length = take_text(&at, unit, text);
        if (length >= LONG_TEXT || (length >= least && starts_field && !*at)) return true;
    }
    return false;
}

bool preview_of(const char *cell, size_t size, char text[PREVIEW_SIZE]) {
    uintptr_t words[EXAMINED / sizeof(uintptr_t) + 1] = {0}; /* the last ends any text */
    if (!copy_start(words, cell, size)) return false;
    const unsigned char *bytes = (const unsigned char *)words;
    return find_text(bytes, 1, LONG_TEXT, text) || find_text(bytes, 2, LONG_TEXT, text) ||
           find_text(bytes, 4, LONG_TEXT, text) || find_text(bytes, 1, SHORT_TEXT, text);
}
