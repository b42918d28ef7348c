/* The heap's figures in libgc's terms, the log, and the dumps.
 * The plain getters take no lock, since programs call them from callbacks and signal handlers. */
#include "libgc/adaptor.h"
#include "os/os.h"

THREAD_LOCAL size_t gc_freed_bytes;

static size_t reported_bytes;   /* allocated, by the program's own account */
static size_t allocated_before; /* the last collection */
static size_t freed_since;
static size_t reclaimed_last, reclaimed_before;
static size_t occupied_at_start, announced_size, announced_extent;
static uint64_t started, full_ns;
static uint64_t stopped, marking_ns, markings;
static bool measuring;

/* A figure of the space, which is 0 until there is one. */
#define SPACE(field) (gc_heap_if_any() ? PEEK(gc.heap->space.field) : 0)

static size_t excess(size_t more, size_t less) {
    return more > less ? more - less : 0;
}

/* What the program asked for in advance counts, though it is not touched until it is needed. */
size_t GC_get_heap_size(void) {
    return gc_heap_if_any() ? max_size(SPACE(resident_bytes), PEEK(gc.heap->config.min_heap)) : 0;
}

size_t GC_get_free_bytes(void) {
    return excess(GC_get_heap_size(), SPACE(used_bytes));
}

size_t GC_get_unmapped_bytes(void) {
    return excess(SPACE(peak_resident_bytes), GC_get_heap_size());
}

size_t GC_get_obtained_from_os_bytes(void) {
    return max_size(SPACE(extent), GC_get_heap_size());
}

size_t GC_get_memory_use(void) {
    return SPACE(used_bytes);
}

size_t GC_get_total_bytes(void) {
    return SPACE(allocated_bytes) + PEEK(reported_bytes);
}

size_t GC_get_bytes_since_gc(void) {
    size_t before = PEEK(allocated_before);
    return excess(GC_get_total_bytes(), before);
}

size_t GC_get_expl_freed_bytes_since_gc(void) {
    return PEEK(freed_since) + gc_freed_bytes;
}

/* These two add to statistics, and order nothing. */
void GC_incr_bytes_allocd(size_t bytes) {
    __atomic_fetch_add(&reported_bytes, bytes, __ATOMIC_RELAXED);
    LOCK_SCOPE();
    if (gc_heap_if_any() && !gc.collecting)
        pressure_note_external(gc.heap, own_threads, (ptrdiff_t)min_size(bytes, PTRDIFF_MAX));
}

void GC_incr_bytes_freed(size_t bytes) {
    __atomic_fetch_add(&freed_since, bytes, __ATOMIC_RELAXED);
}

void gc_count_freed(void) {
    GC_incr_bytes_freed(gc_freed_bytes);
    gc_freed_bytes = 0;
}

void GC_get_heap_usage_safe(GC_word *size, GC_word *free_bytes, GC_word *unmapped,
                            GC_word *since_gc, GC_word *total) {
    LOCK_SCOPE();
    if (size) *size = GC_get_heap_size();
    if (free_bytes) *free_bytes = GC_get_free_bytes();
    if (unmapped) *unmapped = GC_get_unmapped_bytes();
    if (since_gc) *since_gc = GC_get_bytes_since_gc();
    if (total) *total = GC_get_total_bytes();
}

size_t GC_get_prof_stats_unsafe(struct GC_prof_stats_s *stats, size_t size) {
    size_t unmapped = GC_get_unmapped_bytes();
    const struct GC_prof_stats_s known = {
        .heapsize_full = GC_get_heap_size() + unmapped,
        .free_bytes_full = GC_get_free_bytes() + unmapped,
        .unmapped_bytes = unmapped,
        .bytes_allocd_since_gc = GC_get_bytes_since_gc(),
        .allocd_bytes_before_gc = allocated_before,
        .non_gc_bytes = GC_get_non_gc_bytes(),
        .gc_no = GC_get_gc_no(),
        .markers_m1 = (GC_word)GC_get_parallel(),
        .bytes_reclaimed_since_gc = reclaimed_last,
        .reclaimed_bytes_before_gc = reclaimed_before,
        .expl_freed_bytes_since_gc = GC_get_expl_freed_bytes_since_gc(),
        .obtained_from_os_bytes = GC_get_obtained_from_os_bytes(),
    };
    size_t filled = min_size(size, sizeof known);
    if (!size) return 0;
    memset(stats, 0xff, size);
    memcpy(stats, &known, filled);
    return filled;
}

size_t GC_get_prof_stats(struct GC_prof_stats_s *stats, size_t size) {
    LOCK_SCOPE();
    return GC_get_prof_stats_unsafe(stats, size);
}

size_t GC_get_size_map_at(int size) {
    if (size < 0 || size > (FREE_LIST_LENGTH - 1) * GRANULE) return SIZE_MAX;
    gc_heap();
    return size_classes[size_class_of(max_size((size_t)size + PEEK(gc.padding), 1))].size;
}

void GC_start_performance_measurement(void) {
    POKE(measuring, true);
}

unsigned long GC_get_full_gc_total_time(void) {
    return PEEK(full_ns) / MILLISECOND;
}

unsigned long GC_get_full_gc_total_ns_frac(void) {
    return PEEK(full_ns) % MILLISECOND;
}

unsigned long GC_get_stopped_mark_total_time(void) {
    return PEEK(marking_ns) / MILLISECOND;
}

