#include "trace/batch.h"

enum {
    NEAR = 1024,  /* bytes within which the hardware has fetched a cell already */
    AHEAD = 2048, /* bytes by which a trail is fetched in its direction, across pages too */
};

/* ---- Sifting ---- */

/* At least view.extent for a word that does not refer into the heap. */
ALWAYS_INLINE size_t offset_in(struct view view, uintptr_t word, bool ambiguous) {
    if (view.decoding == DECODE_PLAIN) return word - view.start;
    if (view.decoding == DECODE_CHECKED) {
        word = os_initialised(word);
        if (ambiguous) word = unmask(view.masking, word, view.start, view.extent);
    }
    size_t offset = (word & view.address_bits) - view.start;
    return offset | ((size_t)(ambiguous | encodes_reference(view.encoding, word)) - 1);
}

/* Marking plain words is the same either way, and looks nothing up. */
ALWAYS_INLINE bool has_ambiguous_slots(struct view view, const void *cell) {
    return (view.decoding != DECODE_PLAIN || mode_needs_slots(view.mode)) &&
           (page_at(view.pages, (uintptr_t)cell - view.start).flags & PAGE_AMBIGUOUS);
}

ALWAYS_INLINE size_t sift_word(struct view view, const loam_word_ *slot, bool ambiguous,
                               struct found *found, size_t count) {
    size_t offset = offset_in(view, read_slot(slot), ambiguous);
    found->offsets[count] = offset;
    if (mode_needs_slots(view.mode)) found->slots[count] = (uintptr_t)slot + ambiguous;
    return count + (offset < view.extent);
}

ALWAYS_INLINE size_t sift_words(struct view view, const loam_word_ *words, size_t count,
                                bool ambiguous, struct found *found, size_t had) {
    for (size_t i = 0; i < count; i++) had = sift_word(view, words + i, ambiguous, found, had);
    return had;
}

ALWAYS_INLINE size_t sift_batch(struct view view, struct batch *batch, const uintptr_t *next,
                                size_t next_count, struct found *found) {
    size_t sifted = 0, count = batch->count, unmasked = 0;
    for (size_t i = 0; i < count; i++) {
        uintptr_t item = batch->items[i];
        if (i < next_count) prefetch_item(batch->items[i] = next[i]);
        unsigned mask = (unsigned)(item >> BOX_SHIFT);
        batch->unmasked[unmasked] = item;
        unmasked += mask == 0;
        const loam_word_ *cell = (const loam_word_ *)item_address(item);
        bool ambiguous = has_ambiguous_slots(view, cell);
        for (; mask; mask &= mask - 1)
            sifted = sift_word(view, cell + __builtin_ctz(mask), ambiguous, found, sifted);
    }
    for (size_t i = count; i < next_count; i++) prefetch_item(batch->items[i] = next[i]);
    batch->count = next_count;
    batch->unmasked_count = unmasked;
    return sifted;
}

/* ---- Claiming ---- */

/* Keeps the cells that are white, by their starts. A white set has no bits on free pages, so no
 * other check is needed. */
ALWAYS_INLINE size_t *keep_resolved(struct view view, const size_t *found, size_t count,
                                    size_t *kept) {
    for (size_t i = 0; i < count; i++) {
        size_t offset = found[i];
        uint64_t valid = resolve(&view, page_at(view.pages, offset), &offset);
        *kept = offset;
        kept += bit_test(view.white, offset / GRANULE) & valid;
    }
    return kept;
}

/* In a large heap the tables miss the cache, and one lookup would have to wait for the other. */
ALWAYS_INLINE size_t *keep_white_in_large(struct view view, size_t *found, size_t count) {
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&view.pages[found[i] / PAGE]);
        __builtin_prefetch(&view.white[found[i] / GRANULE / 64]);
    }
    return keep_resolved(view, found, count, found);
}

/* In a small one a second bitmap costs less than resolving every reference, since most point at
 * the start of their cell. */
ALWAYS_INLINE size_t *keep_white_in_small(struct view view, size_t *found, size_t count,
                                          size_t *inner) {
    size_t *kept = found, *inner_end = inner;
    for (size_t i = 0; i < count; i++) {
        size_t offset = found[i], aligned = offset % GRANULE == 0;
        *kept = *inner_end = offset;
        kept += bit_test(view.white, offset / GRANULE) & aligned;
        inner_end += (bit_test(view.allocated, offset / GRANULE) & aligned) ^ 1;
    }
    return keep_resolved(view, inner, (size_t)(inner_end - inner), kept);
}

