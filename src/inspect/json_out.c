#include "inspect/json_out.h"

#include "os/os.h"

#include <errno.h>

bool json_out_flush(struct json_out *out) {
    int saved = errno;
    int previous = os_defer_cancel(); /* the thread may hold the heap lock */
    if (!out->error && !os_write(out->fd, out->buffer, out->used)) out->error = errno;
    os_restore_cancel(previous);
    out->used = 0;
    errno = saved;
    return !out->error;
}

void json_out_spill(struct json_out *out, const char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (out->used == out->size) json_out_flush(out);
        out->buffer[out->used++] = bytes[i];
    }
}

void json_out_uint(struct json_out *out, uint64_t value) {
    char digits[20], *end = digits + sizeof digits, *first = end;
    do *--first = (char)('0' + value % 10);
    while (value /= 10);
    json_out_bytes(out, first, (size_t)(end - first));
}

void json_out_thousandths(struct json_out *out, uint64_t value) {
    unsigned rest = value % 1000;
    char decimals[] = {'.', '0' + rest / 100, '0' + rest / 10 % 10, '0' + rest % 10};
    json_out_uint(out, value / 1000);
    json_out_bytes(out, decimals, sizeof decimals);
}

/* The C library's decoders depend on the locale, and may allocate. */
size_t utf8_length(const unsigned char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80) return 1;
    if (*text < 0xc0 || *text >= 0xf8) return 0;
    size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    uint32_t code = *text & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void json_out_string(struct json_out *out, const char *text) {
    static const char hex[] = "0123456789abcdef";
    json_out_raw(out, "\"");
    while (*text) {
        unsigned char byte = (unsigned char)*text;
        size_t length = utf8_length((const unsigned char *)text);
        if (!length)
            json_out_raw(out, "\\ufffd");
        else if (byte < ' ' || byte == 0x7f)
            json_out_bytes(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
        else if (byte == '"' || byte == '\\')
            json_out_bytes(out, (char[]){'\\', *text}, 2);
        else
            json_out_bytes(out, text, length);
        text += length ? length : 1;
    }
    json_out_raw(out, "\"");
}
