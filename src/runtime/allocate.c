/* Allocation past the inline path, where the collector gets its turn, and explicit freeing. */
#include "runtime/heap.h"

#include "os/error.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_FUTILE = 3, FUTILE_DIVISOR = 64 };

bool heap_misuse(loam_heap *heap, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* Setting the error may need malloc. */
    if (!PEEK(heap->world.stopped)) set_error("%s", message);
    report_fault(&heap->inspector, "%s", message);
    return false;
}

bool heap_admits(loam_thread *self, const char *call) {
    if (UNLIKELY(world_self(self->world) != self))
        return heap_misuse(self->heap, "%s: the handle belongs to another thread, or is detached",
                           call);
    if (UNLIKELY(world_is_locked_by_caller(self->world)))
        return heap_misuse(self->heap, "%s: called from a trace, root or event callback", call);
    if (UNLIKELY(self->parker != NULL))
        return heap_misuse(self->heap, "%s: called inside loam_blocking()", call);
    return true;
}

static bool may_collect(loam_heap *heap, bool exhausted) {
    return !heap->may_collect || heap->may_collect(heap, exhausted);
}

/* ---- Allocating ---- */

struct request {
    struct kind *kind;
    size_t size, alignment;
    unsigned size_class;
    struct page_run pages; /* of a large cell */
};

static void *try_to_allocate(loam_thread *self, struct request *request) {
    self->made_large = request->size_class == LARGE;
    if (self->made_large)
        return allocate_large(self->allocator.space, request->kind, request->size,
                              request->alignment, &request->pages);
    void *cell = allocator_take_anew(&self->allocator, request->kind, request->size_class);
    thread_publish_runs(self);
    return cell;
}

/* Little may come of collecting though much is free: in holes of the wrong size, or on pages that
 * the system refuses. */
static void note_futility(loam_heap *heap) {
    const struct space *space = &heap->space;
    uint64_t reclaimed = space->allocated_bytes - space->old_bytes;
    bool futile = space->old_bytes > space->limit - space->limit / FUTILE_DIVISOR ||
                  reclaimed < heap->sizing.reclaimed + space->used_bytes / FUTILE_DIVISOR;
    heap->sizing.futile = futile ? heap->sizing.futile + 1 : 0;
    heap->sizing.reclaimed = reclaimed;
}

/* A heap that is all but full of live data would otherwise collect for every few objects. */
static void *allocate_when_exhausted(loam_thread *self, struct request *request) {
    loam_heap *heap = self->heap;
    struct space *space = &heap->space;
    space->frugal = true;
    /* A fresh nursery has passed over the holes that the last collection left. */
    bool worth_a_try = sizing_limit_has_risen(heap) || space->fresh_nursery;
    void *cell = worth_a_try ? try_to_allocate(self, request) : NULL;
    if (!cell && may_collect(heap, true)) {
        heap->collector->collect(heap, self, LOAM_RELEASE);
        note_futility(heap);
    }
    if (!cell && heap->sizing.futile <= MOST_FUTILE) cell = try_to_allocate(self, request);
    space->frugal = false;
    return cell;
}

/* The clock counts whole blocks, and after a stop each kind and size starts a new one. If
 * those first blocks could fill a nursery, a few kinds in turn would collect at every other
 * allocation. */
static bool is_first_block(loam_thread *self, const struct request *request) {
    const loam_heap *heap = self->heap;
    if (!heap->space.aging && !heap->space.fresh_nursery) return false;
    if (request->size_class == LARGE) return false;
    const run *cells = allocator_run(&self->allocator, request->kind->id, request->size_class);
    return cells && !cells->block && heap_clock(heap) - heap->due < heap->sizing.size / 4;
}

static void *allocate_collecting(loam_thread *self, struct request *request) {
    loam_heap *heap = self->heap;
    size_t large = request->size_class == LARGE ? request->size : 0;
    sizing_follow_limits(heap, large);
    if (large > heap->space.limit || request->alignment > heap->space.reserved) return NULL;
    if (heap_clock(heap) + large >= heap->due && !is_first_block(self, request) &&
        may_collect(heap, false)) {
        heap->request = large;
        if (heap->collector->advance)
            heap->collector->advance(heap, self);
        else
            heap->collector->collect(heap, self, LOAM_FULL);
    }
    void *cell = try_to_allocate(self, request);
    if (cell && !large)
        prefault_follow(&heap->prefaulter, &heap->space, cell, sizing_growth_ahead(heap));
    if (cell && large) prefault_skip(&heap->prefaulter, (char *)cell + large);
    return cell ? cell : allocate_when_exhausted(self, request);
}

static void stress(loam_thread *self) {
    loam_heap *heap = self->heap;
    if (__atomic_add_fetch(&heap->stress_count, 1, __ATOMIC_RELAXED) % heap->config.stress) return;
    world_lock(&heap->world, self);
    if (may_collect(heap, false)) {
        if (heap->collector->stress)
            heap->collector->stress(heap, self);
        else
            heap_collect_whole(heap, self, (struct plan){.evacuating = heap->collector->moves},
                               LOAM_FULL);
    }
    world_unlock(&heap->world);
}

static void zero_large(const struct request *request) {
    const struct page_run *pages = &request->pages;
    if (pages->dirty != pages->dirty_end)
        memset(pages->dirty, 0, (size_t)(pages->dirty_end - pages->dirty));
}

