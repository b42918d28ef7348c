/* A heap's memory: one range of addresses, cut into pages, blocks and cells, and the tables beside
 * it.
 *
 * An object is only bytes. A block is a run of pages that holds cells of one size class and kind,
 * or one large cell; heap/mixed.h has the one exception.
 * What is known about a cell is a bit at its first granule in each bitmap below.
 * Free pages have no bit set in any of them. The range and each table grow in place, in one arena.
 *
 * The heap lock guards all of this, with two exceptions. A thread sets `allocated` bits in the
 * blocks that it owns. And any thread may look up a cell that it knows to be alive. */
#pragma once

#include "base/check.h"
#include "base/config.h"
#include "base/vec.h"
#include "heap/bitmap.h"
#include "heap/huge_pages.h"
#include "heap/kind.h"
#include "os/os.h"

enum {
    PAGE_SCANNED = 1,
    PAGE_AMBIGUOUS = 2,
    PAGE_EVERY_WORD = 4,
    PAGE_COUNTED = 8,
    PAGE_ROOTED = 16,
    PAGE_TRACED_WHOLE = 32, /* by a callback, which cannot trace part of a cell */
    PAGE_MIXED = 64
};

/* All that the tracer needs for most references, in one load. Zero for a free page. */
struct __attribute__((aligned(8))) page {
    uint32_t index; /* within its block */
    uint8_t size_class;
    uint8_t flags;
    uint16_t slot_mask; /* from kind_slot_mask() */
};

#define NO_RUN UINT32_MAX

struct block {
    struct kind *kind; /* NULL while the descriptor is unused */
    char *start;
    size_t cell_size; /* unless it is mixed: cell_size_at() always knows */
    uint32_t pages, cells;
    uint32_t run;       /* the index of the run that takes its cells back when freed, or NO_RUN */
    uint32_t live;      /* its old cells */
    uint32_t survivors; /* of its sweep, until they are counted in `live` */
    union {
        uint32_t cursor; /* the granule at which its owner looks for the next run */
        uint32_t spare;  /* of a large cell: pages at its end that runtime/resize.h holds back */
    };
    uint32_t mixed_bytes; /* of its old cells, if it is mixed */
    uint32_t holes;       /* as its owner's run had them when it was filled */
    uint32_t fellow;      /* the next in the ring of those that its owner's run has */
    uint32_t young_index; /* its place in space.young plus one, or 0 */
    uint8_t size_class;
    uint8_t run_class;   /* of its owner's run, which differs only if it is mixed */
    uint8_t streak;      /* blocks that its owner's run has taken since the last stop */
    bool mixed;          /* it has cells of any class */
    bool mixable;        /* it is available, and on a list of sparse blocks */
    uint8_t epoch;       /* differs from the space's while it holds cells that a cycle found dead */
    uint8_t idle;        /* full traces since anybody allocated in it */
    bool zeroed;         /* from the cursor on */
    bool owned;          /* by an allocator */
    bool available;      /* on its kind's list */
    bool annotated;      /* may have `attached`, `freed` or `finalized` bits */
    bool unlogged;       /* may have `unlogged` bits */
    bool suspected;      /* under `refcount`: may have cells with no count */
    bool condemned;      /* in this stop, its old cells as well as its young ones */
    bool spared;         /* in this stop: it is not to be evacuated */
    bool quarantined;    /* by its sweep: its holes must not be filled yet */
    bool inherited;      /* its pages are shared with the process that forked this one */
    bool evacuating;     /* in this stop */
    uint8_t destination; /* if so, which of a marker's copiers takes its cells */
    bool pinned;         /* in this stop: some of its cells must not move */
    uint8_t overflowed; /* the bit of each marker that dropped some of its cells for want of room */
    struct increment *increment; /* NULL: collected only with the whole heap */
    LIST_ENTRY(block) link;      /* among its owner's, the available or the unused */
    LIST_ENTRY(block) kind_link;
};

enum { PAGE_HINTS = 33, MOST_TABLES = 20 };

/* An array with so many bits for each page of the heap. */
struct table {
    char *start;
    size_t bits_per_page;
};

/* libgc's pointer mask and shift. All zeros is neither. */
struct masking {
    uintptr_t cleared;
    unsigned shift;
};

/* The allocation between two full traces. */
struct round {
    uint64_t start; /* the space's `allocated_bytes` */
    size_t room;
    size_t crowded; /* used bytes from which blocks may become mixed, or 0 if none may */
};

struct space {
    char *start;
    size_t extent;   /* bytes that are accessible */
    size_t reserved; /* the most that it can grow to */
    struct page *pages;
    uint32_t *block_ids; /* for each page; 0 if it is free */
    struct block *blocks;

