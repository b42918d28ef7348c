/* Mixed blocks: where nothing can move, the holes of one size class serve the others.
 *
 * When holes have made the heap too large, a sparse block that its own class can spare becomes
 * mixed, and stays so until it is empty. A run of any class may then be laid in any hole that it
 * fits, aligned as it would be in a block of its own. So every cell still has the size of a class,
 * and a bit at its start in each bitmap. Only its bounds are found in another way: `ends` has a bit
 * at the last granule of each cell, and just before the first. A dead cell's stays until a run
 * covers it, so sweeping is the same as for any block.
 *
 * A thread may be looking up a cell while its block becomes mixed. Both ways give the same answer
 * for the cells that were there. All of this needs the heap lock, unless it says otherwise. */
#pragma once

#include "heap/space.h"

/* Of a kind whose blocks may be mixed. It has no barrier, and none or all of its words are slots.
 */
struct mixing {
    struct block_list sparse[CLASS_COUNT]; /* available blocks that could be mixed */
    struct block_list mixed[CLASS_COUNT];  /* available, by the class that fits their widest hole */
    uint32_t sparse_count[CLASS_COUNT];
    uint32_t taken[CLASS_COUNT];  /* blocks of any sort, in this round */
    uint8_t in_vain[CLASS_COUNT]; /* mixed blocks in a row that had next to no room for it */
    bool has_mixed;               /* ever */
};

/* After a full trace. */
void mixing_begin_round(struct space *space, size_t room);

/* The list on which a block of such a kind is offered, or NULL if its holes are of no use. */
struct block_list *mixing_list_for(const struct space *space, struct block *block);

/* An available block that is mixed or may become so, for a class that has none of its own. */
struct block *mixing_choose(const struct space *space, struct mixing *mixing, unsigned size_class);

/* The block has no young cells, and nobody owns it. */
void block_mix(struct space *space, struct block *block);

/* Of those of its allocated cells that have a bit in `cells`. */
size_t mixed_bytes_in(const struct space *space, const struct block *block, const uint64_t *cells);

/* A run has taken a block of such a kind. Returns how many bytes of its cells the holes hold. */
size_t mixing_note_taken(const struct space *space, const struct block *block);

struct granules {
    size_t from, to;
};

/* For the block's owner, with no lock: the first place from the cursor on for cells of a class, up
 * to a run of them. It is empty if there is none. */
struct granules mixed_place_run(const struct space *space, const struct block *block,
                                const struct size_class *size_class);
