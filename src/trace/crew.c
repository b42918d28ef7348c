#include "trace/crew.h"

#include "os/os.h"

#include <limits.h>

enum {
    SOLO_WORK = 2000,   /* about as long as it takes to wake a helper */
    MOST_SHARED = 2048, /* items: copying more would keep the pool locked for microseconds */
    SPINS = 4000,       /* about as long as going to sleep and being woken would take */
    MOST_UNASKED = 16,  /* markers: memory cannot feed more */
};

static void share(struct crew *crew, struct marker *marker) {
    size_t count = min_size(marker->stack.count / 2, MOST_SHARED);
    uintptr_t *items = marker->stack.items;
    lock_acquire(&crew->lock);
    if (!crew->pool.count && vec_reserve(&crew->pool, count * sizeof *items)) {
        memcpy(crew->pool.items, items, count * sizeof *items);
        marker->stack.count -= count;
        /* Keep the order of a short stack: its bottom is where the largest pieces of work are. */
        if (count < MOST_SHARED)
            memmove(items, items + count, marker->stack.count * sizeof *items);
        else
            memcpy(items, items + marker->stack.count, count * sizeof *items);
        crew->pool.count = count;
        POKE(crew->offered, count);
    }
    lock_release(&crew->lock);
}

static bool share_if_wanted(struct marker *marker) {
    struct crew *crew = marker->context;
    if (!allowance_lasts(crew->allowance)) return false;
    if (PEEK(crew->hungry) && !PEEK(crew->offered) && marker->stack.count > 1) share(crew, marker);
    return true;
}

static void await_offer(struct crew *crew) {
    for (unsigned spins = 0; !PEEK(crew->offered) && PEEK(crew->working); spins++) {
        if (spins < SPINS)
            os_spin();
        else /* A list gives nothing to share for a long time. */
            os_wait(&crew->working, PEEK(crew->working), 100 * MICROSECOND);
    }
}

/* Called and returns with the crew locked, when the trace is over. */
static void work_until_done(struct crew *crew, struct marker *marker) {
    while (crew->pool.count || crew->working) {
        if (!crew->pool.count) {
            POKE(crew->hungry, crew->hungry + 1);
            lock_release(&crew->lock);
            await_offer(crew);
            lock_acquire(&crew->lock);
            POKE(crew->hungry, crew->hungry - 1);
            continue;
        }
        size_t left = crew->pool.count - (crew->pool.count + crew->hungry) / (crew->hungry + 1);
        while (crew->pool.count > left)
            marker_push(marker, VEC_AT(&crew->pool, uintptr_t, --crew->pool.count));
        POKE(crew->offered, left);
        POKE(crew->working, crew->working + 1);
        lock_release(&crew->lock);
        marker_drain(marker);
        lock_acquire(&crew->lock);
        POKE(crew->working, crew->working - 1);
        if (!crew->working && crew->hungry) os_wake(&crew->working, INT_MAX);
    }
}

static void help(void *arg) {
    struct helper *helper = arg;
    struct crew *crew = helper->crew;
    on_marking_thread = true;
    for (;;) {
        lock_acquire(&crew->lock);
        work_until_done(crew, &helper->marker);
        uint32_t seen = crew->rounds;
        bool dismissed = crew->dismissed;
        lock_release(&crew->lock);
        if (dismissed) return;
        os_wait(&crew->rounds, seen, NEVER);
    }
}

unsigned crew_capacity(struct crew *crew, const struct config *config) {
    if (!crew->most)
        crew->most = config->markers ? config->markers
                                     : (unsigned)min_size(os_processor_count(), MOST_UNASKED);
    return crew->most - 1;
}

/* A helper's marker outlasts its thread. */
void crew_start(struct crew *crew, struct space *space, unsigned helpers) {
    while (crew->size < helpers && crew->size < crew_capacity(crew, space->config)) {
        if (!crew->helpers) crew->helpers = os_map(crew->most * sizeof(struct helper));
        if (!crew->helpers) return;
        struct helper *helper = &crew->helpers[crew->size];
        helper->crew = crew;
        helper->marker.proceed = share_if_wanted;
        helper->marker.context = crew;
        if (!marker_init(&helper->marker, space, MARKER_OF_STOP)) return;
        helper->marker.view.mode = MARK_IN_PARALLEL;
        if (!os_start_thread(&helper->thread, "loam marker", help, helper)) return;
        crew->size++;
    }
}

/* Called with the crew locked, and unlocks it. */
static void call_helpers(struct crew *crew) {
    POKE(crew->rounds, crew->rounds + 1);
    lock_release(&crew->lock);
    os_wake(&crew->rounds, INT_MAX);
}

void crew_dismiss(struct crew *crew) {
    if (!crew->size) return;
    lock_acquire(&crew->lock);
    crew->dismissed = true;
    call_helpers(crew);
    while (crew->size) os_join_thread(&crew->helpers[--crew->size].thread);
    crew->dismissed = false;
}

void crew_destroy(struct crew *crew) {
    crew_dismiss(crew);
    for (unsigned i = 0; crew->helpers && i < crew->most; i++)
        marker_destroy(&crew->helpers[i].marker);
    os_unmap(crew->helpers, crew->most * sizeof(struct helper));
    vec_free(&crew->pool);
}

void crew_after_fork(struct crew *crew) {
    *crew = (struct crew){.helpers = crew->helpers, .most = crew->most, .pool = crew->pool};
}

static bool goes_on_alone(struct marker *lead) {
    struct crew *crew = lead->context;
    return (lead->work < crew->solo_until || lead->stack.count < 2) &&
           allowance_lasts(crew->allowance);
}

static bool drain_alone(struct crew *crew, struct marker *lead, uint64_t until) {
    crew->solo_until = until;
    lead->proceed = goes_on_alone;
    return marker_drain(lead);
}

/* Returns whether the helper had finished its work. */
static bool take_over(struct marker *lead, struct marker *helper) {
    bool finished = !helper->stack.count;
    lead->overflowed |= helper->overflowed;
    lead->work += helper->work;
    helper->work = 0;
    VEC_FOREACH (loam_weak *, weak, &helper->discovered)
        marker_scan(lead, block_of(lead->space, *weak), (char *)*weak, 0, sizeof **weak);
    VEC_FOREACH (struct extent, part, &helper->holders.parts) marker_scan_part(lead, *part);
    marker_reset(helper);
    return finished;
}

static bool drain_together(struct crew *crew, struct marker *lead) {
    lead->view.mode = MARK_IN_PARALLEL;
    lead->proceed = share_if_wanted;
    lock_acquire(&crew->lock);
    POKE(crew->working, 1);
    call_helpers(crew);

    marker_drain(lead);

    lock_acquire(&crew->lock);
    POKE(crew->working, crew->working - 1);
    work_until_done(crew, lead);
    lock_release(&crew->lock);
    lead->view.mode = MARK;
    bool finished = true;
    for (unsigned i = 0; i < crew->size; i++) finished &= take_over(lead, &crew->helpers[i].marker);
    return finished;
}

bool crew_drain(struct crew *crew, struct marker *lead, struct allowance *allowance) {
    bool may_share = crew->size && lead->view.mode == MARK && !lead->greying;
    crew->allowance = allowance;
    lead->context = crew;
    bool drained = drain_alone(crew, lead, may_share ? lead->work + SOLO_WORK : UINT64_MAX) ||
                   (may_share && allowance_lasts(allowance) && drain_together(crew, lead) &&
                    drain_alone(crew, lead, UINT64_MAX));
    lead->proceed = NULL;
    return drained;
}
