/* Which parts of a heap get huge pages.
 *
 * One touch makes a whole huge page resident. So the heap refuses them, and asks for one only when
 * it comes to a stretch that is wholly unused and is likely to be filled. Blocks of small cells are
 * filled. Large cells may be mostly reserve, so they earn huge pages as samples prove full. */
#pragma once

#include "os/os.h"

struct space;
struct block;
struct page_run;

/* The heap lock guards it. */
struct huge_pages {
    size_t from;          /* the offset below which there are none */
    struct extent sample; /* where large cells last got none, or empty */
    size_t proven;        /* bytes of large cells, since a sample last proved sparse */
    size_t credit;        /* bytes of them that may have huge pages before the next sample */
};

void huge_pages_init(struct huge_pages *huge, bool wanted);

/* A block has taken these pages, and has not touched them yet. */
void huge_pages_choose(struct space *space, const struct block *block,
                       const struct page_run *taken);

/* Asks for them, or refuses them, wherever one would overlap the range between two offsets. Where
 * pages have been given back, refusing stops the system from filling the gaps again. */
void huge_pages_advise(const struct space *space, size_t from, size_t to, bool wanted);
