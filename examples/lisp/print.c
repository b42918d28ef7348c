/* The printer. It never allocates, so nothing moves under it. */
#include "text.h"

#include <inttypes.h>

enum { BRIEF_ITEMS = 24 };

struct printer {
    FILE *out;
    enum style style;
    size_t items_left;
};

static void print_item(struct printer *printer, value v, unsigned depth);

static void print_string(FILE *out, const struct string *string, bool quoted) {
    if (quoted) putc('"', out);
    for (size_t i = 0; i < string->length; i++) {
        char c = string->bytes[i];
        bool escaped = quoted && (c == '"' || c == '\\' || c == '\n');
        if (escaped) putc('\\', out);
        putc(escaped && c == '\n' ? 'n' : c, out);
    }
    if (quoted) putc('"', out);
}

static void print_character(FILE *out, int c, bool quoted) {
    if (quoted && (c == ' ' || c == '\n'))
        fputs(c == ' ' ? "#\\space" : "#\\newline", out);
    else
        fprintf(out, "%s%c", quoted ? "#\\" : "", c);
}

static void print_list(struct printer *printer, value list, unsigned depth) {
    value slow = list;
    for (size_t i = 0; is_pair(list) && printer->items_left; i++) {
        fputs(i ? " " : "(", printer->out);
        print_item(printer, car(list), depth);
        list = cdr(list);
        if (i % 2) slow = cdr(slow);
        if (list == slow && printer->style != BRIEF) fail(0, "the list is circular");
    }
    if (list != NIL && printer->items_left) {
        fputs(" . ", printer->out);
        print_item(printer, list, depth);
    }
    putc(')', printer->out);
}

static void print_vector(struct printer *printer, const struct vector *vector, unsigned depth) {
    fputs("#(", printer->out);
    for (size_t i = 0; i < vector->length && printer->items_left; i++) {
        if (i) putc(' ', printer->out);
        print_item(printer, vector->items[i], depth);
    }
    putc(')', printer->out);
}

static void print_item(struct printer *printer, value v, unsigned depth) {
    static const char *const constants[] = {[FALSE / 8] = "#f",
                                            [TRUE / 8] = "#t",
                                            [NIL / 8] = "()",
                                            [UNSPECIFIED / 8] = "#<unspecified>",
                                            [END_OF_INPUT / 8] = "#<eof>"};
    FILE *out = printer->out;
    if (depth > MAX_NESTING) fail(0, "nested more than %d deep", MAX_NESTING);
    if (--printer->items_left == 0)
        fputs("...", out);
    else if (is_integer(v))
        fprintf(out, "%" PRIdPTR, as_integer(v));
    else if (is_character(v))
        print_character(out, (int)(v >> 8), printer->style != DISPLAY);
    else if (is_pair(v))
        print_list(printer, v, depth + 1);
    else if (is(v, VECTOR))
        print_vector(printer, as_vector(v), depth + 1);
    else if (is(v, STRING))
        print_string(out, as_string(v), printer->style != DISPLAY);
    else if (is(v, SYMBOL))
        print_string(out, as_string(as_symbol(v)->name), false);
    else if (type_of(v))
        fprintf(out, "#<%s>", type_of(v)->name);
    else
        fputs(constants[v / 8], out);
}

void print(FILE *out, value v, enum style style) {
    struct printer printer = {out, style, style == BRIEF ? BRIEF_ITEMS : SIZE_MAX};
    print_item(&printer, v, 0);
}
