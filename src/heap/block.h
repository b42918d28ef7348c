/* The life of a block: made, owned by an allocator, swept, and offered again or released.
 *
 * Sweeping touches only bitmaps. Free cells are found, and zeroed, when somebody needs them. */
#pragma once

#include "heap/pages.h"

enum { POISON = 0xdb };

/* Makes a young block with no cell allocated, or returns NULL. */
struct block *block_new(struct space *space, struct kind *kind, unsigned size_class, size_t pages,
                        size_t alignment, struct page_run *taken);

/* Whatever cells it has left cease to exist. */
void block_release(struct space *space, struct block *block);

void block_make_young(struct space *space, struct block *block);

/* Takes it off its kind's list of available blocks, if it is there. */
void block_withdraw(struct block *block);

/* Releases an unowned block that is empty, or offers it if it has room. Young ones are left. */
void block_recycle(struct space *space, struct block *block);

/* Overwrites a dead cell, and has a checker report any use of it. */
void cell_poison(const struct space *space, char *cell, size_t size);

/* Has a checker report the program's use of a cell that it freed, and that is not yet collected. */
void cell_forbid_freed(const struct block *block, const char *cell);

/* Lifts that for the length of a stop, which scans and moves freed cells like any others. */
void blocks_allow_freed(const struct space *space, bool allowed);

/* In a stop: makes the young cells white, or all of them. */
void block_whiten(struct space *space, struct block *block, bool all);

/* Frees the cells that the last cycle found dead, unless that has been done. Outside a stop, the
 * block must not be owned. */
void block_catch_up(struct space *space, struct block *block);

/* Before its holes are filled: cells that a cycle found dead, or that lay in a logged card, still
 * have their unlogged bits, and stores into their successors would be logged for nothing. */
void block_stop_logging_holes(struct space *space, const struct block *block);

/* What a sweep does for the survivors, which it makes old. */
struct upkeep {
    bool unlog;  /* sets their unlogged bits, so that the barrier logs stores into them */
    bool whiten; /* puts them in the white set of the next cycle */
};

/* In a stop: frees a block's white cells. Different blocks may be swept side by side. */
void block_sweep(struct space *space, struct block *block, struct upkeep upkeep);

/* Once every young block has been swept: counts the survivors, and keeps on that list only the
 * blocks that will be young. */
void blocks_file_swept(struct space *space);

/* Offers every unowned block that has a free cell, however few. */
void blocks_offer_all(struct space *space);

/* Says whether the blocks that exist now are shared with a parent process. Only the emptiest of
 * such blocks are offered. */
void blocks_set_inherited(struct space *space, bool inherited);

/* Gives back the pages of an unowned block on which no cell lies. */
void block_trim(struct space *space, struct block *block);
