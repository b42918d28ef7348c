/* A long range of addresses in which several arrays grow in place, at the cost of only what is
 * committed.
 *
 * Even an inaccessible mapping counts against a limit on address space that is set later. So an
 * arena is, where possible, just a place that the system is unlikely to give to anybody else.
 * Somebody may still map memory there, so only committed parts may be touched or advised. */
#pragma once

#include "os/memory.h"

struct arena {
    char *start; /* aligned to a huge page; NULL if there is none */
    size_t size;
    bool reserved; /* all of it is mapped, if inaccessible */
};

/* Maps one page, which tells other arenas that the place is taken, even those of another copy of
 * Loam. All must ask for the same size. Fails where the system does not map where it is asked to,
 * as under ThreadSanitizer and Valgrind, or with short addresses. */
bool arena_claim(struct arena *arena, size_t size);

/* The second best: maps all of it. */
bool arena_reserve(struct arena *arena, size_t size);

/* Makes whole pages usable, and zero. Fails if the system refuses, or something is in the way. */
bool arena_commit(const struct arena *arena, char *start, size_t size, bool executable);
void arena_decommit(const struct arena *arena, char *start, size_t size);

/* Nothing is committed any more. */
void arena_close(struct arena *arena);
