/* The log of stores into old cells. A granule is logged once between stops: the barrier clears its
 * `unlogged` bit, and only a stop sets it again.
 *
 * Where stores are dense, or very many, a whole card is logged instead: one word of that bitmap. So
 * filling a large array makes a short log.
 *
 * Bits are cleared with plain stores, since an atomic one would wait for the program's own store to
 * reach the cache. So threads that clear bits of one word at once may set each other's again. That
 * only has a granule logged twice: a bit that is clear has still been logged by someone. */
#include "mutator/world.h"

enum {
    DENSE = 8,          /* entries in one card: scanning it whole then costs about the same */
    LONG_LOG = 1 << 16, /* entries: more could not be scanned one by one in a short pause */
};

ALWAYS_INLINE bool is_traced_whole(const struct space *space, const char *address) {
    return page_at(space->pages, offset_of(space, address)).flags & PAGE_TRACED_WHOLE;
}

/* Sets or clears the bits of all that an entry stands for. */
ALWAYS_INLINE void fill_for_entry(struct space *space, char *entry, bool unlogged) {
    struct extent logged = logged_extent(entry);
    char *cell = is_traced_whole(space, entry) ? cell_at(space, entry) : NULL;
    if (cell) logged = (struct extent){cell, cell + block_of(space, cell)->cell_size};
    bits_fill(space->unlogged, granule_of(space, logged.low), granule_of(space, logged.high),
              unlogged);
}

static char *card_of(const char *address) {
    return (char *)round_down((uintptr_t)address, CARD) + 1;
}

ALWAYS_INLINE char *entry_for(const loam_thread *self, char *granule) {
    const struct vec *log = &self->log;
    if (log->count < DENSE) return granule;
    char *card = card_of(granule), *last = VEC_AT(log, char *, log->count - 1);
    bool dense = last == card - CARD || last == card + CARD ||
                 card_of(VEC_AT(log, char *, log->count - DENSE)) == card;
    if (!dense && log->count < LONG_LOG) return granule;
    return is_traced_whole(self->allocator.space, granule) ? granule : card;
}

ALWAYS_INLINE void log_granule(loam_thread *self, const void *address) {
    char *entry = entry_for(self, (char *)round_down((uintptr_t)address, GRANULE));
    fill_for_entry(self->allocator.space, entry, false);
    if (!VEC_PUSH(&self->log, char *, entry)) POKE(self->world->log_lost, true);
}

/* A stop may have come since the barrier's test, and have left the cell with no barrier. */
void thread_log_slot(loam_thread *self, const void *slot) {
    const struct space *space = self->allocator.space;
    if (bit_test(space->unlogged, granule_of(space, slot))) log_granule(self, slot);
}

void thread_log(loam_thread *self, const void *start, const void *end) {
    const struct space *space = self->allocator.space;
    size_t last = granule_of(space, (const char *)end + GRANULE - 1);
    FOR_EACH_BIT (granule, space->unlogged, granule_of(space, start), last)
        log_granule(self, granule_address(space, granule));
}

void world_clear_logged(const struct world *world) {
    const loam_thread *thread;
    LIST_FOREACH (thread, &world->awake, awake_link)
        VEC_FOREACH (char *, entry, &thread->log)
            fill_for_entry(thread->allocator.space, *entry, false);
}

/* A card's free cells come to be unlogged too, until they are handed out. */
void unlog_again(struct space *space, char *entry) {
    if (block_of(space, entry)->unlogged) fill_for_entry(space, entry, true);
}
