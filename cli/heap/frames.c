#include "frames.h"

#include "common/text.h"
#include "dominators.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* A frame with no function's name is FILE+OFFSET, and the file's name alone will do. */
static bool is_wrapper(const struct frame_filter *filter, const char *start, const char *end) {
    char *frame = text("%.*s", (int)(end - start), start), *offset = strstr(frame, "+0x");
    bool found = false;
    for (size_t i = 0; i < filter->skip_count; i++) found |= !fnmatch(filter->skips[i], frame, 0);
    if (offset) *offset = '\0';
    for (size_t i = 0; i < filter->skip_count; i++) found |= !fnmatch(filter->skips[i], frame, 0);
    free(frame);
    return found;
}

static char *filtered(const struct frame_filter *filter, const char *name, size_t plain_length) {
    const char *first = name + plain_length + strlen(SITE_PREFIX), *end;
    while ((end = strstr(first, FRAME_JOINT)) && is_wrapper(filter, first, end))
        first = end + strlen(FRAME_JOINT);
    for (size_t depth = 1; end && depth != filter->depth; depth++)
        end = strstr(end + strlen(FRAME_JOINT), FRAME_JOINT);
    return text("%.*s" SITE_PREFIX "%.*s", (int)plain_length, name,
                (int)(end ? (size_t)(end - first) : strlen(first)), first);
}

void heap_filter_frames(struct graph *graph, const struct frame_filter *filter) {
    if (!filter->skip_count && !filter->depth) return;
    uint32_t *renamed = heap_array(graph->starts.count, sizeof *renamed); /* by string; or 0 */
    for (size_t i = 0; i < graph->nodes.count; i++) {
        struct graph_node *node = graph_node(graph, i);
        size_t plain_length = graph_plain_length(graph, i);
        if (!graph_name(graph, i)[plain_length]) continue;
        if (!renamed[node->name]) {
            char *name = filtered(filter, graph_name(graph, i), plain_length);
            renamed[node->name] = graph_intern(graph, name);
            heap_need_memory(!graph->failed);
            free(name);
        }
        node->name = renamed[node->name];
    }
    free(renamed);
}
