/* Copying cells, and remembering the references that a later copy will have to find. */
#include "trace/marker.h"

/* ---- Remembering ---- */

static void add_memo(struct marker *marker, struct memo memo) {
    struct vec *remembered = &memo.target->remembered;
    if (remembered->count && VEC_AT(remembered, char *, remembered->count - 1) == memo.source)
        return;
    if (!VEC_PUSH(remembered, char *, memo.source)) marker->forgot = true;
}

void marker_take_memos(struct marker *marker, struct marker *other) {
    VEC_FOREACH (struct memo, memo, &other->memos) add_memo(marker, *memo);
    vec_clear(&other->memos);
}

static void add_to_remembered(struct marker *marker, char *source, const char *cell) {
    const struct space *space = marker->space;
    /* While the world runs, only the blocks of old cells can be relied on. */
    const uint64_t *cells = marker->role == MARKER_OF_STOP ? space->allocated : space->old;
    if (!space_holds(space, source) || !bit_test(cells, granule_of(space, cell))) return;
    struct increment *target = block_of(space, cell)->increment;
    if (!target || target->rank >= block_rank(block_of(space, source))) return;
    if (!mode_is_shared(marker->view.mode))
        add_memo(marker, (struct memo){target, source});
    else if (!VEC_PUSH(&marker->memos, struct memo, target, source))
        marker->forgot = true;
}

/* A callback's slots may lie anywhere, so its cell is remembered instead. Otherwise a reference
 * within a page stays within its increment. */
ALWAYS_INLINE void remember(struct marker *marker, const loam_word_ *slot, const char *cell) {
    if (marker->traced)
        add_to_remembered(marker, marker->traced, cell);
    else if (((uintptr_t)slot ^ (uintptr_t)cell) >= PAGE)
        add_to_remembered(marker, (char *)round_down((uintptr_t)slot, GRANULE), cell);
}

void remember_found(struct marker *marker, size_t count) {
    const struct view *view = &marker->view;
    for (size_t i = 0; i < count; i++) {
        size_t offset = marker->found.offsets[i];
        if (resolve(view, page_at(view->pages, offset), &offset))
            remember(marker, found_slot(&marker->found, i), (char *)view->start + offset);
    }
}

/* ---- Where copies go ---- */

/* A condemned block has already joined the increment that its survivors go to. */
bool marker_plan_evacuation(struct marker *marker) {
    const struct space *space = marker->space;
    uint8_t known = 0;
    for (size_t index = 0; index < space->young_count; index++) {
        struct block *block = space->young[index];
        if (!block->condemned || block->spared || !block_may_move(block)) continue;
        uint8_t which = 0;
        while (which < known && marker->copiers[which].into != block->increment) which++;
        if (which == MOST_DESTINATIONS) continue;
        if (which == known) marker->copiers[known++].into = block->increment;
        block->destination = which;
        block->evacuating = true;
    }
    return known != 0;
}

void marker_end_evacuation(struct marker *marker) {
    for (int i = 0; i < MOST_DESTINATIONS; i++) allocator_suspend(&marker->copiers[i]);
}

/* Returns the place for a copy, or NULL if the cell has to stay. */
static NOINLINE char *place_slowly(struct marker *marker, const struct block *block,
                                   size_t granule) {
    const struct space *space = marker->space;
    struct allocator *copier = &marker->copiers[block->destination];
    run *cells = allocator_run(copier, block->kind->id, block->size_class);
    bool shared = mode_is_shared(marker->view.mode);
    if (block->pinned && bit_test(space->pinned, granule)) return NULL;
    char *copy = cells ? allocator_take(copier, cells, block->cell_size) : NULL;
    if (!copy) {
        if (shared) lock_acquire(marker->blocks_lock);
        copy = allocator_take_anew(copier, block->kind, block->size_class, IN_HOLES_FIRST);
        if (shared) lock_release(marker->blocks_lock);
    }
    uint64_t *annotations[] = ANNOTATIONS(space);
    for (int i = 0; copy && PEEK(block->annotated) && i < ANNOTATION_COUNT; i++)
        if (bit_test(annotations[i], granule)) cell_annotate(space, annotations[i], copy);
    return copy;
}

ALWAYS_INLINE char *place(struct marker *marker, const struct block *block, size_t granule) {
    run *cells =
        allocator_run(&marker->copiers[block->destination], block->kind->id, block->size_class);
    if (UNLIKELY(!cells || cells->next == cells->end || block->pinned || PEEK(block->annotated)))
        return place_slowly(marker, block, granule);
    char *copy = cells->next;
    cells->next += block->cell_size;
    __builtin_prefetch(copy + 8 * (size_t)CACHE_LINE, 1);
    return copy;
}

