#include "runtime/heap.h"

enum {
    USUAL_BYTES_PER_FINALIZER = 4096, /* a buffer, or what the kernel keeps for a file */
    /* For each finalizer, a collection may scan this part of what one is taken to release. That
     * costs less than setting and running it does. */
    AFFORDABLE_DIVISOR = 32,
    MOST_PATIENCE = 64,
    BETWEEN_LOOKS = 256, /* finalizers, unless files are scarce: a look takes five system calls */
    FILES_PER_FINALIZER = 8, /* that could be opened between looks without running out */
    /* With more than an eighth of the files left, a collection has to be affordable. A server may
     * hover there with no garbage at all. */
    URGENT_LEVEL = 3,
};

void pressure_init(struct pressure *pressure) {
    *pressure = (struct pressure){.bytes_per_finalizer = USUAL_BYTES_PER_FINALIZER, .patience = 1};
}

void pressure_want(loam_heap *heap, loam_thread *self, enum demand demand) {
    struct pressure *pressure = &heap->pressure;
    if (!pressure->wanted || demand > pressure->demand) pressure->demand = demand;
    POKE(pressure->wanted, true);
    if (self) thread_hide_runs(self);
}

/* ---- Memory ---- */

/* What finalizers free after a collection is no reason to put off the next. A minor collection does
 * not find the old owners of memory, so its growth brings a full trace as the heap's own would. */
void pressure_note_external(loam_heap *heap, loam_thread *self, ptrdiff_t bytes) {
    struct pressure *pressure = &heap->pressure;
    size_t before = pressure->external;
    if (__builtin_add_overflow(pressure->balance, bytes, &pressure->balance))
        pressure->balance = bytes < 0 ? PTRDIFF_MIN : PTRDIFF_MAX;
    pressure->external = pressure->balance > 0 ? (size_t)pressure->balance : 0;
    if (bytes < 0) {
        size_t refund = min_size(-(size_t)bytes, pressure->recent);
        pressure->clock -= refund;
        pressure->recent -= refund;
        pressure->least_external = min_size(pressure->least_external, pressure->external);
        return;
    }
    size_t more = min_size((size_t)bytes, heap->space.reserved); /* so that no sum can wrap */
    size_t settled = before - min_size(pressure->recent, before);
    if (settled > pressure->least_external + sizing_room(heap) &&
        !cycle_is_collecting(&heap->cycle))
        pressure_want(heap, self, DEMAND_TRACE);
    pressure->clock += more;
    pressure->recent += more;
    if (self && heap_clock(heap) >= heap->due) thread_hide_runs(self);
}

/* ---- Finalizers ---- */

static bool is_affordable(const loam_heap *heap, double held, bool full) {
    size_t traced =
        full || !heap->sticky_marks ? space_usage(&heap->space, KIND_SCANNED, 0).old_bytes : 0;
    return (double)inspector_recent_bytes(&heap->inspector) + held / AFFORDABLE_DIVISOR >=
           (double)(traced + sizing_root_bytes(heap)) / 2;
}

/* Any one descriptor may be left over from a time when more were open. Any one may also seem
 * closed, while a thread waits in open() or accept() with that number reserved. So two of three
 * decide. */
static bool files_left_are_under(size_t limit, size_t left) {
    size_t open = limit - left;
    bool lowest = os_open_files_exceed(open - left / 3 - 2);
    return lowest == os_open_files_exceed(open - left / 6 - 1) ? lowest
                                                               : os_open_files_exceed(open);
}

/* Returns how many files were left to open, to within a half. A level whose descriptors have just
 * been closed does not hide the next. */
static size_t look_at_files(loam_heap *heap, loam_thread *self, double held) {
    struct pressure *pressure = &heap->pressure;
    size_t limit = os_file_limit();
    unsigned level = 0;
    for (unsigned next = 1; next <= level + 2 && limit >> next > 2; next++)
        if (files_left_are_under(limit, limit >> next)) level = next;
    if (level > pressure->file_level && (level >= URGENT_LEVEL || is_affordable(heap, held, true)))
        pressure_want(heap, self, DEMAND_FULL);
    pressure->file_level = level;
    return limit >> (level + 1);
}

/* What finalizers hold is mostly a guess, which is no reason to keep a small program to less than
 * this, unless it has set its heap's size. */
#define LEAST_FINALIZER_ROOM (4 * MIB)

static size_t room_for_finalizers(const loam_heap *heap) {
    bool is_set = heap->config.growth > 0 || heap->config.max_heap;
    return max_size(sizing_room(heap), is_set ? 0 : LEAST_FINALIZER_ROOM);
}

static void look_at_finalizers(loam_heap *heap, loam_thread *self, size_t count) {
    struct pressure *pressure = &heap->pressure;
    size_t each = max_size(pressure->bytes_per_finalizer, 1), room = room_for_finalizers(heap);
    double held =
        (double)(count - pressure->least_finalizers) * (double)pressure->bytes_per_finalizer;
    if (held >= (double)room * pressure->patience && is_affordable(heap, held, false))
        pressure_want(heap, self, DEMAND_MINOR);
    size_t files = look_at_files(heap, self, held) / FILES_PER_FINALIZER;
    /* One look can be wrong, so the gap grows by doubling. */
    size_t most = min_size(2 * pressure->gap + 1, BETWEEN_LOOKS);
    pressure->gap = min_size(min_size(files, most), room / each / 4);
    pressure->next_look = count + 1 + pressure->gap;
}

bool pressure_wants_count(const loam_heap *heap) {
    return PEEK(heap->attachments.finalizers_made) >= PEEK(heap->pressure.next_count);
}

void pressure_note_finalizers(loam_heap *heap, loam_thread *self) {
    struct pressure *pressure = &heap->pressure;
    if (!pressure_wants_count(heap)) return;
    uint64_t made = PEEK(heap->attachments.finalizers_made);
    size_t count = shards_count(&heap->attachments.finalizers);
    pressure->least_finalizers = min_size(pressure->least_finalizers, count);
    if (count >= pressure->next_look) look_at_finalizers(heap, self, count);
    POKE(pressure->next_count, made + min_size(pressure->next_look - count, BETWEEN_LOOKS + 1));
}

void pressure_relieve(loam_heap *heap, loam_thread *self) {
    struct pressure *pressure = &heap->pressure;
    size_t before = shards_count(&heap->attachments.finalizers);
    size_t added = before - min_size(pressure->least_finalizers, before);
    POKE(pressure->wanted, false);
    heap->collector->collect(heap, self, pressure->demand);
    bool paid = before - min_size(shards_count(&heap->attachments.finalizers), before) >= added / 4;
    pressure->patience =
        paid ? 1 : (unsigned)min_size(2 * (size_t)pressure->patience, MOST_PATIENCE);
}

void pressure_after_collection(loam_heap *heap, enum demand met) {
    struct pressure *pressure = &heap->pressure;
    pressure->least_finalizers = shards_count(&heap->attachments.finalizers);
    pressure->next_look = pressure->least_finalizers + 1;
    POKE(pressure->next_count, 0);
    pressure->recent = 0;
    if (met >= DEMAND_TRACE) pressure->least_external = pressure->external;
    if (met >= pressure->demand) POKE(pressure->wanted, false);
}
