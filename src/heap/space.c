#include "heap/space.h"

#include "heap/increment.h"
#include "os/error.h"
#include "os/limits.h"

#define MIN_RESERVATION (4 * MIB)
#define MAX_RESERVATION (8192 * GIB) /* pages are counted in 32 bits */
#define UNDER_MEMCHECK GIB           /* its search for leaks reads all the tables, used or not */

enum { CELL_BITMAPS = 9, BYTES_PER_BITMAP_BYTE = GRANULE * 8 };

static void *carve(struct space *space, size_t size) {
    void *table = space->tables ? space->tables + space->tables_size : NULL;
    /* The extra line keeps the same word of different bitmaps in different cache sets. */
    space->tables_size += round_up(size, 64) + 320;
    return table;
}

/* Lays the tables out over `tables`, or only measures them while that is NULL. */
static void lay_out_tables(struct space *space) {
    size_t pages = space->reserved / PAGE;
    uint64_t **bitmaps[CELL_BITMAPS] = {&space->allocated,   &space->old,      &space->white,
                                        &space->cycle_white, &space->unlogged, &space->moved,
                                        &space->pinned,      &space->attached, &space->freed};
    space->tables_size = 0;
    for (int i = 0; i < CELL_BITMAPS; i++)
        *bitmaps[i] = carve(space, space->reserved / BYTES_PER_BITMAP_BYTE);
    space->pages = carve(space, pages * sizeof(struct page));
    space->block_ids = carve(space, pages * sizeof(uint32_t));
    space->blocks = carve(space, pages * sizeof(struct block));
    space->young = carve(space, pages * sizeof(void *));
    space->used_pages = carve(space, pages / 8);
    space->resident_pages = carve(space, pages / 8);
}

void space_release_tables(struct space *space, size_t first_page, size_t pages) {
    uint64_t *bitmaps[CELL_BITMAPS] = {space->allocated,   space->old,      space->white,
                                       space->cycle_white, space->unlogged, space->moved,
                                       space->pinned,      space->attached, space->freed};
    size_t per_page = PAGE / BYTES_PER_BITMAP_BYTE;
    for (int i = 0; i < CELL_BITMAPS; i++)
        os_release((char *)bitmaps[i] + first_page * per_page, pages * per_page);
    os_release(&space->pages[first_page], pages * sizeof(struct page));
    os_release(&space->block_ids[first_page], pages * sizeof(uint32_t));
}

/* Twice what can be used, so that fragmentation does not exhaust the addresses first. */
static size_t wanted_reservation(const struct config *config) {
    size_t usable = config->max_heap ? config->max_heap : os_machine_memory();
    if (!config->max_heap && os_checker() == MEMCHECK) usable = min_size(usable, UNDER_MEMCHECK);
    size_t size = 2 * min_size(max_size(usable, config->min_heap), MAX_RESERVATION / 2);
    /* Leave the rest of the program, and the tables, their share of a limited address space. */
    size_t allowed = min_size(os_address_space_left(), os_data_limit());
    size = min_size(size + MIN_RESERVATION, allowed / 8 * 5);
    return max_size(round_down(size, HUGE_PAGE), MIN_RESERVATION);
}

static bool reserve(struct space *space, size_t size) {
    space->reserved = size;
    space->start = os_reserve(size);
    if (!space->start) return false;
    lay_out_tables(space);
    space->tables = os_map(space->tables_size);
    if (!space->tables) {
        os_unmap(space->start, size);
        space->start = NULL;
        return false;
    }
    lay_out_tables(space);
    os_add_leak_roots(space->start, size);
    return true;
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
    size_t size = wanted_reservation(config);
    while (!reserve(space, size)) {
        size = round_down(size / 2, HUGE_PAGE);
        if (size < MIN_RESERVATION) {
            set_error("out of address space for a heap");
            return false;
        }
    }
    space->config = config;
    space->encoding = config->encoding;
    space->encoded = config->encoding.tags != UINT8_MAX || config->encoding.last_box != 0;
    space->checker = os_checker();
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
    if (space->start) os_remove_leak_roots(space->start, space->reserved);
    /* What AddressSanitizer knows of a range outlasts the mapping. */
    if (space->checker) os_allow(space->start, space->extent);
    os_unmap(space->tables, space->tables_size);
    os_unmap(space->start, space->reserved);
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
