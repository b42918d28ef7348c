/* Beltway (Blackburn, Jones, McKinley and Moss, PLDI 2002), with the belts that the option `belts`
 * gives. Increments are smaller than generations, so a pause is shorter and the copy reserve less.
 * The cells that were born last are left out of a minor collection, and so get time to die. */
#include "collectors/belts.h"

/* Most cells that die young die very young, and sparing more would shrink the nursery. */
enum { GRACE_DIVISOR = 8 };

static bool start(loam_heap *heap) {
    struct belts *belts = heap->state;
    belts->count = heap->config.belt_count;
    memcpy(belts->percent, heap->config.belts, sizeof belts->percent);
    belts->grace_divisor = belts->count > 1 ? GRACE_DIVISOR : 0;
    return belts_start(heap);
}

const struct collector beltway_collector = COLLECTOR_OF_BELTS(start);