    uint64_t *allocated;   /* the cell exists, or is in a run */
    uint64_t *old;         /* it was there at the end of a collection */
    uint64_t *white;       /* in a stop: condemned, and not yet reached */
    uint64_t *cycle_white; /* old, and not yet reached by the cycle under way or to come */
    uint64_t *unlogged;  /* every granule of an old barriered cell, until a store to it is logged */
    uint64_t *moved;     /* in a stop: its first word is its new address */
    uint64_t *pinned;    /* in a stop: a conservative cell refers to it */
    uint64_t *attached;  /* it may have a finalizer, a weak reference, a hash or a pin */
    uint64_t *freed;     /* the program freed it, but it cannot be reused until it is collected */
    uint64_t *finalized; /* its kind's destructor has been queued; it is `attached` too */
    uint64_t *ends; /* in a mixed block: this granule is a cell's last, or lies just before one */

    const struct config *config;
    struct encoding encoding;
    bool encoded;         /* references are tagged or boxed */
    bool decoded;         /* that, or Memcheck watches: a word cannot be used just as it is read */
    enum checker checker; /* if there is one, it is told which cells are dead */
    const uint8_t *displacements; /* NULL, or which offsets below PAGE make a valid reference */
    bool executable;
    bool masked; /* an ambiguous word may stand for an address, by `masking` */
    struct masking masking;

    uint64_t *used_pages, *resident_pages; /* a bit a page; the others read as zero */
    size_t hints[PAGE_HINTS];              /* no run of that many free pages starts earlier */
    size_t lowest_freed;                   /* page; the hints have yet to allow for it */
    struct vec free_runs;                  /* see heap/free_runs.h */
    uint64_t runs_tried;                   /* ever, and found too short */
    size_t used_bytes, resident_bytes, peak_resident_bytes;
    size_t limit; /* on used_bytes */

    size_t block_count; /* descriptors ever used; the first is no block's */
    struct block_list unused;
    struct vec kinds;     /* struct kind *, by id */
    struct block **young; /* those with young cells or in a nursery increment */
    size_t young_count;

    uint64_t allocated_bytes; /* ever */
    uint64_t refunded_bytes;  /* ever: large cells freed at once */
    size_t old_bytes, old_cells;
    struct round round;
    size_t inherited_bytes; /* of old cells */

    bool tracked; /* the kernel records which pages are written */
    bool poisons; /* verify, stress or a checker: overwrite the dead, and never reuse at once */
    uint8_t epoch;
    struct increment *birthplace; /* of new blocks, unless their kind is tenured or rooted */
    TAILQ_HEAD(increment_list, increment) increments; /* by rank */

    struct arena arena;
    struct table tables[MOST_TABLES];
    size_t table_count;
    size_t covered; /* bytes that the tables describe: at least the extent, and never 0 */
    struct huge_pages huge;
};

/* The space is zeroed. On failure the error is set. */
bool space_init(struct space *space, const struct config *config);
void space_destroy(struct space *space);

/* Makes at least `size` bytes accessible, if the system allows. */
bool space_extend(struct space *space, size_t size);

/* Adds a zeroed table that grows with the heap, or returns NULL. A collector may add three, with
 * COLLECTOR_BITS for each granule in all. */
enum { COLLECTOR_BITS = 34 };
void *space_add_table(struct space *space, size_t bits_per_granule);

/* Takes over the kind and returns its id; on failure frees it, sets the error and returns 0. */
loam_kind space_add_kind(struct space *space, struct kind *kind);

static inline struct kind *space_kind(const struct space *space, loam_kind id) {
    return id < space->kinds.count ? VEC_AT(&space->kinds, struct kind *, id) : NULL;
}

struct usage {
    size_t old_bytes, block_bytes;
};

/* The sum over the kinds that have all the flags `with` and none of `without`. */
struct usage space_usage(const struct space *space, unsigned with, unsigned without);

/* Gives back the parts of the tables that describe only these free pages. */
void space_release_tables(struct space *space, size_t first_page, size_t pages);

#define FOR_EACH_BLOCK(each, space)                                                                \
    for (struct block *each = (space)->blocks + 1;                                                 \
         (each) < (space)->blocks + (space)->block_count; (each)++)                                \
        if ((each)->kind)

/* ---- Looking up an address ---- */

ALWAYS_INLINE size_t offset_of(const struct space *space, const void *address) {
    return (uintptr_t)address - (uintptr_t)space->start;
}

ALWAYS_INLINE bool space_holds(const struct space *space, const void *address) {
    return offset_of(space, address) < PEEK(space->extent);
}

