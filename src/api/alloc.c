/* The public functions that make, resize, free and look up objects. */
#include "api/api.h"
#include "runtime/bulk.h"
#include "runtime/quick.h"
#include "runtime/resize.h"

/* Finalizers may drop what their objects hold, and one that waits for another is due only after one
 * more collection. So this goes on for as long as they get fewer. */
static void *allocate_after_finalizers(loam_thread *self, loam_kind kind, size_t size,
                                       size_t alignment) {
    for (size_t left = SIZE_MAX;
         heap_finalizers_dwindle(self->heap, &left) && finalize_if_automatic(self);) {
        void *object = heap_allocate(self, kind, size, alignment, NULL);
        if (object) return object;
    }
    return NULL;
}

/* An allocation that fails inside the hook does not call it again. */
MAKES_CALLOUT static void *allocate_after_hook(loam_thread *self, loam_kind kind, size_t size,
                                               size_t alignment) {
    loam_heap *heap = self->heap;
    void *object = allocate_after_finalizers(self, kind, size, alignment);
    if (object || callout_is_open(&self->exhausted, thread_active_home(self))) return object;
    world_lock(&heap->world, self);
    loam_exhaustion_fn *hook = heap->on_exhaustion;
    void *data = heap->exhaustion_data;
    world_unlock(&heap->world);
    if (!hook) return NULL;
    volatile uintptr_t word;
    struct callout outer = callout_begin(&self->exhausted, thread_active_home(self), &word);
    bool retry = hook(self, size, data);
    self->exhausted = outer;
    if (retry) return heap_allocate(self, kind, size, alignment, NULL);
    set_error("out of memory for %zu bytes", size); /* it may have set another */
    return NULL;
}

/* A wiped call has only four words, so `form` has the alignment's logarithm above the kind. */
static void *allocate_for(loam_thread *self, uint64_t form, size_t size, const void *caller) {
    loam_kind kind = (loam_kind)form;
    size_t alignment = (size_t)1 << (form >> 32);
    bool exhausted = false;
    /* After a jump, this may be the best chance for code that cannot be unwound. */
    callout_may_be_open(&self->exhausted, thread_active_home(self));
    callout_may_be_open(&self->finalizing, thread_active_home(self));
    finalize_if_automatic(self);
    void *object = heap_allocate(self, kind, size, alignment, &exhausted);
    if (UNLIKELY(exhausted)) object = allocate_after_hook(self, kind, size, alignment);
    return heap_sample(self, object, caller);
}

ALWAYS_INLINE void *allocate(loam_thread *self, loam_kind kind, size_t size, size_t alignment) {
    uint64_t form = (uint64_t)__builtin_ctzll(alignment) << 32 | kind;
    return (void *)CALL_WIPED(allocate_for, self, form, size, __builtin_return_address(0));
}

void *loam_alloc_slow_(loam_thread *self, loam_kind kind, size_t size) {
    void *object = self == own_threads && !self->parker ? allocate_quickly(self, kind, size) : NULL;
    return LIKELY(object) ? object : allocate(self, kind, size, GRANULE);
}

void *loam_refill_(loam_thread *self, loam_kind kind, size_t size)
    __attribute__((alias("loam_alloc_slow_")));

void *loam_alloc_aligned(loam_thread *self, loam_kind kind, size_t size, size_t alignment) {
    if (alignment && !(alignment & (alignment - 1))) return allocate(self, kind, size, alignment);
    heap_misuse(self->heap, "%s: the alignment %zu is not a power of two", __func__, alignment);
    return NULL;
}

ALWAYS_INLINE size_t allocate_batch(loam_thread *self, loam_kind kind, size_t size, void **objects,
                                    size_t count) {
    if (!(objects[0] = allocate(self, kind, size, GRANULE))) return 0;
    size_t made = heap_allocate_more(self, size, objects, count);
    return made ? made : (objects[0] = allocate(self, kind, size, GRANULE)) != NULL;
}

size_t loam_alloc_many(loam_thread *self, loam_kind kind, size_t size, void **objects,
                       size_t count) {
    size_t made = count ? allocate_batch(self, kind, size, objects, count) : 0;
    for (size_t left = SIZE_MAX; UNLIKELY(made && made < count) &&
                                 self->heap->config.auto_finalize &&
                                 heap_finalizers_dwindle(self->heap, &left);) {
        heap_drop_batch(self->heap, objects, made);
        made = allocate_batch(self, kind, size, objects, count);
    }
    return made;
}

static char *untagged(const loam_heap *heap, const void *object) {
    uintptr_t tag = heap->space.encoded ? 7 : 0;
    return (char *)((uintptr_t)decode(&heap->space, (uintptr_t)object, AMBIGUOUS) & ~tag);
}

