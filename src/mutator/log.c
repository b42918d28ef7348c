/* The log of stores into old cells. A granule is logged once between stops: the barrier clears its
 * `unlogged` bit, and only a stop sets it again.
 *
 * Where stores are dense, or very many, a whole card is logged instead: one word of that bitmap. So
 * filling a large array makes a short log. */
#include "mutator/world.h"

enum {
    DENSE = 8,          /* entries in one card: scanning it whole then costs about the same */
    LONG_LOG = 1 << 16, /* entries: more could not be scanned one by one in a short pause */
};

/* The granules that an entry stands for. A callback cannot trace part of its cell. */
static void logged_with(const struct space *space, char *entry, size_t *from, size_t *to) {
    struct extent logged = logged_extent(entry);
    const struct block *block = block_of(space, entry);
    char *cell = block->kind && block->kind->trace ? cell_at(space, entry) : NULL;
    if (cell) logged = (struct extent){cell, cell + block->cell_size};
    *from = granule_of(space, logged.low);
    *to = granule_of(space, logged.high);
}

static char *card_of(const char *address) {
    return (char *)round_down((uintptr_t)address, CARD) + 1;
}

static char *entry_for(const loam_thread *self, char *granule) {
    const struct vec *log = &self->log;
    if (log->count < DENSE) return granule;
    char *card = card_of(granule), *last = VEC_AT(log, char *, log->count - 1);
    bool dense = last == card - CARD || last == card + CARD ||
                 card_of(VEC_AT(log, char *, log->count - DENSE)) == card;
    if (!dense && log->count < LONG_LOG) return granule;
    const struct kind *kind = block_of(self->allocator.space, granule)->kind;
    return kind && !kind->trace ? card : granule;
}

void thread_log(loam_thread *self, const void *start, const void *end) {
    struct space *space = self->allocator.space;
    size_t last = granule_of(space, (const char *)end + GRANULE - 1);
    FOR_EACH_BIT (granule, space->unlogged, granule_of(space, start), last) {
        /* Of several threads that write the granule, one logs it. */
        if (!bit_clear_shared(space->unlogged, granule)) continue;
        size_t from, to;
        char *entry = entry_for(self, granule_address(space, granule));
        logged_with(space, entry, &from, &to);
        for (size_t word = from / 64; to > from + 1 && word * 64 < to; word++)
            __atomic_fetch_and(&space->unlogged[word], ~bits_within(word, from, to),
                               __ATOMIC_RELAXED);
        if (!VEC_PUSH(&self->log, char *, entry)) POKE(self->world->log_lost, true);
    }
}

/* A card's free cells come to be unlogged too, until they are handed out. */
void unlog_again(struct space *space, char *entry) {
    size_t from, to;
    if (!block_of(space, entry)->unlogged) return;
    logged_with(space, entry, &from, &to);
    bits_fill(space->unlogged, from, to, true);
}