static NOINLINE void *allocate_with_lock(loam_thread *self, loam_kind kind, struct request request,
                                         bool *exhausted) {
    loam_heap *heap = self->heap;
    world_lock(&heap->world, self);
    request.kind = space_kind(&heap->space, kind);
    void *cell = request.kind ? allocate_collecting(self, &request) : NULL;
    size_t limit = heap->space.limit;
    self->latest = cell;
    thread_enter(self);
    world_unlock(&heap->world);
    zero_large(&request);
    thread_leave(self);
    if (!request.kind) {
        heap_misuse(heap, "allocation: %u is not a kind of this heap", kind);
    } else if (!cell) {
        set_error("out of memory for %zu bytes, in a heap of at most %zu", request.size, limit);
        if (exhausted) *exhausted = true;
    }
    return cell;
}

static unsigned size_class_for(size_t size, size_t alignment) {
    if (alignment > GRANULE) return size_class_aligned(size, alignment);
    return size > SMALL_MAX ? LARGE : size_class_of(size ? size : 1);
}

void *heap_allocate(loam_thread *self, loam_kind kind, size_t size, size_t alignment,
                    bool *exhausted) {
    if (!heap_admits(self, "allocation")) return NULL;
    if (UNLIKELY(PEEK(self->fast.stop_wanted))) thread_yield(self);
    if (UNLIKELY(self->heap->config.stress)) stress(self);
    unsigned size_class = size_class_for(size, alignment);
    run *cells = allocator_run(&self->allocator, kind, size_class);
    if (cells) {
        thread_enter(self);
        void *cell = allocator_take(&self->allocator, cells, size_classes[size_class].size);
        self->latest = cell;
        thread_leave(self);
        if (cell) return cell;
    }
    return allocate_with_lock(
        self, kind,
        (struct request){.size = size, .alignment = alignment, .size_class = size_class},
        exhausted);
}

void *heap_allocate_locked(loam_thread *self, struct kind *kind, size_t size, size_t alignment) {
    if (size > self->heap->space.limit || alignment > self->heap->space.reserved) return NULL;
    struct request request = {.kind = kind,
                              .size = size,
                              .alignment = alignment,
                              .size_class = size_class_for(size, alignment)};
    void *cell = try_to_allocate(self, &request);
    zero_large(&request);
    return cell;
}

size_t heap_allocate_more(loam_thread *self, size_t size, void **objects, size_t count) {
    loam_heap *heap = self->heap;
    size_t made = 1;
    world_lock(&heap->world, NULL);
    struct request request = {.kind = block_of(&heap->space, objects[0])->kind,
                              .size = size,
                              .alignment = GRANULE,
                              .size_class = size_class_for(size, GRANULE)};
    for (; made < count && (objects[made] = try_to_allocate(self, &request)); made++)
        zero_large(&request);
    world_unlock(&heap->world);
    return made;
}

/* ---- Freeing ----
 * A cell is reused at once only if nothing in the collector can still name it. Otherwise it is
 * emptied and marked `freed`, and dies like any other garbage. */

static bool may_be_named(const struct space *space, const struct block *block, size_t granule) {
    return space->poisons || (PEEK(block->annotated) && bit_test(space->attached, granule));
}

static void free_later(const struct space *space, const struct block *block, char *cell) {
    if (block->kind->flags & KIND_SCANNED) memset(cell, 0, block->cell_size);
    cell_annotate(space, space->freed, cell);
    if (UNLIKELY(space->checker)) cell_forbid_freed(block, cell);
}

static void free_with_lock(loam_thread *self, struct block *block, char *cell) {
    loam_heap *heap = self->heap;
    struct space *space = &heap->space;
    size_t granule = granule_of(space, cell);
    world_lock(&heap->world, NULL);
    forget_attachments(&heap->trace, cell);
    bool old = bit_test(space->old, granule);
    if (block->size_class != LARGE || may_be_named(space, block, granule) ||
        (old && space->marking)) {
        free_later(space, block, cell);
        /* The next cell of this kind will find a free list. */
        allocator_reach(&self->allocator, block->kind->id);
        thread_publish_runs(self);
    } else {
        if (!old) space->refunded_bytes += block->cell_size;
        block_release(space, block);
    }
    world_unlock(&heap->world);
    loam_keep_alive(cell);
}

enum free_result heap_check_freeable(const struct space *space, const char *cell) {
    if (!cell || cell_at(space, cell) != cell) return NOT_AN_OBJECT;
    const struct block *block = block_of(space, cell);
    if (block->kind->flags & LOAM_IMMORTAL) return IMMORTAL;
    if ((PEEK(block->annotated) && bit_test(space->freed, granule_of(space, cell))) ||
        (block->size_class != LARGE && !space->poisons &&
         ((struct freed_cell *)cell)->seal == freed_seal(cell)))
        return FREED_BEFORE;
    return FREED;
}

enum free_result heap_free(loam_thread *self, void *object) {
    struct space *space = self->allocator.space;
    thread_enter(self);
    enum free_result result = heap_check_freeable(space, object);
    struct block *block = result == FREED ? block_of(space, object) : NULL;
    run *cells = block && block->size_class != LARGE
                     ? allocator_run(&self->allocator, block->kind->id, block->size_class)
                     : NULL;
    size_t granule = granule_of(space, object);
    bool needs_lock = block && (!cells || may_be_named(space, block, granule));
    if (block && !needs_lock) {
        if (space->aging && bit_test(space->old, granule))
            free_later(space, block, object);
        else
            allocator_give(&self->allocator, cells, block, object);
    }
    thread_leave(self);
    if (needs_lock) free_with_lock(self, block, object);
    return result;
}
