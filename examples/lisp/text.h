/* Values as text: the reader, the printer and ports. */
#pragma once

#include "value.h"

#include <stdio.h>

/* Whatever recurses in C over a value refuses to go deeper than this. */
enum { MAX_NESTING = 1000 };

struct source {
    FILE *file;
    const char *name;
    unsigned line;      /* of the next character */
    unsigned form_line; /* where the latest form began */
    bool after_return;  /* a line feed now would be the second half of a CRLF */
    bool in_form;       /* the latest form has not been read to its end */
};

/* Returns END_OF_INPUT after the last form. */
value read_form(struct source *source);
void skip_line(struct source *source);

enum style {
    DISPLAY, /* strings and characters as they are */
    WRITE,   /* as the reader takes them */
    BRIEF,   /* the same, but only the start of a large value; never fails */
};

void print(FILE *out, value v, enum style style);

struct port {
    const struct type *type;
    struct source source; /* its file is NULL once it is closed */
    bool is_output;
};

void define_ports(loam_heap *heap);
value open_port(const value *name, bool is_output);
struct source *port_source(value v, bool is_output);
void close_port(value port);

/* Returns false if the output of any port that was left to Loam could not be written. */
bool close_all_ports(void);
