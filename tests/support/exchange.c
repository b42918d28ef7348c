/* Threads race to swap parcels through the slots of one old object, so that barriers meet on the
 * same slots and words. A parcel is two objects that vouch for each other. It is in one slot or one
 * thread's hand, never in two. */
#include "model.h"

enum { SLOTS = 16 };

typedef struct parcel {
    struct parcel *contents;
    uint64_t seal;
} parcel;

void exchange_open(struct exchange *exchange, struct actor *actor) {
    static const uint32_t first[] = {0};
    loam_layout slots = {.tail_fields = first, .tail_field_count = 1, .tail_stride = WORD};
    unsigned flags = LOAM_BARRIERED | LOAM_MOVABLE;
    loam_kind boards = loam_kind_new(actor->heap, "board", flags, &slots);
    exchange->parcels = LOAM_KIND(actor->heap, flags, parcel, contents);
    exchange->board = NULL;
    if (LOAM_GLOBAL(actor->self, exchange->board))
        exchange->board = loam_alloc(actor->self, boards, SLOTS * WORD);
    if (!exchange->board) diverged(actor, NULL, "no board: %s", loam_error());
}

static void check_parcel(struct actor *actor, const parcel *outer) {
    if (outer && (!outer->contents || outer->contents->seal != ~outer->seal))
        diverged(actor, NULL, "parcel %p is broken", (const void *)outer);
}

static parcel *new_parcel(struct exchange *exchange, struct actor *actor) {
    void *made[2] = {NULL, NULL};
    LOAM_LOCAL(actor->self, made[0]);
    LOAM_LOCAL(actor->self, made[1]);
    if (loam_alloc_many(actor->self, exchange->parcels, sizeof(parcel), made, 2) != 2)
        diverged(actor, NULL, "no parcel: %s", loam_error());
    parcel *outer = made[0], *inner = made[1];
    outer->seal = random_next(&actor->random);
    inner->seal = ~outer->seal;
    LOAM_INIT(actor->self, outer, contents, inner);
    return outer;
}

void exchange_trade(struct exchange *exchange, struct actor *actor) {
    parcel *held = by_chance(actor, 4) ? new_parcel(exchange, actor) : NULL;
    do {
        void **slot = &exchange->board[draw(actor, SLOTS)];
        /* Acquire: pairs with the compare-and-swap that put the parcel there. */
        parcel *found = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (loam_compare_and_swap(actor->self, slot, found, held)) held = found;
        check_parcel(actor, held);
    } while (!by_chance(actor, 8));
}

size_t exchange_check(struct exchange *exchange, struct actor *actor) {
    size_t objects = 1;
    for (size_t i = 0; i < SLOTS; i++) {
        check_parcel(actor, exchange->board[i]);
        objects += exchange->board[i] ? 2 : 0;
    }
    return objects;
}
