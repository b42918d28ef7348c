#include "collect/team.h"

#include <limits.h>

enum {
    MOST_SHARED = 1024, /* items: copying more would keep the pool locked for microseconds */
    /* What a helper may leave for the leader, in weak cells. Taking it back holds up a stop. */
    MOST_CLUTTER = 512,
    CLUTTER_OF_A_PART = 16,
};

#define PATIENCE                                                                                   \
    (100 * MICROSECOND) /* a marker that is running and has work shares well within                \
                         */

/* ---- The pool: with the team locked ---- */

static void offer(struct team *team, struct marker *marker, size_t count) {
    uintptr_t *items = marker->stack.items;
    size_t left = marker->stack.count - count;
    if (!count || !vec_reserve(&team->pool, (team->pool.count + count) * sizeof *items)) return;
    memcpy(&VEC_AT(&team->pool, uintptr_t, team->pool.count), items, count * sizeof *items);
    /* A short stack keeps its order, since the largest pieces of work are at the bottom. */
    if (left <= MOST_SHARED)
        memmove(items, items + count, left * sizeof *items);
    else
        memcpy(items, items + left, count * sizeof *items);
    marker->stack.count = left;
    POKE(team->offered, team->pool.count += count);
}

static void take(struct team *team, struct marker *marker, size_t count) {
    while (count--) marker_push(marker, VEC_AT(&team->pool, uintptr_t, --team->pool.count));
    POKE(team->offered, team->pool.count);
}

static size_t fair_share(const struct team *team) {
    return min_size((team->pool.count + team->hungry) / (team->hungry + 1), MOST_SHARED);
}

/* ---- Any marker ---- */

static bool is_asked_to_share(const struct team *team, const struct marker *marker) {
    return PEEK(team->hungry) && !PEEK(team->offered) && marker->stack.count > 1;
}

static void share(struct team *team, struct marker *marker) {
    lock_acquire(&team->lock);
    offer(team, marker, min_size(marker->stack.count / 2, MOST_SHARED));
    lock_release(&team->lock);
}

/* Called and returns with the team locked. */
static void await_offer(struct team *team, bool (*waits)(struct team *, uint64_t), uint64_t until) {
    POKE(team->hungry, team->hungry + 1);
    lock_release(&team->lock);
    while (!PEEK(team->offered) && waits(team, until)) os_spin();
    lock_acquire(&team->lock);
    POKE(team->hungry, team->hungry - 1);
}

/* ---- A helper ---- */

struct shift {
    struct team *team;
    uint64_t deadline;
};

static bool is_open_until(struct team *team, uint64_t deadline) {
    return PEEK(team->open) && !PEEK(team->cluttered) && (deadline == NEVER || os_now() < deadline);
}

static bool helper_proceeds(struct marker *marker) {
    const struct shift *shift = marker->context;
    struct team *team = shift->team;
    __atomic_fetch_add(&team->work, marker->work, __ATOMIC_RELAXED); /* only a count */
    marker->work = 0;
    if (marker->discovered.count + marker->deferred.count +
            marker->holders.parts.count * CLUTTER_OF_A_PART >
        MOST_CLUTTER)
        POKE(team->cluttered, true);
    if (is_asked_to_share(team, marker)) share(team, marker);
    return is_open_until(team, shift->deadline);
}

static struct marker *seat_at(struct team *team, unsigned index) {
    if (team->seats[index]) return team->seats[index];
    struct marker *marker = os_map(sizeof *marker);
    if (marker && marker_init(marker, team->leader->space, MARKER_OF_CYCLE))
        return team->seats[index] = marker;
    if (marker) os_unmap(marker, sizeof *marker);
    return NULL;
}

