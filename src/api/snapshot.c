/* The public functions that say what is alive, and why. */
#include "api/api.h"
#include "inspect/output.h"
#include "inspect/path.h"

#include <stdlib.h>

bool loam_write_snapshot(loam_thread *self, const char *file) {
    if (!heap_admits(self, __func__)) return false;
    if (!file) return heap_misuse(self->heap, "%s: the file's name is NULL", __func__);
    return heap_write_snapshot(self->heap, self,
                               (struct snapshot_file){.name = file, .create = output_replace});
}

struct explanation {
    const struct graph *graph;
    struct path path;
};

static void print_explanation(FILE *out, void *arg) {
    const struct explanation *explanation = arg;
    path_print(out, explanation->graph, &explanation->path, 0);
}

static char *path_as_text(const struct graph *graph, uint32_t node) {
    struct explanation explanation = {.graph = graph};
    struct arrival *arrivals = path_search(graph);
    if (arrivals) path_to(graph, arrivals, node, &explanation.path);
    char *text = arrivals ? os_printed_text(print_explanation, &explanation) : NULL;
    free(arrivals);
    if (!text) out_of_memory("loam_why_alive");
    return text;
}

/* This is no collection point, so the object stays in place, and the caller's stack is a root. */
char *loam_why_alive(loam_thread *self, const void *object) {
    if (!heap_admits(self, __func__)) return NULL;
    struct snapshot snapshot = {.wanted = expect_object(self, object, __func__)};
    char *text = NULL;
    if (snapshot.wanted && heap_snapshot(self->heap, NULL, &snapshot)) {
        if (snapshot.wanted_node)
            text = path_as_text(&snapshot.graph, snapshot.wanted_node);
        else
            set_error("%s: %p is dead, or has been freed", __func__, object);
    }
    snapshot_free(&snapshot);
    return text;
}
