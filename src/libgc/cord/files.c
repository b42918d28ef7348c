/* Cords from files, and to them. */
#include "tree.h"

#include <stdlib.h>

enum {
    CHUNK = 8192,         /* read at a time */
    LARGE_FILE = 1 << 17, /* below this, the text costs less than keeping the file open */
};

CORD CORD_from_file_eager(FILE *file) {
    CORD all = CORD_EMPTY;
    char chunk[CHUNK];
    for (size_t length; (length = fread(chunk, 1, sizeof chunk, file)) > 0;)
        all = CORD_cat(all, cord_copy_of(chunk, length));
    fclose(file);
    return all;
}

/* The file's own lock guards it. */
struct lazy_file {
    FILE *file;
    size_t start, length; /* of the chunk that was read last */
    char chunk[CHUNK];
};

static char read_lazily(size_t index, void *data) {
    struct lazy_file *lazy = data;
    flockfile(lazy->file);
    if (index - lazy->start >= lazy->length) {
        lazy->start = index - index % CHUNK;
        bool found = fseeko(lazy->file, (off_t)lazy->start, SEEK_SET) == 0;
        lazy->length = found ? fread(lazy->chunk, 1, CHUNK, lazy->file) : 0;
    }
    if (index - lazy->start >= lazy->length) { /* the interface has no way to report this */
        fputs("The file behind a cord can no longer be read\n", stderr);
        abort();
    }
    char character = lazy->chunk[index - lazy->start];
    funlockfile(lazy->file);
    GC_reachable_here(lazy);
    return character;
}

static void close_lazy(void *lazy, void *data) {
    (void)data;
    fclose(((struct lazy_file *)lazy)->file);
}

/* A file that cannot seek, such as a pipe, is read at once. */
static CORD from_file(FILE *file, off_t least_lazy) {
    if (fseeko(file, 0, SEEK_END) != 0) return CORD_from_file_eager(file);
    off_t length = ftello(file);
    rewind(file);
    if (length < least_lazy) return CORD_from_file_eager(file);
    struct lazy_file *lazy = GC_malloc_atomic(sizeof *lazy);
    if (!lazy) CORD__call_oom_fn();
    *lazy = (struct lazy_file){.file = file};
    GC_register_finalizer(lazy, close_lazy, NULL, NULL, NULL);
    return CORD_from_fn(read_lazily, lazy, (size_t)length);
}

CORD CORD_from_file(FILE *file) {
    return from_file(file, LARGE_FILE);
}

CORD CORD_from_file_lazy(FILE *file) {
    return from_file(file, 1);
}

static int put_char(char character, void *file) {
    return putc(character, file) == EOF;
}

static int put_string(const char *text, void *file) {
    return fputs(text, file) == EOF;
}

int CORD_put(CORD cord, FILE *file) {
    return CORD_iter5(cord, 0, put_char, put_string, file) ? EOF : 1;
}

static void dump(struct piece piece, int depth) {
    const struct node *node = node_of(piece.cord);
    printf("%*s%zu: ", 2 * depth, "", piece.length);
    if (!node)
        printf("\"%.60s\"\n", piece.cord ? piece.cord : "");
    else
        puts(node->height ? "join" : node->fn ? "function" : "bytes");
    if (!node || !node->height) return;
    dump(left_of(node), depth + 1);
    dump(right_of(node), depth + 1);
}

void CORD_dump(CORD cord) {
    dump(piece_of(cord), 0);
    fflush(stdout);
}