/* ---- Copying ----
 * A batch goes through four passes, so that its misses in the cache overlap, and no atomic claim
 * waits for a copy's stores: find the white cells, claim them, copy them, and rewrite the slots.
 *
 * Among several markers, the one that sets a cell's `moved` bit decides its fate. It either copies
 * the cell and then writes the forwarding word, or clears first the white bit and then that one.
 * The others wait for either in the last pass, when they have nothing undecided themselves. A cell
 * whose data looks like a forwarding word is never claimed so, and stays. See model/copy.pml. */

enum { PATIENT_SPINS = 4000 }; /* about as long as going to sleep and being woken would take */

/* An entry is a cell's offset, and then the index of a reference to it among those found. */
enum { INDEX_BITS = 10 };

_Static_assert(FOUND < 1 << INDEX_BITS, "an index fits in an entry");

ALWAYS_INLINE size_t entry_index(size_t entry) {
    return entry & ((1 << INDEX_BITS) - 1);
}

ALWAYS_INLINE bool is_exact(const struct found *found, size_t entry) {
    return !(found->slots[entry_index(entry)] & 1);
}

ALWAYS_INLINE size_t find_white(const struct view *view, const uint64_t *moved, struct found *found,
                                size_t count) {
    size_t white = 0;
    for (size_t i = 0; view->extent > CACHED_HEAP / 2 && count > FEW && i < count; i++) {
        __builtin_prefetch(&view->pages[found->offsets[i] / PAGE]);
        __builtin_prefetch(&view->white[found->offsets[i] / GRANULE / 64]);
        __builtin_prefetch(&moved[found->offsets[i] / GRANULE / 64]);
    }
    for (size_t i = 0; i < count; i++) {
        size_t start = found->offsets[i];
        struct page page = page_at(view->pages, start);
        size_t is_white = resolve(view, page, &start);
        is_white &= bit_test(view->white, start / GRANULE);
        found->scratch[white] = start << INDEX_BITS | i;
        white += is_white;
        /* Both ends at once share a walk of the page tables. Of a copied cell one word is read. */
        size_t last = size_classes[page.size_class].size - 1;
        last &= (size_t)bit_test(moved, start / GRANULE) - 1;
        __builtin_prefetch((char *)view->start + (start & -is_white));
        __builtin_prefetch((char *)view->start + ((start + last) & -is_white));
    }
    return white;
}

ALWAYS_INLINE uintptr_t *push(const struct view *view, size_t start, const char *cell,
                              uintptr_t *top) {
    struct page page = page_at(view->pages, start);
    *top = item_for((uintptr_t)cell, page);
    return top + (page.flags & PAGE_SCANNED);
}

/* Both are ordered against what follows, for those who wait. They say if they changed the bit. */
ALWAYS_INLINE bool set_in_turn(uint64_t *bits, size_t index, bool shared) {
    uint64_t mask = bit_mask(index);
    if (shared) return !(__atomic_fetch_or(&bits[index / 64], mask, __ATOMIC_ACQ_REL) & mask);
    bit_set(bits, index);
    return true;
}

ALWAYS_INLINE bool clear_in_turn(uint64_t *bits, size_t index, bool shared) {
    uint64_t mask = bit_mask(index);
    if (shared) return (__atomic_fetch_and(&bits[index / 64], ~mask, __ATOMIC_ACQ_REL) & mask) != 0;
    bool was_set = bit_test(bits, index);
    bit_clear(bits, index);
    return was_set;
}

ALWAYS_INLINE uintptr_t *mark_in_place(const struct view *view, size_t start, uintptr_t *top,
                                       bool shared) {
    if (!clear_in_turn(view->white, start / GRANULE, shared)) return top;
    return push(view, start, (char *)view->start + start, top);
}

/* Pairs with the store in copy_claimed(). A cell that stays may be written meanwhile. */
__attribute__((no_sanitize("address"))) static inline bool
looks_forwarded(const struct space *space, const char *cell) {
    uintptr_t word = __atomic_load_n((const loam_word_ *)cell, __ATOMIC_ACQUIRE);
    return word - FORWARDING_TAG - (uintptr_t)space->start < space->reserved;
}

struct claims {
    size_t moving, claimed; /* counts of entries, in `scratch` and in `claimed` */
    uintptr_t *top;
};