/* A cell may be there twice, so each claim tests its bit again. */
ALWAYS_INLINE uintptr_t *claim(struct view view, struct found *all, size_t count, uintptr_t *top) {
    size_t *found = all->offsets;
    const size_t *end = view.extent > CACHED_HEAP
                            ? keep_white_in_large(view, found, count)
                            : keep_white_in_small(view, found, count, all->scratch);
    for (; found < end; found++) {
        struct page page = page_at(view.pages, *found);
        size_t granule = *found / GRANULE;
        uint64_t *word = &view.white[granule / 64], white;
        if (mode_is_shared(view.mode)) {
            white = bit_clear_shared(view.white, granule);
        } else {
            uint64_t bits = PEEK(*word);
            POKE(*word, bits & ~bit_mask(granule));
            white = bits >> granule % 64 & 1;
        }
        *top = item_for(view.start + *found, page);
        top += white & page.flags;
    }
    return top;
}

_Static_assert(PAGE_SCANNED == 1, "the loops add the flag to a pointer");

/* ---- Following a trail ---- */

/* One word of the white set, with the claims on it that are not yet written. Another marker may
 * claim the same cell meanwhile, and then both scan it. */
struct held_word {
    size_t index;
    uint64_t white, claimed;
};

ALWAYS_INLINE void write_back(struct view view, const struct held_word *held) {
    if (!held->claimed) return;
    if (mode_is_shared(view.mode))
        __atomic_fetch_and(&view.white[held->index], ~held->claimed, __ATOMIC_RELAXED);
    else
        POKE(view.white[held->index], held->white & ~held->claimed);
}

ALWAYS_INLINE bool claim_held(struct view view, struct held_word *held, size_t granule) {
    if (UNLIKELY(granule / 64 != held->index)) {
        write_back(view, held);
        *held = (struct held_word){granule / 64, PEEK(view.white[granule / 64]), 0};
    }
    if (!((held->white & ~held->claimed) >> granule % 64 & 1)) return false;
    held->claimed |= bit_mask(granule);
    return true;
}

ALWAYS_INLINE bool is_near(uintptr_t a, uintptr_t b) {
    return a - b + NEAR <= 2 * NEAR;
}

/* Every test is a branch, so that the next cell's address waits for nothing but one load. */
ALWAYS_INLINE void follow(struct view view, struct trail *trail, struct found *all) {
    uintptr_t *top = trail->top, cell = (uintptr_t)item_address(*--top);
    const uintptr_t shape = *top & ~ADDRESS_MASK, *bottom = trail->bottom;
    size_t *found = all->offsets, *end = found, left = TRAIL;
    struct held_word held = {.index = SIZE_MAX};
    for (;;) {
        uintptr_t next = 0;
        size_t mask = shape >> BOX_SHIFT;
        bool ambiguous = has_ambiguous_slots(view, (void *)cell);
        do {
            uintptr_t word = read_slot((const loam_word_ *)cell + __builtin_ctzll(mask));
            size_t offset = offset_in(view, word, ambiguous);
            if (offset >= view.extent) continue;
            if (offset % GRANULE || page_at(view.pages, offset).slot_mask != shape >> BOX_SHIFT ||
                !claim_held(view, &held, offset / GRANULE)) {
                *end++ = offset;
                continue;
            }
            *top = next | shape;
            top += next != 0;
            next = view.decoding == DECODE_PLAIN ? word : view.start + offset;
        } while (mask &= mask - 1);
        if (!next) {
            if (top == bottom || !is_near(top[-1], cell | shape)) break;
            next = *--top - shape;
        }
        if (UNLIKELY(!--left || end - found > FOUND - MASK_SLOTS ||
                     (!is_near(next, cell) && top - bottom > FEW))) {
            *top++ = next | shape;
            break;
        }
        __builtin_prefetch((const char *)(next < cell ? next - AHEAD : next + AHEAD));
        cell = next;
    }
    write_back(view, &held);
    *trail = (struct trail){.top = top, .cells = TRAIL - left + 1, .found = (size_t)(end - found)};
}

/* ---- The instances ---- */

/* A loop that is given this is compiled for the one pair. */
ALWAYS_INLINE struct view fixed(struct view view, enum trace_mode mode, enum decoding decoding) {
    view.mode = mode;
    view.decoding = decoding;
    return view;
}