/* Called and returns with the team locked. What the pool has no room for stays in the seat. */
static bool work_in_seat(struct team *team, struct shift *shift) {
    unsigned index = (unsigned)__builtin_ctz(~team->taken);
    struct marker *marker = index < TEAM_SEATS ? seat_at(team, index) : NULL;
    if (!marker) return false;
    marker->view.mode = MARK_IN_PARALLEL;
    marker->may_wait = false;
    marker->beside_program = true;
    marker->proceed = helper_proceeds;
    marker->context = shift;
    team->used |= 1U << index;
    POKE(team->taken, team->taken | 1U << index);
    take(team, marker, fair_share(team));
    lock_release(&team->lock);
    if (marker_drain(marker)) helper_proceeds(marker);
    lock_acquire(&team->lock);
    offer(team, marker, marker->stack.count);
    POKE(team->taken, team->taken & ~(1U << index));
    return true;
}

bool team_help(struct team *team, uint64_t deadline) {
    struct shift shift = {team, deadline};
    bool helped = false;
    if (!PEEK(team->open)) return false;
    lock_acquire(&team->lock);
    while (is_open_until(team, deadline)) {
        if (!team->pool.count) await_offer(team, is_open_until, os_now() + PATIENCE);
        if (!team->open || !team->pool.count || !work_in_seat(team, &shift)) break;
        helped = true;
    }
    lock_release(&team->lock);
    return helped;
}

/* ---- The leader ---- */

static bool leader_has_time(struct team *team) {
    struct marker *leader = team->leader;
    leader->context = team->leader_context;
    bool has_time = team->leader_proceeds(leader);
    leader->context = team;
    return has_time;
}

static void count_work(struct team *team) {
    uint64_t work = __atomic_exchange_n(&team->work, 0, __ATOMIC_RELAXED); /* only a count */
    POKE(team->leader->work, team->leader->work + work);
}

/* A helper would not wake what waits for a key, so the first waiter closes the team. */
static bool team_pays(const struct team *team) {
    return !team->leader->waiters.count && !PEEK(team->cluttered);
}

/* Marking is atomic only while some work is out of the leader's hands. */
static bool leader_proceeds(struct marker *leader) {
    struct team *team = leader->context;
    if (PEEK(team->work)) count_work(team);
    if (is_asked_to_share(team, leader)) {
        leader->view.mode = MARK_IN_PARALLEL;
        share(team, leader);
    } else if (leader->view.mode == MARK_IN_PARALLEL && !PEEK(team->taken) && !PEEK(team->hungry) &&
               lock_try(&team->lock)) {
        if (!team->taken) {
            take(team, leader, team->pool.count);
            leader->view.mode = MARK;
        }
        lock_release(&team->lock);
    }
    return team_pays(team) && leader_has_time(team);
}

static bool others_work(struct team *team, uint64_t unused) {
    (void)unused;
    return PEEK(team->taken) && team_pays(team) && leader_has_time(team);
}

/* Returns whether the leader has got more work from the others. */
static bool refill(struct team *team) {
    lock_acquire(&team->lock);
    if (!team->pool.count) await_offer(team, others_work, 0);
    take(team, team->leader, fair_share(team));
    lock_release(&team->lock);
    return team->leader->stack.count != 0;
}

/* A helper may have reached a key since the leader began to wait for it. */
static void wake_for_reached_keys(struct marker *leader) {
    VEC_FOREACH (struct waiter, waiter, &leader->waiters)
        if (!marker_is_dead(leader, waiter->key)) marker_wake(leader, waiter->key);
}

static void take_over(struct marker *leader, struct marker *helper) {
    leader->overflowed |= helper->overflowed;
    VEC_FOREACH (uintptr_t, item, &helper->stack) marker_push(leader, *item);
    VEC_FOREACH (uintptr_t, item, &helper->deferred)
        if (!VEC_PUSH(&leader->deferred, uintptr_t, *item)) marker_push(leader, *item);
    VEC_FOREACH (loam_weak *, weak, &helper->discovered)
        if (!VEC_PUSH(&leader->discovered, loam_weak *, *weak))
            marker_push(leader, (uintptr_t)*weak);
    if (leader->space->checker) os_mute_checker(); /* the program may have freed a holder */
    VEC_FOREACH (struct extent, part, &helper->holders.parts) marker_scan_part(leader, *part);
    if (leader->space->checker) os_unmute_checker();
    marker_reset(helper);
}