ALWAYS_INLINE struct claims claim_white(struct marker *marker, const struct view *view,
                                        size_t count, uintptr_t *top, bool shared) {
    const struct space *space = marker->space;
    struct found *found = &marker->found;
    size_t moving = 0, claimed = 0;
    for (size_t k = 0; k < count; k++) {
        size_t entry = found->scratch[k], start = entry >> INDEX_BITS, granule = start / GRANULE;
        char *cell = (char *)view->start + start;
        if (!bit_test(space->moved, granule)) {
            if (!block_of(space, cell)->evacuating ||
                (shared && looks_forwarded(space, cell) && !bit_test(space->moved, granule))) {
                top = mark_in_place(view, start, top, shared);
                continue;
            }
            found->claimed[claimed] = entry;
            claimed += set_in_turn(space->moved, granule, shared);
        }
        found->scratch[moving] = entry;
        moving += is_exact(found, entry);
    }
    return (struct claims){moving, claimed, top};
}

ALWAYS_INLINE uintptr_t *copy_claimed(struct marker *marker, const struct view *view, size_t count,
                                      uintptr_t *top, bool shared) {
    const struct space *space = marker->space;
    size_t bytes = 0;
    for (size_t k = 0; k < count; k++) {
        size_t entry = marker->found.claimed[k], start = entry >> INDEX_BITS;
        size_t granule = start / GRANULE;
        char *cell = (char *)view->start + start;
        const struct block *block = block_of(space, cell);
        bool may_move = is_exact(&marker->found, entry) && bit_test(view->white, granule);
        char *copy = LIKELY(may_move) ? place(marker, block, granule) : NULL;
        if (UNLIKELY(!copy)) {
            top = mark_in_place(view, start, top, shared);
            clear_in_turn(space->moved, granule, shared);
            continue;
        }
        RULE(7, block_may_move(block) && !bit_test(space->pinned, granule));
        copy_cell(copy, cell, block->cell_size);
        __atomic_store_n((loam_word_ *)cell, (uintptr_t)copy + FORWARDING_TAG, __ATOMIC_RELEASE);
        bytes += block->cell_size;
        top = push(view, start, copy, top);
    }
    marker->moved_bytes += bytes;
    return top;
}

/* Whether a claimed cell has moved, once that is decided. */
ALWAYS_INLINE bool has_moved(const struct space *space, const struct view *view, size_t start,
                             bool shared) {
    for (unsigned spins = 1;; spins++) {
        bool is_forwarded = !shared || looks_forwarded(space, (char *)view->start + start);
        if (!bit_test(view->white, start / GRANULE)) return false;
        if (LIKELY(is_forwarded)) return true;
        if (spins % PATIENT_SPINS)
            os_spin();
        else /* The other marker has lost its processor. */
            os_wait(&(uint32_t){0}, 0, 50 * MICROSECOND);
    }
}

/* A slot is rewritten from what was sifted, so one that was reported twice comes to no harm. */
ALWAYS_INLINE void rewrite_slots(struct marker *marker, const struct view *view, size_t count,
                                 bool shared) {
    struct found *found = &marker->found;
    for (size_t k = 0; k < count; k++) {
        size_t index = entry_index(found->scratch[k]), start = found->scratch[k] >> INDEX_BITS;
        if (!has_moved(marker->space, view, start, shared)) continue;
        loam_word_ *slot = found_slot(found, index);
        uintptr_t address =
            (uintptr_t)forwarded((char *)view->start + start) + found->offsets[index] - start;
        POKE(*slot, (PEEK(*slot) & ~view->address_bits) | address);
        found->offsets[index] = address - view->start;
    }
}

ALWAYS_INLINE uintptr_t *evacuate(struct marker *marker, size_t count, uintptr_t *top,
                                  bool shared) {
    const struct view view = marker->view;
    size_t white = find_white(&view, marker->space->moved, &marker->found, count);
    struct claims claims = claim_white(marker, &view, white, top, shared);
    top = copy_claimed(marker, &view, claims.claimed, claims.top, shared);
    rewrite_slots(marker, &view, claims.moving, shared);
    if (mode_remembers(view.mode)) remember_found(marker, count);
    return top;
}

uintptr_t *evacuate_found(struct marker *marker, size_t count, uintptr_t *top) {
    return mode_is_shared(marker->view.mode) ? evacuate(marker, count, top, true)
                                             : evacuate(marker, count, top, false);
}
