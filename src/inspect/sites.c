#include "inspect/sites.h"

#include "inspect/snapshot_graph.h"
#include "runtime/heap.h"

#include <errno.h>

enum { MOST_OWN_FRAMES = 10 };

static bool is_sampled(const char *cell, size_t size, size_t interval) {
    uint64_t hash = (uintptr_t)cell * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (unsigned __int128)hash * interval >> 64 < size;
}

static void cut_run(loam_thread *self, const struct block *block, size_t interval) {
    const struct space *space = self->allocator.space;
    run *cells = allocator_run(&self->allocator, block->kind->id, block->size_class);
    char *end = cells->next;
    while (end != cells->end && !is_sampled(end, block->cell_size, interval))
        end += block->cell_size;
    if (end != cells->end) allocator_cut_run(space, cells, end);
}

static bool is_callers(const char *frame, const void *caller) {
    return caller ? frame == caller : !os_is_own_code(frame);
}

static void find_frames(struct site *site, int depth, const void *caller) {
    void *frames[MOST_OWN_FRAMES + MAX_SITE_DEPTH];
    int count = os_backtrace(frames, MOST_OWN_FRAMES + depth), first = 0;
    while (first < count && !is_callers(frames[first], caller)) first++;
    site->frames[0] = (void *)caller; /* even if the stack cannot be unwound */
    for (int i = 0; i < depth && first + i < count; i++) site->frames[i] = frames[first + i];
}

/* Without memory, the sample is lost. */
static void record(struct registry *sites, loam_heap *heap, char *cell, const struct site *found) {
    void *key = (void *)hash_bytes(found->frames, sizeof found->frames);
    sites->entry_size = sizeof(struct site);
    struct site *site = registry_find(sites, key);
    if (!site && (site = registry_add(sites, key))) {
        site->entry.extra = (uint32_t)registry_count(sites);
        memcpy(site->frames, found->frames, sizeof site->frames);
    }
    if (!site) return;
    struct registry *shard = shards_lock(&heap->attachments.identities, cell);
    struct identity *identity = identity_add(&heap->attachments, shard, cell);
    if (identity) identity->site = site->entry.extra;
    shard_unlock(shard);
}

void sites_notice(struct registry *sites, loam_heap *heap, loam_thread *self, char *cell,
                  const void *caller) {
    size_t interval = heap->config.sites;
    const struct block *block = block_of(&heap->space, cell);
    if (!(block->kind->flags & KIND_UNNAMED)) return;
    if (block->size_class != LARGE) {
        thread_enter(self);
        cut_run(self, block, interval);
        thread_leave(self);
    }
    if (!is_sampled(cell, block->cell_size, interval)) return;
    int saved = errno;
    struct site site = {0};
    find_frames(&site, (int)heap->config.site_depth, caller);
    world_lock(&heap->world, NULL);
    record(sites, heap, cell, &site);
    world_unlock(&heap->world);
    errno = saved;
}
