/* Classic generations (Lieberman and Hewitt, 1983; Ungar, 1984). A generation that is full is
 * collected along with the younger ones, and the survivors of each are copied to the next. As
 * belts, each generation is a belt of one increment. */
#include "collectors/belts.h"

/* Percentages of usable memory. */
enum {
    AT_FIRST = 25,
    LEAST = 4,          /* below this, stops come so often that they cost more than the copying */
    MOST_IF_OLDER = 50, /* the nursery has to fit beside it */
};

/* A generation in which much survives is too small for its cells to die in. It grows faster than it
 * shrinks, since being too small costs time, and being too large only memory. */
static void resize(struct belts *belts, unsigned belt, size_t bytes, size_t survived) {
    unsigned *percent = &belts->percent[belt];
    if (survived > bytes / 8)
        *percent = (unsigned)min_size((size_t)*percent * 3 / 2 + 1, belt ? MOST_IF_OLDER : 100);
    else if (survived < bytes / 64)
        *percent = (unsigned)max_size((size_t)*percent * 7 / 8, LEAST);
}

static bool start(loam_heap *heap) {
    struct belts *belts = heap->state;
    *belts = (struct belts){.count = heap->config.generations, .resize = resize};
    for (unsigned belt = 0; belt < belts->count; belt++)
        belts->percent[belt] = belt + 1 < belts->count ? AT_FIRST : 100;
    return belts_start(heap);
}

const struct collector generational_collector = COLLECTOR_OF_BELTS(start);