bool loam_free(loam_thread *self, void *object) {
    loam_heap *heap = self->heap;
    if (!object) return true;
    if (!heap_admits(self, __func__)) return false;
    char *cell = untagged(heap, object);
    enum free_result result = heap->operations.free(self, cell);
    if (result == FREED) return true;
    if (result == NOT_AN_OBJECT)
        return heap_misuse(heap, "%s: %p is not the start of an object, or this is a double free",
                           __func__, object);
    return heap_misuse(heap, "%s: %s object %p of kind '%s'", __func__,
                       result == IMMORTAL ? "cannot free the immortal" : "double free of", object,
                       block_of(&heap->space, cell)->kind->name);
}

/* Room to grow is worth no hook and no finalizer. */
static void *allocate_roomy(loam_thread *self, loam_kind kind, size_t size, const void *caller) {
    return heap_sample(self, heap_allocate(self, kind, size, GRANULE, NULL), caller);
}

/* The copy of an object that has been destroyed must not be destroyed again. One whose destructor
 * is only queued hands that on, to run when the copy dies. */
static void inherit_destruction(loam_heap *heap, const char *copy, const char *cell) {
    const struct block *block = block_of(&heap->space, cell);
    if (!PEEK(block->kind->destructor) || cell_awaits_destructor(&heap->space, block, cell)) return;
    world_lock(&heap->world, NULL);
    if (!destructor_withdraw(&heap->attachments, cell)) cell_set_finalized(&heap->space, copy);
    world_unlock(&heap->world);
}

void *loam_realloc(loam_thread *self, void *object, size_t size) {
    loam_heap *heap = self->heap;
    if (!object) return loam_malloc(self, size);
    if (!heap_admits(self, __func__)) return NULL;
    char *cell = untagged(heap, object);
    enum free_result state = heap_check_freeable(&heap->space, cell);
    if (state == NOT_AN_OBJECT || state == FREED_BEFORE) {
        heap_misuse(heap, "%s: %p %s", __func__, object,
                    state == FREED_BEFORE ? "has been freed" : "is not the start of an object");
        return NULL;
    }
    struct block *block = block_of(&heap->space, cell);
    const struct kind *kind = block->kind;
    size_t cell_size = cell_size_at(&heap->space, block, cell);
    size_t old_size = usable_size(&heap->space, cell);
    size_t padded = size + (kind->id == LOAM_WORDS && size != SIZE_MAX);
    /* Allocating may collect, and so may the finalizers of what truncating drops. */
    void *reference = encode(&heap->space, cell);
    OWN_LOCAL(self, reference);
    if (padded <= cell_size && (padded > cell_size / 2 || cell_size == GRANULE)) {
        size_t kept = min_size(size, old_size);
        if (heap->operations.truncate) heap->operations.truncate(self, cell, kept, old_size);
        if (!(kind->flags & LOAM_UNZEROED)) memset(cell + kept, 0, old_size - kept);
        resize_in_place(block, padded);
        return cell;
    }
    size_t roomy = size_to_grow_into(heap, cell_size, padded);
    char *resized = roomy > padded ? (char *)CALL_WIPED(allocate_roomy, self, kind->id, roomy,
                                                        __builtin_return_address(0))
                                   : NULL;
    if (!resized && !(resized = loam_alloc(self, kind->id, padded))) return NULL;
    resize_in_place(block_of(&heap->space, resized), padded);
    if (kind->flags & LOAM_WEAK_LOADS) cycle_begin_plain_reads(heap);
    if (min_size(size, old_size) > BULK_PIECE) {
        bulk_fill(self, resized, cell, min_size(size, old_size));
    } else { /* a stop in the middle could move either end, or what has been copied */
        thread_enter(self);
        cell = untagged(heap, reference);
        memcpy(resized, cell, min_size(size, old_size));
    }
    if (heap->operations.adopt) heap->operations.adopt(self, resized);
    reference = NULL;
    thread_leave(self);
    if (kind->flags & LOAM_WEAK_LOADS) cycle_end_plain_reads(heap);
    inherit_destruction(heap, resized, cell);
    /* Under `refcount`, freeing may run finalizers, and those may collect. */
    reference = encode(&heap->space, resized);
    if (!(kind->flags & LOAM_IMMORTAL)) heap->operations.free(self, cell);
    return resized;
}

void *loam_base(loam_heap *heap, const void *pointer) {
    return cell_of(heap, pointer);
}

size_t loam_size(loam_heap *heap, const void *pointer) {
    char *cell = cell_of(heap, pointer);
    return cell ? usable_size(&heap->space, cell) : 0;
}

loam_kind loam_kind_of(loam_heap *heap, const void *pointer) {
    char *cell = cell_of(heap, pointer);
    return cell ? block_of(&heap->space, cell)->kind->id : 0;
}
