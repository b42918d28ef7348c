/* Builds the interpreter with no barrier at all, to measure what the barrier costs. That is sound
 * only under a collector that traces the whole heap in one stop. */
#pragma once

#include <loam/loam.h>

#define loam_store(self, slot, value) ((void)(*(loam_word_ *)(slot) = (uintptr_t)(value)))
#define loam_init_ loam_store
