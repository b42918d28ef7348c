/* Reading a heap snapshot as a stream, so that memory goes with the graph and not with its text. */
#pragma once

#include "inspect/snapshot_graph.h"

/* Fills a zeroed graph in which every index is in range, or ends the process with a message. */
void heap_read(const char *file, struct graph *graph);