#define IN_MODE(mode, loop, ...)                                                                   \
    (view->decoding == DECODE_PLAIN    ? loop(fixed(*view, mode, DECODE_PLAIN), __VA_ARGS__)       \
     : view->decoding == DECODE_TAGGED ? loop(fixed(*view, mode, DECODE_TAGGED), __VA_ARGS__)      \
                                       : loop(fixed(*view, mode, DECODE_CHECKED), __VA_ARGS__))

/* Sifting differs only in whether it keeps slots, and claiming only in whether it is atomic. */
#define SIFTING(loop, ...)                                                                         \
    (mode_needs_slots(view->mode) ? IN_MODE(EVACUATE, loop, __VA_ARGS__)                           \
                                  : IN_MODE(MARK, loop, __VA_ARGS__))
#define CLAIMING(loop, ...)                                                                        \
    (mode_is_shared(view->mode) ? IN_MODE(MARK_IN_PARALLEL, loop, __VA_ARGS__)                     \
                                : IN_MODE(MARK, loop, __VA_ARGS__))

/* Once each for processors with and without the newer bit instructions. */
#define DEFINE_LOOPS(name, sift, target)                                                           \
    target static size_t name##_batch(const struct view *view, struct batch *batch,                \
                                      const uintptr_t *next, size_t count, struct found *found) {  \
        return SIFTING(sift_batch, batch, next, count, found);                                     \
    }                                                                                              \
    target static size_t name##_words(const struct view *view, const loam_word_ *words,            \
                                      size_t count, bool ambiguous, struct found *found,           \
                                      size_t had) {                                                \
        return SIFTING(sift, words, count, ambiguous, found, had);                                 \
    }                                                                                              \
    target static uintptr_t *name##_claim(const struct view *view, struct found *found,            \
                                          size_t count, uintptr_t *top) {                          \
        return CLAIMING(claim, found, count, top);                                                 \
    }                                                                                              \
    target static void name##_follow(const struct view *view, struct trail *trail,                 \
                                     struct found *found) {                                        \
        CLAIMING(follow, trail, found);                                                            \
    }                                                                                              \
    static const struct loops name = {name##_batch, name##_words, name##_claim, name##_follow}

DEFINE_LOOPS(baseline, sift_words, );

/* Sanitizers would object to what the vector loads read. */
#if defined(__x86_64__) && !LOAM_SANITIZED

#include <immintrin.h>
#include <sys/platform/x86.h>

#define MODERN __attribute__((target("avx2,bmi,bmi2,lzcnt")))

/* Most of a large range is often no reference at all, so eight words are dismissed at a time. */
MODERN ALWAYS_INLINE size_t sift_words_avx2(struct view view, const loam_word_ *words, size_t count,
                                            bool ambiguous, struct found *found, size_t had) {
    /* The comparison is signed, so both sides are shifted by half the range. */
    __m256i start = _mm256_set1_epi64x((long long)view.start ^ INT64_MIN);
    __m256i extent = _mm256_set1_epi64x((long long)view.extent ^ INT64_MIN);
    __m256i bits =
        _mm256_set1_epi64x(view.decoding == DECODE_PLAIN ? -1 : (long long)view.address_bits);
    for (; count >= 8 && view.decoding != DECODE_CHECKED; count -= 8, words += 8) {
        __builtin_prefetch(words + 256); /* the hardware does not cross into the next page */
        __m256i low = _mm256_sub_epi64(_mm256_loadu_si256((const __m256i_u *)words) & bits, start);
        __m256i high =
            _mm256_sub_epi64(_mm256_loadu_si256((const __m256i_u *)(words + 4)) & bits, start);
        if (_mm256_movemask_epi8(_mm256_cmpgt_epi64(extent, low) |
                                 _mm256_cmpgt_epi64(extent, high)))
            had = sift_words(view, words, 8, ambiguous, found, had);
    }
    return sift_words(view, words, count, ambiguous, found, had);
}

DEFINE_LOOPS(modern, sift_words_avx2, MODERN);

/* glibc has already asked the processor, which is slow in a virtual machine. */
const struct loops *best_loops(void) {
    bool is_modern = CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(BMI1) &&
                     CPU_FEATURE_ACTIVE(BMI2) && CPU_FEATURE_ACTIVE(LZCNT);
    return is_modern ? &modern : &baseline;
}

#else

const struct loops *best_loops(void) {
    return &baseline;
}

#endif
