/* files FILE...: closes each file the moment its last reference goes.
 *
 * Two readers share a file, and it stays open until both are released. Two more refer to each other
 * as well, so counting alone would leak them, and their file. A backup trace finds those. */
#include <loam/loam.h>

#include <stdio.h>
#include <stdlib.h>

typedef struct file {
    FILE *stream;
    const char *name;
} file;

typedef struct reader {
    file *source;
    struct reader *partner;
} reader;

static loam_kind files, readers;

static void *checked(void *result) {
    if (result) return result;
    fprintf(stderr, "files: %s\n", loam_error());
    exit(1);
}

static void close_file(loam_thread *self, void *object, void *data) {
    (void)self, (void)data;
    file *closing = object;
    fclose(closing->stream);
    printf("  closed %s\n", closing->name);
}

/* The caller releases what these two return. */
static file *open_file(loam_thread *self, const char *name) {
    file *opened = checked(loam_retain(self, loam_alloc(self, files, sizeof *opened)));
    *opened = (file){fopen(name, "rb"), name};
    if (!opened->stream) {
        perror(name);
        exit(1);
    }
    if (!loam_set_finalizer(self, opened, close_file, NULL, LOAM_UNORDERED)) checked(NULL);
    printf("opened %s\n", name);
    return opened;
}

static reader *new_reader(loam_thread *self, file *source) {
    reader *made = checked(loam_retain(self, loam_alloc(self, readers, sizeof *made)));
    LOAM_INIT(self, made, source, source);
    return made;
}

static void share(loam_thread *self, const char *name, bool as_partners) {
    file *source = open_file(self, name);
    reader *first = new_reader(self, source), *second = new_reader(self, source);
    LOAM_SCOPED(self, second);
    loam_release(self, source);
    if (as_partners) {
        LOAM_STORE(self, first, partner, second);
        LOAM_STORE(self, second, partner, first);
    }
    printf("  releasing the first reader\n");
    loam_release(self, first);
    printf("  releasing the second reader\n");
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: files FILE...\n");
        return 2;
    }
    /* Everything that is in use is retained or stored, so there is nothing to scan. */
    loam_heap *heap =
        checked(loam_heap_create("collector=refcount, counted, stacks=off, statics=off"));
    loam_thread *self = checked(loam_attach(heap));
    files = loam_kind_new(heap, "file", 0, NULL);
    readers = LOAM_KIND(heap, LOAM_BARRIERED, reader, source, partner);
    if (!files || !readers) checked(NULL);

    for (int i = 1; i < argc; i++) share(self, argv[i], false);
    share(self, argv[1], true);
    printf("  collecting the cycle\n");
    loam_collect(self, LOAM_FULL);
    loam_run_finalizers(self);
    loam_heap_destroy(heap);
    return 0;
}