unsigned long GC_get_avg_stopped_mark_time_ns(void) {
    LOCK_SCOPE();
    return markings ? marking_ns / markings : 0;
}

/* ---- Around a collection ---- */

void gc_count_stopped(void) {
    if (PEEK(measuring)) stopped = os_now();
}

void gc_count_marked(void) {
    if (!stopped) return;
    POKE(marking_ns, marking_ns + (os_now() - stopped));
    markings++;
}

void gc_count_start(void) {
    started = os_now();
    occupied_at_start = min_size(SPACE(old_bytes) + GC_get_bytes_since_gc(), SPACE(used_bytes));
}

static bool print_line(void *arg, char *line) {
    (void)arg;
    GC_err_printf("%s\n", line);
    return true;
}

void gc_count_end(void) {
    bool full = gc.heap->collection.scope == WHOLE_HEAP;
    uint64_t took = os_now() - started;
    if (PEEK(measuring) && full) POKE(full_ns, full_ns + took);
    reclaimed_before += reclaimed_last;
    reclaimed_last = excess(occupied_at_start, SPACE(old_bytes));
    POKE(allocated_before, GC_get_total_bytes());
    POKE(freed_since, 0);
    gc_freed_bytes = 0;
    if (gc.logs)
        GC_log_printf("GC #%zu (%s) took %zu us: %zu KiB freed, %zu KiB in use, heap %zu KiB\n",
                      GC_gc_no, full ? "full" : "minor", took / MICROSECOND, reclaimed_last / KIB,
                      SPACE(old_bytes) / KIB, GC_get_heap_size() / KIB);
    if (gc.dumps) GC_dump_named(NULL);
    if (gc.prints_map) os_each_line("/proc/self/maps", print_line, NULL);
}

static void announce_growth(void) {
    LOCK_SCOPE();
    size_t before = announced_extent, extent = SPACE(extent);
    POKE(announced_extent, extent);
    if (extent > before && gc.on_growth)
        gc.on_growth(gc.heap->space.start + before, extent - before);
}

void gc_announce_size(void) {
    if (SPACE(extent) != PEEK(announced_extent)) announce_growth();
    if (GC_get_heap_size() == PEEK(announced_size)) return;
    LOCK_SCOPE();
    size_t size = GC_get_heap_size();
    GC_on_heap_resize_proc on_resize = PEEK(GC_on_heap_resize);
    if (size == announced_size) return;
    POKE(announced_size, size);
    if (on_resize) on_resize(size);
}

/* ---- Dumps ---- */

void GC_dump_regions(void) {
    const struct space *space = &gc_heap()->space;
    LOCK_SCOPE();
    GC_printf("Blocks from %p to %p:\n", (void *)space->start,
              (void *)(space->start + space->extent));
    FOR_EACH_BLOCK (block, space) {
        GC_printf("  %p: %u pages, kind %d (%s), ", (void *)block->start, block->pages,
                  kind_number(block->kind->id), block->kind->name);
        if (block->mixed)
            GC_printf("%u cells of mixed sizes survive, in %zu bytes\n", block->live,
                      block_old_bytes(block));
        else
            GC_printf("%u of %u cells of %zu bytes survive\n", block->live, block->cells,
                      block->cell_size);
    }
}

void GC_dump_named(const char *name) {
    const struct registry *ranges = &gc_heap()->roots.ranges;
    LOCK_SCOPE();
    if (name)
        GC_printf("***GC Dump %s\n", name);
    else
        GC_printf("***GC Dump collection #%zu\n", GC_gc_no);
    GC_printf("Heap: %zu bytes, %zu free\n", GC_get_heap_size(), GC_get_free_bytes());
    GC_printf("Root ranges: %zu\n", registry_count(ranges));
    for (size_t i = 0; i < registry_count(ranges); i++) {
        const struct root_range *range = registry_at(ranges, i);
        GC_printf("  from %p to %p\n", range->entry.key, (void *)range->end);
    }
    GC_dump_regions();
}

void GC_dump(void) {
    GC_dump_named(NULL);
}

static bool print_object(void *unused, struct registry *shard, void *entry) {
    (void)unused, (void)shard;
    GC_printf("  object %p\n", ((struct entry *)entry)->key);
    return true;
}

void GC_dump_finalization(void) {
    struct shards *finalizers = &gc_heap()->attachments.finalizers;
    LOCK_SCOPE();
    gc_dump_links();
    GC_printf("Finalizers: %zu\n", shards_count(finalizers));
    shards_walk(finalizers, BOTH_PARTS, &(size_t){SIZE_MAX}, print_object, NULL);
}

/* The cells that the calling thread will hand out next. */
void GC_print_free_list(int kind, size_t granules) {
    loam_thread *self = gc_self();
    if (!self || !granules || granules > SMALL_MAX / GRANULE) return;
    LOCK_SCOPE();
    unsigned size_class = size_class_of(granules * GRANULE);
    const run *cells = allocator_run(&self->allocator, kind_numbered(kind), size_class);
    if (!cells) return;
    for (char *cell = cells->next; cell != cells->end; cell += size_classes[size_class].size)
        GC_printf("Free object at %p\n", (void *)cell);
    for (struct freed_cell *cell = cells->freed; cell; cell = cell->next)
        GC_printf("Free object at %p\n", (void *)cell);
    for (run rest = *cells; rest.holes;)
        GC_printf("Free object at %p\n", loam_take_hole_(&rest, size_classes[size_class].size));
}
