#include "trace/crew.h"

#include "os/os.h"

#include <limits.h>

enum {
    SOLO_WORK = 2000,  /* about as long as it takes to wake a helper */
    LEAST_GRAINS = 4,  /* of a job, likewise */
    SPINS = 4000,      /* about as long as going to sleep and being woken would take */
    MOST_UNASKED = 16, /* markers: memory cannot feed more */
};

/* ---- Shelves ---- */

static size_t place_of(const struct crew *crew, const struct marker *marker) {
    size_t place = ((uintptr_t)marker - (uintptr_t)crew->helpers) / sizeof(struct helper);
    return place < crew->most ? place : crew->most - 1;
}

static void share(struct shelf *shelf, struct marker *marker) {
    size_t count = min_size(marker->stack.count / 2, SHELF_ITEMS);
    uintptr_t *items = marker->stack.items;
    lock_acquire(&shelf->lock);
    memcpy(shelf->items, items, count * sizeof *items);
    POKE(shelf->count, count);
    lock_release(&shelf->lock);
    marker->stack.count -= count;
    /* Keep the order of a short stack: its bottom is where the largest pieces of work are. */
    if (count < SHELF_ITEMS)
        memmove(items, items + count, marker->stack.count * sizeof *items);
    else
        memcpy(items, items + marker->stack.count, count * sizeof *items);
}

/* Only its owner fills a shelf, so one that looks empty is. */
static bool share_if_wanted(struct marker *marker) {
    struct crew *crew = marker->context;
    struct shelf *shelf = &crew->helpers[place_of(crew, marker)].shelf;
    if (!allowance_lasts(crew->allowance)) return false;
    if (PEEK(crew->hungry) && !PEEK(shelf->count) && marker->stack.count > 1) share(shelf, marker);
    return true;
}

/* Takes one of so many equal parts, and says whether that was anything. */
static bool take(struct shelf *shelf, struct marker *marker, size_t parts) {
    if (!PEEK(shelf->count)) return false;
    lock_acquire(&shelf->lock);
    size_t count = shelf->count, left = count - (count + parts - 1) / parts;
    for (size_t i = left; i < count; i++) marker_push(marker, shelf->items[i]);
    POKE(shelf->count, left);
    lock_release(&shelf->lock);
    return count != 0;
}

/* Each looks at its neighbours first, so that thieves seldom meet. */
static struct shelf *shelf_with_work(struct crew *crew, const struct marker *marker) {
    for (size_t step = 1, own = place_of(crew, marker); step < crew->most; step++) {
        struct shelf *shelf = &crew->helpers[(own + step) % crew->most].shelf;
        if (PEEK(shelf->count)) return shelf;
    }
    return NULL;
}

/* ---- A round ---- */

