#include "heap/space.h"

#include "base/error.h"
#include "heap/increment.h"
#include "os/os.h"

#define MIN_RESERVATION (4 * MIB)
#define MAX_RESERVATION (8192 * GIB) /* pages are counted in 32 bits */
#define UNDER_MEMCHECK GIB           /* it keeps state even for inaccessible addresses */
#define FIRST_COVERED (32 * MIB)     /* growing the tables takes a system call for each */

enum {
    CELL_BITMAPS = 11,
    BYTES_PER_BITMAP_BYTE = GRANULE * 8,
    GRANULES_PER_PAGE = PAGE / GRANULE,
    /* Each table starts this much further into a page than the one before, which keeps the same
     * word of different bitmaps in different cache sets. */
    TABLE_SKEW = 320,
    /* For all the tables, the collector's too. */
    MOST_BITS_PER_PAGE =
        (CELL_BITMAPS + COLLECTOR_BITS) * GRANULES_PER_PAGE +
        8 * (sizeof(struct page) + sizeof(uint32_t) + sizeof(struct block) + sizeof(void *)) + 2,
};

/* ---- Tables ---- */

/* Where a table's pages end while it describes this much of the heap. */
static char *table_end(const struct table *table, size_t covered) {
    uintptr_t start = (uintptr_t)table->start;
    return (char *)(covered ? round_up(start + covered / PAGE / 8 * table->bits_per_page,
                                       os_page_size())
                            : round_down(start, os_page_size()));
}

static bool commit_table(const struct space *space, const struct table *table, size_t from,
                         size_t to) {
    char *start = table_end(table, from), *end = table_end(table, to);
    if (!arena_commit(&space->arena, start, (size_t)(end - start), false)) return false;
    /* Most tables are written here and there, or never. */
    if ((size_t)(end - table_end(table, 0)) >= HUGE_PAGE)
        os_set_huge_pages(start, (size_t)(end - start), false);
    return true;
}

static void decommit_tables(const struct space *space, size_t count, size_t from, size_t to) {
    for (const struct table *table = space->tables; table < space->tables + count; table++) {
        char *start = table_end(table, from);
        arena_decommit(&space->arena, start, (size_t)(table_end(table, to) - start));
    }
}

/* All the tables grow, or none. */
static bool cover(struct space *space, size_t size) {
    for (size_t index = 0; index < space->table_count; index++) {
        if (commit_table(space, &space->tables[index], space->covered, size)) continue;
        decommit_tables(space, index, space->covered, size);
        return false;
    }
    space->covered = size;
    return true;
}

static void *place_table(struct space *space, size_t bits_per_page) {
    ASSERT(space->table_count < MOST_TABLES);
    struct table *table = &space->tables[space->table_count];
    char *vacant =
        space->table_count ? table_end(table - 1, space->reserved) : space->start + space->reserved;
    *table = (struct table){vacant + space->table_count++ * TABLE_SKEW, bits_per_page};
    return table->start;
}

static void place_tables(struct space *space) {
    uint64_t **bitmaps[CELL_BITMAPS] = {&space->allocated,   &space->old,      &space->white,
                                        &space->cycle_white, &space->unlogged, &space->moved,
                                        &space->pinned,      &space->attached, &space->freed,
                                        &space->finalized,   &space->ends};
    for (int i = 0; i < CELL_BITMAPS; i++) *bitmaps[i] = place_table(space, GRANULES_PER_PAGE);
    space->pages = place_table(space, 8 * sizeof(struct page));
    space->block_ids = place_table(space, 8 * sizeof(uint32_t));
    space->blocks = place_table(space, 8 * sizeof(struct block));
    space->young = place_table(space, 8 * sizeof(void *));
    space->used_pages = place_table(space, 1);
    space->resident_pages = place_table(space, 1);
}

void *space_add_table(struct space *space, size_t bits_per_granule) {
    void *start = place_table(space, bits_per_granule * GRANULES_PER_PAGE);
    if (commit_table(space, &space->tables[space->table_count - 1], 0, space->covered))
        return start;
    space->table_count--;
    return NULL;
}

void space_release_tables(struct space *space, size_t first_page, size_t pages) {
    size_t per_page = PAGE / BYTES_PER_BITMAP_BYTE;
    for (int i = 0; i < CELL_BITMAPS; i++)
        os_release(space->tables[i].start + first_page * per_page, pages * per_page);
    os_release(&space->pages[first_page], pages * sizeof(struct page));
    os_release(&space->block_ids[first_page], pages * sizeof(uint32_t));
    huge_pages_advise(space, first_page * PAGE, (first_page + pages) * PAGE, false);
}

/* ---- Growing ---- */

static bool grow(struct space *space, size_t size, size_t covered) {
    size_t extent = space->extent;
    if (!arena_commit(&space->arena, space->start + extent, size - extent, space->executable))
        return false;
    if (size > space->covered && !cover(space, covered)) {
        arena_decommit(&space->arena, space->start + extent, size - extent);
        return false;
    }
    os_set_huge_pages(space->start + extent, size - extent, false);
    POKE(space->extent, size);
    return true;
}

/* So much more than a size, as far as the heap may come to use it. */
static size_t ahead_of(const struct space *space, size_t size, size_t more) {
    return round_up(min_size(size + more, min_size(space->limit, space->reserved)), HUGE_PAGE);
}

