/* A small Scheme on Loam: the command line, the REPL, and errors.
 *
 * An error is a longjmp() to the loop that is reading forms. It skips the ends of blocks, so fail()
 * first drops the local roots that those blocks hold. */
#include "code.h"
#include "text.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: lisp [PROGRAM [ARGUMENT...]]\n"
    "Runs a Scheme program, or with none evaluates the forms on standard input.\n"
    "LOAM_OPTIONS sets up the heap: LOAM_OPTIONS=collector=appel lisp trees.scm 16\n";

static char prelude[] = {
#include "prelude.inc"
};

static struct {
    jmp_buf jump;
    void *locals;
    struct source *source; /* NULL until there is somewhere to jump to */
} handler;

void fail(value culprit, const char *format, ...) {
    fflush(stdout);
    if (handler.source) fprintf(stderr, "%s:%u: ", handler.source->name, handler.source->form_line);
    fputs("error: ", stderr);
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    if (culprit) {
        fputs(": ", stderr);
        print(stderr, culprit, BRIEF);
    }
    putc('\n', stderr);
    if (!handler.source) exit(EXIT_FAILURE);
    loam_unwind(self, handler.locals);
    top = stack;
    longjmp(handler.jump, 1);
}

static void evaluate_forms(struct source *source, bool repl) {
    for (;;) {
        if (repl && isatty(STDIN_FILENO)) fputs("> ", stdout);
        if (repl) fflush(stdout);
        value form = read_form(source);
        if (form == END_OF_INPUT) return;
        value result = run(compile(form));
        if (repl && result != UNSPECIFIED) {
            print(stdout, result, WRITE);
            putchar('\n');
        }
        if (repl) restore_reserve();
    }
}

/* Evaluates the source to its end, or returns false at the first error. */
static bool evaluate(struct source *source, bool repl) {
    handler.locals = loam_locals(self);
    handler.source = source;
    if (setjmp(handler.jump)) {
        handler.source = NULL;
        return false;
    }
    evaluate_forms(source, repl);
    handler.source = NULL;
    return true;
}

static bool load(FILE *file, const char *name) {
    if (!file) {
        fprintf(stderr, "lisp: %s: %s\n", name, strerror(errno));
        return false;
    }
    struct source source = {.file = file, .name = name, .line = 1, .form_line = 1};
    bool ok = evaluate(&source, false);
    fclose(file);
    return ok;
}

static bool repl(void) {
    struct source source = {.file = stdin, .name = "stdin", .line = 1, .form_line = 1};
    restore_reserve();
    while (!evaluate(&source, true)) {
        if (ferror(stdin)) return false;
        if (source.in_form) skip_line(&source);
    }
    return true;
}

static void define_arguments(char **words, int count) {
    for (int i = 0; i < count; i++) push(make_string(words[i], strlen(words[i])));
    value list = make_list(stack, (size_t)(top - stack));
    LOAM_LOCAL(self, list);
    top = stack;
    value symbol = symbol_named("arguments");
    LOAM_STORE(self, keep_symbol(symbol), global, list);
}

int main(int argc, char **argv) {
    if (argc > 1 && argv[1][0] == '-') {
        bool asked = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
        fputs(usage, asked ? stdout : stderr);
        return asked ? EXIT_SUCCESS : 2;
    }
    loam_heap *heap = open_heap();
    if (!heap) {
        fprintf(stderr, "lisp: %s\n", loam_error());
        return EXIT_FAILURE;
    }
    open_symbols(heap);
    define_ports(heap);
    define_special_forms();
    define_primitives();
    define_arguments(argv + (argc > 1 ? 2 : 1), argc - 2);
    bool ok = load(fmemopen(prelude, sizeof prelude, "r"), "prelude") &&
              (argc > 1 ? load(fopen(argv[1], "r"), argv[1]) : repl());
    bool closed = close_all_ports();
    loam_heap_destroy(heap);
    if (!closed || fflush(stdout) != 0 || ferror(stdout)) {
        fputs("lisp: cannot write the output\n", stderr);
        return EXIT_FAILURE;
    }
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