static void do_job(struct crew *crew, struct marker *marker) {
    for (size_t left = PEEK(crew->job_left); left; left = PEEK(crew->job_left)) {
        size_t rest = left - min_size(left, crew->job_grain);
        if (__atomic_compare_exchange_n(&crew->job_left, &left, rest, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) /* only a count */
            crew->job(marker, crew->job_size - left, crew->job_size - rest, crew->job_data);
    }
}

static void trace(struct crew *crew, struct marker *marker) {
    struct shelf *own = &crew->helpers[place_of(crew, marker)].shelf;
    struct shelf *other = marker->stack.count ? NULL : shelf_with_work(crew, marker);
    if (other) take(other, marker, min_size(PEEK(crew->hungry) + 1, 2));
    for (bool drained = marker_drain(marker); take(own, marker, 1) && drained;)
        drained = marker_drain(marker);
}

/* Fails once the round is over. It acquires what the lead set up, which stays until work() ends. */
static bool join(struct crew *crew) {
    uint32_t working = PEEK(crew->working);
    while (working && !__atomic_compare_exchange_n(&crew->working, &working, working + 1, true,
                                                   __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        continue;
    return working != 0;
}

static void work(struct crew *crew, struct marker *marker) {
    uint64_t start = os_now();
    if (crew->job)
        do_job(crew, marker);
    else
        trace(crew, marker);
    __atomic_add_fetch(&crew->work_ns, os_now() - start, __ATOMIC_RELAXED);
    if (!__atomic_sub_fetch(&crew->working, 1, __ATOMIC_RELEASE) && PEEK(crew->hungry))
        os_wake(&crew->working, INT_MAX); /* or their wait times out */
}

/* Returns false when the round is over, having acquired all that was done in it. */
static bool await_work(struct crew *crew, const struct marker *marker) {
    uint32_t working;
    __atomic_add_fetch(&crew->hungry, 1, __ATOMIC_RELAXED);
    for (unsigned spins = 0; (working = __atomic_load_n(&crew->working, __ATOMIC_ACQUIRE)) &&
                             !PEEK(crew->job_left) && !shelf_with_work(crew, marker);
         spins++) {
        if (spins < SPINS / crew->most)
            os_spin();
        else /* A list gives nothing to share for a long time. */
            os_wait(&crew->working, working, 100 * MICROSECOND);
    }
    __atomic_sub_fetch(&crew->hungry, 1, __ATOMIC_RELAXED);
    return working != 0;
}

static void take_part(struct crew *crew, struct marker *marker) {
    while (await_work(crew, marker))
        if (join(crew)) work(crew, marker);
}

static void help(void *arg) {
    struct helper *helper = arg;
    struct crew *crew = helper->crew;
    on_marking_thread = true;
    for (;;) {
        uint32_t seen = __atomic_load_n(&crew->rounds, __ATOMIC_ACQUIRE); /* call_helpers() */
        if (PEEK(crew->dismissed)) return;
        take_part(crew, &helper->marker);
        os_wait(&crew->rounds, seen, NEVER);
    }
}

/* ---- Starting and ending the helpers ---- */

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
        if (!os_start_thread(&helper->thread, "loam marker", help, helper)) return;
        crew->size++;
    }
}

static void call_helpers(struct crew *crew) {
    __atomic_add_fetch(&crew->rounds, 1, __ATOMIC_RELEASE);
    os_wake(&crew->rounds, INT_MAX);
}

void crew_dismiss(struct crew *crew) {
    if (!crew->size) return;
    POKE(crew->dismissed, true);
    call_helpers(crew);
    while (crew->size) os_join_thread(&crew->helpers[--crew->size].thread);
    crew->dismissed = false;
}

void crew_destroy(struct crew *crew) {
    crew_dismiss(crew);
    for (unsigned i = 0; crew->helpers && i < crew->most; i++)
        marker_destroy(&crew->helpers[i].marker);
    os_unmap(crew->helpers, crew->most * sizeof(struct helper));
}

void crew_after_fork(struct crew *crew) {
    *crew = (struct crew){.helpers = crew->helpers, .most = crew->most};
}

/* ---- The lead ---- */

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

static void brief(struct crew *crew, struct marker *marker) {
    marker->view.mode = crew->lead->view.mode | SHARED;
    marker->blocks_lock = &crew->blocks_lock;
    for (int i = 0; i < MOST_DESTINATIONS; i++)
        marker->copiers[i].into = crew->lead->copiers[i].into;
}

static void take_over(struct marker *lead, struct marker *helper) {
    VEC_FOREACH (uintptr_t, item, &helper->stack) marker_push(lead, *item);
    lead->overflowed |= helper->overflowed;
    lead->forgot |= helper->forgot;
    lead->work += helper->work;
    lead->moved_bytes += helper->moved_bytes;
    helper->work = helper->moved_bytes = 0;
    helper->forgot = false;
    marker_take_memos(lead, helper);
    marker_end_evacuation(helper);
    VEC_FOREACH (loam_weak *, weak, &helper->discovered)
        marker_scan(lead, block_of(lead->space, *weak), (char *)*weak, 0, sizeof **weak);
    VEC_FOREACH (struct extent, part, &helper->holders.parts) marker_scan_part(lead, *part);
    marker_reset(helper);
}

static void work_together(struct crew *crew, struct marker *lead) {
    enum trace_mode mode = lead->view.mode;
    uint64_t start = os_now();
    crew->lead = lead;
    for (unsigned i = 0; i < crew->size; i++) brief(crew, &crew->helpers[i].marker);
    brief(crew, lead);
    __atomic_store_n(&crew->working, 1, __ATOMIC_RELEASE); /* pairs with join() */
    call_helpers(crew);
    work(crew, lead);
    take_part(crew, lead);
    crew->round_ns += os_now() - start;
    lead->view.mode = mode;
    marker_take_memos(lead, lead);
    for (unsigned i = 0; i < crew->size; i++) take_over(lead, &crew->helpers[i].marker);
}

bool crew_drain(struct crew *crew, struct marker *lead, struct allowance *allowance) {
    bool may_share = crew->size && !lead->greying;
    crew->allowance = allowance;
    lead->context = crew;
    bool drained = drain_alone(crew, lead, may_share ? lead->work + SOLO_WORK : UINT64_MAX);
    if (!drained && may_share && allowance_lasts(allowance)) {
        lead->proceed = share_if_wanted;
        crew->job = NULL;
        work_together(crew, lead);
        drained = drain_alone(crew, lead, UINT64_MAX);
    }
    lead->proceed = NULL;
    return drained;
}

void crew_for_each(struct crew *crew, struct marker *lead, size_t size, size_t grain,
                   crew_job_fn *job, void *data) {
    if (!crew->size || size < LEAST_GRAINS * grain) {
        job(lead, 0, size, data);
        return;
    }
    crew->job = job;
    crew->job_data = data;
    crew->job_size = size;
    crew->job_grain = grain;
    POKE(crew->job_left, size);
    work_together(crew, lead);
}