bool space_extend(struct space *space, size_t size) {
    if (size <= space->extent) return true;
    size_t least = round_up(size, HUGE_PAGE);
    size_t ample = max_size(least, ahead_of(space, space->extent, space->extent / 4));
    size_t covered = max_size(ample, ahead_of(space, space->covered, space->covered / 2));
    return grow(space, ample, covered) || grow(space, least, least);
}

/* ---- A space's life ---- */

/* Twice what can be used, so that fragmentation does not exhaust the addresses first. */
static size_t reservation_for(size_t usable) {
    return round_down(2 * min_size(usable, MAX_RESERVATION / 2) + MIN_RESERVATION, HUGE_PAGE);
}

/* The last term allows for the tables' skew, and for their ending on whole pages. */
static size_t arena_size(size_t reserved) {
    return round_up(reserved + reserved / PAGE / 8 * MOST_BITS_PER_PAGE, HUGE_PAGE) + HUGE_PAGE;
}

static bool find_addresses(struct space *space) {
    size_t machine = os_machine_memory(), max_heap = space->config->max_heap;
    size_t size = reservation_for(machine); /* a claim costs nothing, and the limit may be raised */
    if (!arena_claim(&space->arena, arena_size(size))) {
        if (max_heap) size = reservation_for(min_size(max_heap, machine));
        if (!max_heap && space->checker == MEMCHECK)
            size = min_size(size, reservation_for(UNDER_MEMCHECK));
        /* Leave the rest of the program, and the tables, their share of a limited address space. */
        size = min_size(size, round_down(os_address_space_left() / 2, HUGE_PAGE));
        while (size >= MIN_RESERVATION && !arena_reserve(&space->arena, arena_size(size)))
            size = round_down(size / 2, HUGE_PAGE);
    }
    if (!space->arena.start) return false;
    space->start = space->arena.start;
    space->reserved = size;
    os_add_leak_roots(space->start, size);
    place_tables(space);
    return cover(space, min_size(size, FIRST_COVERED)) || cover(space, HUGE_PAGE);
}

static bool add_built_in_kinds(struct space *space) {
    static const uint32_t fields[] = {offsetof(loam_weak, key), offsetof(loam_weak, value)};
    static const loam_layout weak = {
        .fields = fields, .field_count = 2, .field_names = "key, value"};
    unsigned weak_flags = KIND_IS_WEAK | LOAM_BARRIERED | LOAM_MOVABLE;
    if (!VEC_PUSH(&space->kinds, struct kind *, NULL)) {
        set_error("out of memory for a heap");
        return false;
    }
    return space_add_kind(space, kind_new("bytes", KIND_UNNAMED, NULL, NULL, NULL)) &&
           space_add_kind(space,
                          kind_new("words", LOAM_CONSERVATIVE | KIND_UNNAMED, NULL, NULL, NULL)) &&
           space_add_kind(space, kind_new("weak reference", weak_flags, &weak, NULL, NULL)) &&
           space_add_kind(space, kind_new("ephemeron", weak_flags, &weak, NULL, NULL));
}

bool space_init(struct space *space, const struct config *config) {
    size_classes_init();
    TAILQ_INIT(&space->increments);
    space->config = config;
    space->checker = os_checker();
    if (!find_addresses(space)) {
        set_error("out of address space for a heap");
        return false;
    }
    huge_pages_init(&space->huge, config->huge_pages);
    space->encoding = config->encoding;
    space->encoded = config->encoding.tags != UINT8_MAX || config->encoding.last_box != 0;
    space->decoded = space->encoded || space->checker == MEMCHECK;
    space->poisons = config->verify || config->stress || space->checker;
    space->limit = config->max_heap ? config->max_heap : SIZE_MAX;
    space->block_count = 1;
    space->lowest_freed = SIZE_MAX;
    /* The heap's own address lies about in registers, so no object may have it. */
    for (int i = 0; i < PAGE_HINTS; i++) space->hints[i] = 1;
    bit_set(space->used_pages, 0);
    return add_built_in_kinds(space);
}

void space_destroy(struct space *space) {
    while (!TAILQ_EMPTY(&space->increments)) increment_free(space, TAILQ_FIRST(&space->increments));
    VEC_FOREACH (struct kind *, kind, &space->kinds) kind_free(*kind);
    vec_free(&space->kinds);
    vec_free(&space->free_runs);
    if (space->start) os_remove_leak_roots(space->start, space->reserved);
    /* What AddressSanitizer knows of a range outlasts the mapping. */
    if (space->checker) os_allow(space->start, space->extent);
    decommit_tables(space, space->table_count, 0, space->covered);
    arena_decommit(&space->arena, space->start, space->extent);
    arena_close(&space->arena);
}

loam_kind space_add_kind(struct space *space, struct kind *kind) {
    if (!kind) return 0;
    kind->id = (loam_kind)space->kinds.count;
    if (VEC_PUSH(&space->kinds, struct kind *, kind)) return kind->id;
    set_error("cannot make kind '%s': out of memory", kind->name);
    kind_free(kind);
    return 0;
}

struct usage space_usage(const struct space *space, unsigned with, unsigned without) {
    struct usage usage = {0};
    VEC_FOREACH (struct kind *, kind, &space->kinds) {
        if (!*kind || ((*kind)->flags & (with | without)) != with) continue;
        usage.old_bytes += (*kind)->old_bytes;
        usage.block_bytes += (*kind)->block_bytes;
    }
    return usage;
}
