/* The log of stores into old cells. A granule is logged once between stops: the barrier clears its
 * `watched` bit, and only a stop sets it again. */
#include "mutator/world.h"

/* The granules that are logged together. A callback cannot trace part of its cell. */
static void logged_with(const struct space *space, const char *address, size_t *from, size_t *to) {
    const struct block *block = block_of(space, address);
    const char *cell = block->kind && block->kind->trace ? cell_at(space, address) : NULL;
    *from = granule_of(space, cell ? cell : address);
    *to = *from + (cell ? block->cell_size / GRANULE : 1);
}

void thread_log(loam_thread *self, const void *start, const void *end) {
    struct space *space = self->allocator.space;
    size_t last = granule_of(space, (const char *)end + GRANULE - 1);
    FOR_EACH_BIT (granule, space->watched, granule_of(space, start), last) {
        /* Of several threads that write the granule, one logs it. */
        if (!bit_clear_shared(space->watched, granule)) continue;
        size_t from, to;
        logged_with(space, granule_address(space, granule), &from, &to);
        for (size_t word = from / 64; to > from + 1 && word * 64 < to; word++)
            __atomic_fetch_and(&space->watched[word], ~bits_within(word, from, to),
                               __ATOMIC_RELAXED);
        if (!VEC_PUSH(&self->log, char *, granule_address(space, from)))
            POKE(self->world->log_lost, true);
    }
}

void rewatch(struct space *space, const char *logged) {
    size_t from, to;
    if (!block_of(space, logged)->watched) return;
    logged_with(space, logged, &from, &to);
    bits_fill(space->watched, from, to, true);
}
