/* The reader. The items of an unfinished list wait on the value stack, where they are roots. */
#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKEN = 65536 };
enum { CLOSE = 0x36, DOT = 0x3e }; /* constants that never leave this file */

static char token[MAX_TOKEN + 1];

/* LF, CRLF and CR all read as one '\n'. */
static int peek(struct source *source) {
    int c = getc(source->file);
    if (c == '\n' && source->after_return) c = getc(source->file);
    source->after_return = false;
    if (c == EOF && ferror(source->file)) fail(0, "cannot read: %s", strerror(errno));
    (void)ungetc(c, source->file);
    return c == '\r' ? '\n' : c;
}

static int next(struct source *source) {
    int c = peek(source);
    source->after_return = getc(source->file) == '\r';
    source->line += c == '\n';
    return c;
}

void skip_line(struct source *source) {
    while (peek(source) != EOF && next(source) != '\n') continue;
}

static void append(size_t *length, int c) {
    if (*length == MAX_TOKEN) fail(0, "a name or string is longer than %d bytes", MAX_TOKEN);
    token[(*length)++] = (char)c;
    token[*length] = '\0';
}

static value read_string(struct source *source) {
    size_t length = 0;
    for (int c = next(source); c != '"'; c = next(source)) {
        if (c == '\\') {
            c = next(source);
            if (c != 'n' && c != 't' && c != '\\' && c != '"')
                fail(0, "unknown escape in a string");
            if (c == 'n') c = '\n';
            if (c == 't') c = '\t';
        }
        if (c == EOF) fail(0, "the input ends inside a string");
        append(&length, c);
    }
    return make_string(token, length);
}

static value parse_atom(size_t length) {
    if (!strcmp(token, ".")) return DOT;
    if (!strcmp(token, "#t") || !strcmp(token, "#true")) return TRUE;
    if (!strcmp(token, "#f") || !strcmp(token, "#false")) return FALSE;
    if (!strcmp(token, "#\\space")) return character(' ');
    if (!strcmp(token, "#\\newline")) return character('\n');
    if (length == 3 && !strncmp(token, "#\\", 2)) return character((unsigned char)token[2]);
    if (strchr("#`,", token[0])) fail(0, "unknown syntax: %.40s", token);
    char *end;
    long long n = strtoll(token, &end, 10);
    if (end == token) return intern(make_string(token, length));
    if (*end) fail(0, "not an integer: %.40s", token);
    if (as_integer(integer(n)) != n) fail(0, "integer too large: %.40s", token);
    return integer(n);
}

/* Returns 0 for a byte order mark, which is no datum. */
static value read_atom(struct source *source, int first) {
    size_t length = 0;
    for (int c = first;; c = next(source)) {
        if (iscntrl(c)) fail(0, "unexpected byte 0x%02x", (unsigned)c);
        append(&length, c);
        if (!strcmp(token, "\xef\xbb\xbf")) return 0;
        c = peek(source);
        bool ends = isspace(c) || (c && strchr("()\";", c));
        if (c == EOF || (ends && strcmp(token, "#\\") != 0)) return parse_atom(length);
    }
}

static value read_item(struct source *source, unsigned depth);

static value checked(value item) {
    if (item == END_OF_INPUT) fail(0, "the input ends inside a form");
    if (item == CLOSE || item == DOT) fail(0, "unexpected '%c'", item == DOT ? '.' : ')');
    return item;
}

static value read_sequence(struct source *source, unsigned depth, bool vector) {
    value *first = top;
    value rest = NIL;
    LOAM_LOCAL(self, rest);
    for (value item; (item = read_item(source, depth)) != CLOSE; push(checked(item))) {
        if (item != DOT || vector || top == first) continue;
        rest = checked(read_item(source, depth));
        if (read_item(source, depth) != CLOSE) fail(0, "expected ')' after a dotted pair");
        break;
    }
    if (vector) rest = make_sequence(VECTOR, first, (size_t)(top - first));
    for (; !vector && top > first; top--) rest = cons(top - 1, &rest);
    top = first;
    return rest;
}

static value read_quoted(struct source *source, unsigned depth) {
    push(symbol_named("quote"));
    push(checked(read_item(source, depth)));
    value form = make_list(top - 2, 2);
    top -= 2;
    return form;
}

static value read_item(struct source *source, unsigned depth) {
    if (depth > MAX_NESTING) fail(0, "nested more than %d deep", MAX_NESTING);
    value item = 0;
    while (!item) {
        int c = next(source);
        if (depth == 0) source->form_line = source->line;
        if (c == EOF) return END_OF_INPUT;
        if (c == ')') return CLOSE;
        if (c == '(') return read_sequence(source, depth + 1, false);
        if (c == '"') return read_string(source);
        if (c == '\'') return read_quoted(source, depth + 1);
        if (c == '#' && peek(source) == '(') {
            next(source);
            return read_sequence(source, depth + 1, true);
        }
        if (c == ';')
            skip_line(source);
        else if (!isspace(c))
            item = read_atom(source, c);
    }
    return item;
}

value read_form(struct source *source) {
    source->in_form = true;
    value form = read_item(source, 0);
    if (form != END_OF_INPUT) checked(form);
    source->in_form = false;
    return form;
}
