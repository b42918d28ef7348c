/* The `trace` option: a heap's pauses and collections, as a file in Chrome's Trace Event format.
 * docs/observing.md defines version 1, which may gain events and fields but never loses any.
 * Every function wants the heap lock held. */
#pragma once

#include "inspect/inspector.h"

/* Creates the file. Returns NULL with the error set. */
struct timeline *timeline_open(struct inspector *inspector);

/* Completes the file, and frees the timeline. */
void timeline_close(struct timeline *timeline);

/* In a forked child: leaves the file to the parent. The child gets its own if it collects. */
void timeline_after_fork(struct timeline *timeline);

void timeline_pause(struct timeline *timeline, const char *name, uint64_t start, uint64_t end);
void timeline_background(struct timeline *timeline, uint64_t start, uint64_t end);
void timeline_collection(struct timeline *timeline, const struct collection_report *collection);
