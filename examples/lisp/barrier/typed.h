/* Builds the interpreter with a barrier on each type word, to measure what leaving it off saves. */
#pragma once

#define SET_TYPE(object, block) LOAM_STORE(self, object, type, block)
