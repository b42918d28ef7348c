/* Writing JSON to a descriptor. It uses neither stdio nor malloc, so it is safe in a stop. The
 * caller supplies the punctuation. After a failed write, all else is dropped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct json_out {
    int fd;
    int error; /* the errno of the first write that failed, or 0 */
    char *buffer;
    size_t size, used;
};

static inline struct json_out json_out_to(int fd, char *buffer, size_t size) {
    return (struct json_out){.fd = fd, .buffer = buffer, .size = size};
}

/* Returns whether everything so far was written. Keeps errno, and is no cancellation point. */
bool json_out_flush(struct json_out *out);

void json_out_spill(struct json_out *out, const char *bytes, size_t count);

static inline void json_out_bytes(struct json_out *out, const char *bytes, size_t count) {
    if (count > out->size - out->used) {
        json_out_spill(out, bytes, count);
        return;
    }
    memcpy(out->buffer + out->used, bytes, count);
    out->used += count;
}

/* Text that is JSON already. */
static inline void json_out_raw(struct json_out *out, const char *text) {
    json_out_bytes(out, text, strlen(text));
}

void json_out_uint(struct json_out *out, uint64_t value);

/* value / 1000, with three decimals. */
void json_out_thousandths(struct json_out *out, uint64_t value);

/* Quoted and escaped. Each byte that is not part of valid UTF-8 becomes U+FFFD. */
void json_out_string(struct json_out *out, const char *text);

/* The length of the character at `text`, or 0 if RFC 3629 does not allow it. */
size_t utf8_length(const unsigned char *text);