ALWAYS_INLINE size_t granule_of(const struct space *space, const void *address) {
    return offset_of(space, address) / GRANULE;
}

ALWAYS_INLINE char *granule_address(const struct space *space, size_t granule) {
    return space->start + granule * GRANULE;
}

/* Another thread may be making or releasing a block there. */
ALWAYS_INLINE struct page page_at(const struct page *pages, size_t offset) {
    struct page page;
    __atomic_load(&pages[offset / PAGE], &page, __ATOMIC_RELAXED);
    return page;
}

/* After seeing that a block is mixed. Pairs with the stores in block_mix(). The sanitizer knows no
 * fences, and needs none between atomic accesses. */
ALWAYS_INLINE void ends_are_visible(void) {
    if (!LOAM_SANITIZED) __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

/* Where the cell at `offset` starts, if there is one. */
ALWAYS_INLINE size_t cell_start(const struct space *space, struct page page, size_t offset) {
    const struct size_class *size_class = &size_classes[page.size_class];
    size_t within = (size_t)page.index * PAGE + offset % PAGE;
    if (UNLIKELY(page.flags & PAGE_MIXED)) {
        ends_are_visible();
        return bits_after_last(space->ends, (offset - within) / GRANULE, offset / GRANULE) *
               GRANULE;
    }
    return offset - within + (within * size_class->inverse >> 32) * size_class->size;
}

/* The size of an allocated cell on a mixed page. */
ALWAYS_INLINE size_t mixed_cell_size(const struct space *space, const void *cell) {
    size_t first = granule_of(space, cell);
    ends_are_visible();
    return (bits_find(space->ends, first, first + SMALL_MAX / GRANULE, true) + 1 - first) * GRANULE;
}

/* The size of one of a block's allocated cells. */
ALWAYS_INLINE size_t cell_size_at(const struct space *space, const struct block *block,
                                  const void *cell) {
    return UNLIKELY(PEEK(block->mixed)) ? mixed_cell_size(space, cell) : block->cell_size;
}

static inline size_t block_old_bytes(const struct block *block) {
    return block->mixed ? block->mixed_bytes : block->live * block->cell_size;
}

/* What its cells take when it is full. */
static inline size_t block_capacity(const struct block *block) {
    return block->mixed ? (size_t)block->pages * PAGE : block->cells * block->cell_size;
}

static inline size_t block_room(const struct block *block) {
    return block_capacity(block) - block_old_bytes(block);
}

/* The block at an address that the space holds; one with no kind if the page is free. */
ALWAYS_INLINE struct block *block_of(const struct space *space, const void *address) {
    return &space->blocks[PEEK(space->block_ids[offset_of(space, address) / PAGE])];
}

/* The allocated cell at any address, or NULL. */
ALWAYS_INLINE char *cell_at(const struct space *space, const void *address) {
    if (!space_holds(space, address)) return NULL;
    size_t offset = offset_of(space, address);
    offset = cell_start(space, page_at(space->pages, offset), offset);
    return bit_test(space->allocated, offset / GRANULE) ? space->start + offset : NULL;
}

#define BOX_SHIFT 48
#define ADDRESS_MASK (((uintptr_t)1 << BOX_SHIFT) - 1)

/* Whether a word in an exact slot has the tag and the box of a reference. */
ALWAYS_INLINE bool encodes_reference(struct encoding code, uintptr_t word) {
    return (code.tags >> (word & 7) & 1) &
           ((word >> BOX_SHIFT) - code.first_box <= (uintptr_t)code.last_box - code.first_box);
}

/* The address in a slot's word, or NULL if it is no reference. A low tag stays, as an offset. */
ALWAYS_INLINE char *decode(const struct space *space, uintptr_t word, enum strength strength) {
    if (!space->decoded) return (char *)word;
    if (UNLIKELY(space->checker == MEMCHECK)) {
        word = os_initialised(word);
        if (!space->encoded) return (char *)word;
    }
    return strength != EXACT || encodes_reference(space->encoding, word)
               ? (char *)(word & ADDRESS_MASK)
               : NULL;
}

/* The address that a word stands for if that is in the heap, and otherwise the word itself. */
ALWAYS_INLINE uintptr_t unmask(struct masking masking, uintptr_t word, uintptr_t start,
                               size_t extent) {
    uintptr_t address = (word & ~masking.cleared) << masking.shift;
    return address - start < extent ? address : word;
}

/* decode() for a word that was read from a slot, and not passed to a call. */
ALWAYS_INLINE char *decode_slot(const struct space *space, uintptr_t word, enum strength strength) {
    char *address = decode(space, word, strength);
    if (LIKELY(!space->masked) || strength == EXACT) return address;
    return (char *)unmask(space->masking, (uintptr_t)address, (uintptr_t)space->start,
                          PEEK(space->extent));
}

/* A word that the encoding takes for a reference to the cell. */
static inline void *encode(const struct space *space, const char *cell) {
    return (void *)((uintptr_t)cell | (uintptr_t)space->encoding.first_box << BOX_SHIFT |
                    (uintptr_t)__builtin_ctz(space->encoding.tags));
}

/* Whether a reference this far into a cell counts. */
ALWAYS_INLINE bool displacement_is_valid(const struct space *space, size_t displacement,
                                         enum strength strength) {
    return !space->displacements || strength == ON_STACK || displacement == 0 ||
           (displacement < PAGE && space->displacements[displacement]);
}

/* The allocated cell that a slot's word refers to, or NULL. */
static inline char *cell_referred_to(const struct space *space, uintptr_t word,
                                     enum strength strength) {
    char *address = decode_slot(space, word, strength), *cell = cell_at(space, address);
    return cell && displacement_is_valid(space, (size_t)(address - cell), strength) ? cell : NULL;
}

static inline size_t block_first_granule(const struct space *space, const struct block *block) {
    return granule_of(space, block->start);
}

/* Just past the granule at which the block's last cell may start. */
static inline size_t block_last_granule(const struct space *space, const struct block *block) {
    if (PEEK(block->mixed)) return granule_of(space, block->start + (size_t)block->pages * PAGE);
    return block_first_granule(space, block) + (block->cells - 1) * block->cell_size / GRANULE + 1;
}

static inline struct extent block_extent(const struct block *block) {
    return (struct extent){block->start, block->start + (size_t)block->pages * PAGE};
}

/* The granules at which the cells that overlap a part of a block may start. */
static inline void granules_around(const struct space *space, const struct block *block,
                                   struct extent part, size_t *first, size_t *end) {
    size_t offset = offset_of(space, part.low);
    *first = cell_start(space, page_at(space->pages, offset), offset) / GRANULE;
    *end = min_size(granule_of(space, part.high), block_last_granule(space, block));
}

/* Sets the bit `from`, and one for each further cell of a class, below `to`. */
ALWAYS_INLINE void bits_set_for_cells(uint64_t *bits, const struct size_class *size_class,
                                      size_t from, size_t to) {
    do {
        size_t word = from / 64;
        uint64_t starts = size_class->starts << from % 64;
        if (to < word * 64 + 64) starts &= bit_mask(to) - 1;
        POKE(bits[word], bits[word] | starts);
        from = word * 64 + 63 - (size_t)__builtin_clzll(starts) + size_class->size / GRANULE;
    } while (from < to);
}

#define FOR_EACH_CELL(granule, bits, space, block)                                                 \
    FOR_EACH_BIT (granule, bits, block_first_granule(space, block),                                \
                  block_last_granule(space, block))

/* A thread that was stopped inside a fast path still owns its blocks. */
static inline bool block_may_move(const struct block *block) {
    return (block->kind->flags & LOAM_MOVABLE) && block->size_class != LARGE && !block->owned;
}

/* Whether the program has freed a cell that waits for a collection. Such a cell has no references,
 * and a checker may forbid reading it. */
ALWAYS_INLINE bool cell_is_freed(const struct space *space, const char *cell) {
    return PEEK(block_of(space, cell)->annotated) &&
           bit_test(space->freed, granule_of(space, cell));
}

/* Sets the cell's bit in one of those three. Needs no lock. */
static inline bool cell_annotate(const struct space *space, uint64_t *bits, const char *cell) {
    POKE(block_of(space, cell)->annotated, true);
    return bit_set_shared(bits, granule_of(space, cell));
}

/* Whether a cell's destructor has yet to be queued. */
static inline bool cell_awaits_destructor(const struct space *space, const struct block *block,
                                          const char *cell) {
    size_t granule = granule_of(space, cell);
    return PEEK(block->kind->destructor) &&
           !(PEEK(block->annotated) &&
             (bit_test(space->finalized, granule) || bit_test(space->freed, granule)));
}

static inline void cell_set_finalized(const struct space *space, const char *cell) {
    cell_annotate(space, space->attached, cell);
    cell_annotate(space, space->finalized, cell);
}

/* The three bitmaps, for a loop over them. */
#define ANNOTATIONS(space)                                                                         \
    { (space)->attached, (space)->freed, (space)->finalized }
enum { ANNOTATION_COUNT = 3 };
