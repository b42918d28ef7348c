/* Beltway (Blackburn, Jones, McKinley and Moss, PLDI 2002), with the belts that the option `belts`
 * gives. Increments are smaller than generations, so a pause is shorter and the copy reserve less.
 * A cell gets time to die as it goes along a belt.
 *
 * As published, a top belt of 100% is copied whole. That brings back Appel's reserve and his
 * longest pause, after the belts below have copied each survivor once more. So here its dense
 * blocks stay, and a belt or a copy that does not pay is left out. */
#include "collectors/belts.h"

static bool start(loam_heap *heap) {
    struct belts *belts = heap->state;
    belts->count = heap->config.belt_count;
    memcpy(belts->percent, heap->config.belts, sizeof belts->percent);
    belts->copying.marks_top = belts->count > 1 && belts->percent[belts->count - 1] >= 100;
    return belts_start(heap);
}

const struct collector beltway_collector = COLLECTOR_OF_BELTS(start);