static void open_team(struct team *team, struct marker *leader) {
    lock_acquire(&team->lock);
    team->leader = leader;
    team->leader_proceeds = leader->proceed;
    team->leader_context = leader->context;
    POKE(team->cluttered, false);
    POKE(team->open, true);
    POKE(team->openings, team->openings + 1);
    lock_release(&team->lock);
    if (PEEK(team->thread_count)) os_wake(&team->openings, INT_MAX);
    leader->proceed = leader_proceeds;
    leader->context = team;
}

static void close_team(struct team *team) {
    struct marker *leader = team->leader;
    lock_acquire(&team->lock);
    POKE(team->open, false);
    for (uint64_t sleepy = team->taken ? os_now() + PATIENCE : 0; team->taken;) {
        uint32_t taken = team->taken;
        lock_release(&team->lock);
        while (PEEK(team->taken) && os_now() < sleepy) os_spin();
        if (PEEK(team->taken)) os_wait(&team->taken, taken, PATIENCE); /* it needs this processor */
        lock_acquire(&team->lock);
    }
    take(team, leader, team->pool.count);
    uint32_t used = team->used;
    team->used = 0;
    lock_release(&team->lock);
    leader->view.mode = MARK;
    leader->proceed = team->leader_proceeds;
    leader->context = team->leader_context;
    if (!used) return;
    count_work(team);
    wake_for_reached_keys(leader);
    for (; used; used &= used - 1) take_over(leader, team->seats[__builtin_ctz(used)]);
}

bool team_drain(struct team *team, struct marker *leader) {
    if (leader->view.mode != MARK || leader->waiters.count || !leader->stack.count)
        return marker_drain(leader);
    open_team(team, leader);
    while (marker_drain(leader) && refill(team)) continue;
    close_team(team);
    return leader->proceed(leader);
}

/* ---- Threads that only help ---- */

static void run_thread(void *arg) {
    struct team *team = arg;
    on_marking_thread = true;
    for (;;) {
        uint32_t seen = __atomic_load_n(&team->openings, __ATOMIC_ACQUIRE); /* with the dismissal */
        if (PEEK(team->dismissed)) return;
        team_help(team, NEVER);
        /* A list gives nothing to share for a long time. */
        os_wait(&team->openings, seen, PEEK(team->open) ? 10 * PATIENCE : NEVER);
    }
}

void team_start_threads(struct team *team, unsigned count) {
    while (team->thread_count < min_size(count, TEAM_SEATS) &&
           os_start_thread(&team->threads[team->thread_count], "loam helper", run_thread, team))
        POKE(team->thread_count, team->thread_count + 1);
}

/* The team is closed. */
void team_dismiss_threads(struct team *team) {
    if (!team->thread_count) return;
    POKE(team->dismissed, true);
    __atomic_fetch_add(&team->openings, 1, __ATOMIC_RELEASE); /* pairs with run_thread() */
    os_wake(&team->openings, INT_MAX);
    for (unsigned index = 0; index < team->thread_count; index++)
        os_join_thread(&team->threads[index]);
    POKE(team->thread_count, 0);
    POKE(team->dismissed, false);
}

/* It was closed for the fork, but a helper may not have noticed yet. */
void team_after_fork(struct team *team) {
    team->lock = (struct lock){0};
    team->hungry = team->thread_count = 0;
}

void team_destroy(struct team *team) {
    for (unsigned index = 0; index < TEAM_SEATS && team->seats[index]; index++) {
        marker_destroy(team->seats[index]);
        os_unmap(team->seats[index], sizeof(struct marker));
    }
    vec_free(&team->pool);
}
