#include "collectors/costs.h"

#include "os/os.h"

#define LEAST_NURSERY (64 * KIB) /* two blocks */
#define MOST_NURSERY (24 * MIB)  /* for each thread: beyond the cache, more gains little */

/* Shares of the whole cost. */
#define NEGLIGIBLE 0.02 /* less is not worth more memory */
#define NOISE 0.05      /* a smaller saving is not tried, and a smaller loss is not believed */
/* Cold memory is unlikely to undo such a saving, and it is worth longer pauses. */
#define DECISIVE 0.25

#define FADING 0.7 /* the last three stops count for two thirds */

enum {
    BYTES_MARKED_PER_NS = 1, /* of small cells that miss the cache */
    STOPS_IN_TRIAL = 3,
    FIRST_BACKOFF = 16, /* five times a trial */
    MOST_FAILURES = 6,
    MOST_PERIODS = 256,     /* of full collections alone, before minor ones get another try */
    STRETCH_IN_PAUSES = 64, /* so that looking again costs less than is negligible */
};

/* The first is small enough to keep the goal if all of it survives. */
struct costs first_costs(uint64_t pause_goal) {
    size_t nursery =
        min_size(USUAL_NURSERY, max_size(pause_goal * BYTES_MARKED_PER_NS, LEAST_NURSERY));
    return (struct costs){.nursery = nursery, .old_cost = 1.0 / BYTES_MARKED_PER_NS};
}

/* ---- Costs and trials ---- */

static void add_stop(struct tally *tally, const struct stop_figures *stop, double fading) {
    *tally = (struct tally){.young = tally->young * fading + (double)stop->young,
                            .survived = tally->survived * fading + (double)stop->survived,
                            .program = tally->program * fading + (double)stop->program,
                            .pause = tally->pause * fading + (double)stop->pause,
                            .stops = tally->stops + 1};
}

static double total_time(const struct costs *costs, const struct tally *tally) {
    return tally->program + tally->pause + tally->survived * costs->old_cost + 1;
}

static double cost_of(const struct costs *costs, const struct tally *tally) {
    return total_time(costs, tally) / (tally->young + 1);
}

/* Returns whether the step paid. */
static bool judge(struct backoff *backoff, double before, double after) {
    if (after <= before * (1 + NOISE)) {
        backoff->failures -= backoff->failures > 0;
        return true;
    }
    backoff->left = (unsigned)FIRST_BACKOFF << backoff->failures;
    backoff->failures += backoff->failures < MOST_FAILURES;
    return false;
}

static bool is_waiting(struct backoff *backoff) {
    if (!backoff->left) return false;
    backoff->left--;
    return true;
}

void learn_from_trace(struct costs *costs, uint64_t spent, size_t room) {
    costs->old_cost = (double)spent / (double)(room + 1);
}

/* ---- The nursery's size ---- */

/* What is fixed comes off the aim. Where that leaves little, shrinking would only pay the fixed
 * part more often, so the rest may be half as long again. */
static uint64_t aim_for_rest(uint64_t aim, uint64_t fixed) {
    return max_size(aim - min_size(fixed, aim), fixed / 2);
}

/* By no more than half, in case it was the machine that stalled. */
static size_t shrunk(size_t size, uint64_t pause, uint64_t aim) {
    size_t fitting = (size_t)((double)size * (double)aim / (double)pause);
    return max_size(max_size(min_size(fitting, size / 4 * 3), size / 2), LEAST_NURSERY);
}

/* The share of the whole cost that collecting takes, over what would justify so large a nursery.
 * One that is half as large again saves a third of that share at best, and as in sizing the heap,
 * a percent more memory has to save a quarter of a percent of time. */
static double need_for_growth(const struct costs *costs, const struct stop_figures *stop) {
    double share = 1 - costs->recent.program / total_time(costs, &costs->recent);
    double more = (double)costs->nursery / 2 / (double)(stop->heap + costs->nursery);
    bool is_usual = costs->nursery < USUAL_NURSERY;
    return share / (NEGLIGIBLE + (is_usual ? 0 : more / 4 * 3));
}

/* The first stop of a trial is left out, since it pays for touching new pages. A tie goes to the
 * smaller size, or noise alone would make it grow. */
static void follow_growth(struct costs *costs, const struct stop_figures *stop) {
    struct tally *tally = &costs->growth.tally;
    add_stop(tally, stop, tally->stops > 1);
    if (tally->stops <= STOPS_IN_TRIAL) return;
    if (!judge(&costs->growth.backoff, costs->growth.cost_before / (1 + NOISE),
               cost_of(costs, tally)))
        costs->nursery = costs->growth.from;
    costs->growth.from = 0;
}

/* A larger nursery gives cells time to die and makes stops rarer, but its memory is colder. Up to
 * the usual size it cannot be much colder. */
static void consider_growing(struct costs *costs, const struct stop_figures *stop) {
    const struct tally *recent = &costs->recent;
    size_t larger = min_size(costs->nursery / 2 * 3, stop->allocators * MOST_NURSERY);
    if (larger <= costs->nursery || stop->young < costs->nursery) return;
    if (larger > USUAL_NURSERY && recent->pause < 2 * DECISIVE * total_time(costs, recent)) {
        if (recent->stops < STOPS_IN_TRIAL || is_waiting(&costs->growth.backoff)) return;
        costs->growth.from = costs->nursery;
        costs->growth.cost_before = cost_of(costs, recent);
        costs->growth.tally = (struct tally){0};
    }
    costs->nursery = larger;
}

static void resize_traced(struct costs *costs, const struct stop_figures *stop) {
    uint64_t rest = stop->pause - stop->fixed, aim = aim_for_rest(stop->aim, stop->fixed);
    if (rest > aim) {
        costs->nursery = min_size(costs->nursery, shrunk(stop->young, rest, aim));
        costs->growth.from = 0;
    } else if (costs->untraced || !stop->is_full) {
        return;
    } else if (costs->growth.from) {
        follow_growth(costs, stop);
    } else if (need_for_growth(costs, stop) < 0.5 && costs->nursery > USUAL_NURSERY) {
        costs->nursery = max_size(costs->nursery / 8 * 7, USUAL_NURSERY);
    } else if (need_for_growth(costs, stop) > 1 && rest < aim / 2) {
        consider_growing(costs, stop);
    }
}

static void resize_untraced(struct costs *costs, const struct stop_figures *stop) {
    uint64_t fixed = min_size(costs->fixed_pause, stop->pause);
    uint64_t rest = stop->pause - fixed, aim = aim_for_rest(stop->aim, fixed);
    size_t *nursery = &costs->skipping.nursery;
    if (rest > aim)
        *nursery = max_size(min_size(*nursery, shrunk(stop->young, rest, aim)), costs->nursery);
    else if (rest < aim / 2)
        *nursery = max_size(*nursery, stop->young / 2 * 3);
}

/* A hook may sweep what is young, or a whole table. That shows when the nursery changes its size.
 */
static uint64_t fixed_in_hooks(struct costs *costs, const struct stop_figures *stop) {
    double young = (double)stop->young, time = (double)stop->hooks;
    double change = young - costs->hooks.young;
    if (costs->hooks.time > 0 && time > 0 && (change > young / 5 || change < -young / 5)) {
        double share = 1 - (time - costs->hooks.time) / change * young / time;
        costs->hooks.fixed_share = share < 0 ? 0 : share > 1 ? 1 : share;
    }
    costs->hooks.young = young;
    costs->hooks.time = time;
    return min_size((size_t)(time * costs->hooks.fixed_share), stop->pause - stop->fixed);
}

static void note_fixed_pause(struct costs *costs, uint64_t fixed) {
    costs->fixed_pause = fixed;
    for (size_t i = sizeof costs->last_fixed / sizeof *costs->last_fixed; i--;) {
        costs->fixed_pause = min_size(costs->fixed_pause, costs->last_fixed[i]);
        costs->last_fixed[i] = i ? costs->last_fixed[i - 1] : fixed;
    }
}

void learn_from_stop(struct costs *costs, struct stop_figures stop) {
    if (costs->untraced)
        add_stop(&costs->skipping.tally, &stop, 1);
    else if (stop.is_full)
        add_stop(&costs->recent, &stop, FADING);
    if (!stop.traced) {
        if (stop.pause) resize_untraced(costs, &stop);
        return;
    }
    stop.fixed += fixed_in_hooks(costs, &stop);
    note_fixed_pause(costs, stop.fixed);
    if (!stop.is_full && stop.young < costs->nursery / 2) return;
    costs->survival = (double)stop.survived / (double)(stop.young + 1);
    resize_traced(costs, &stop);
}

/* ---- Whether to trace it ---- */

/* Not tracing saves the pause, and leaves the garbage to a full trace. */
static void consider_skipping(struct costs *costs) {
    const struct tally *recent = &costs->recent;
    double garbage = recent->young - recent->survived;
    double saving = (recent->pause - garbage * costs->old_cost) / total_time(costs, recent);
    bool has_looked = recent->stops >= STOPS_IN_TRIAL;
    if (is_waiting(&costs->skipping.backoff)) return;
    if (saving < (has_looked ? NOISE : DECISIVE)) {
        if (has_looked) costs->skipping.stretch = 0;
        return;
    }
    costs->untraced = true;
    costs->growth.from = 0;
    if (!costs->skipping.stretch)
        costs->skipping.stretch = costs->skipping.nursery = 2 * costs->nursery;
    costs->skipping.cost_before = cost_of(costs, recent);
    costs->skipping.pause_before =
        (uint64_t)(recent->pause / recent->young * (double)costs->nursery);
    costs->skipping.tally = (struct tally){0};
}

/* A stretch doubles, so the time lost after the program has changed is no more than was saved. */
static void end_stretch(struct costs *costs) {
    const struct tally *tally = &costs->skipping.tally;
    if (!judge(&costs->skipping.backoff, costs->skipping.cost_before, cost_of(costs, tally)))
        costs->skipping.stretch = 0;
    else if (total_time(costs, tally) < (double)(costs->skipping.pause_before * STRETCH_IN_PAUSES))
        costs->skipping.stretch *= 2;
    costs->untraced = false;
    costs->recent = (struct tally){0};
}

void weigh_tracing(struct costs *costs) {
    if (!costs->untraced) {
        if (costs->recent.young) consider_skipping(costs);
    } else if (costs->skipping.tally.young >= (double)costs->skipping.stretch) {
        end_stretch(costs);
    }
}

/* ---- Whether to have one at all ----
 * A program that keeps writing all over its old cells has them scanned again at every stop. One
 * that replaces them as fast as they are marked keeps a cycle from ending. Full collections then
 * cost far less, though they break the goal. */

static double period_cost(struct period period) {
    return (period.elapsed + period.background / BACKGROUND_DIVISOR) / period.allocated;
}

/* Full collections are taken to mark at the speed that was seen, so a slow machine tips nothing.
 * They would not make it cheaper to build new data, which logs little. Short pauses are worth less
 * where they come so thick that the program hardly runs. */
static bool promises_saving(struct period period) {
    if (period.is_growing && period.logged <= period.whole_work / 2) return false;
    double now = period.paused + period.background / BACKGROUND_DIVISOR;
    double whole =
        (period.paused + period.background) * period.whole_work / (period.work + period.logged + 1);
    /* The cycle's thread would do half of each, at the same price. */
    if (period.background > 0) whole *= (1 + 1.0 / BACKGROUND_DIVISOR) / 2;
    double wanted = period.paused > period.elapsed / 3 ? DECISIVE / 2 : DECISIVE;
    return now - whole > wanted * period_cost(period) * period.allocated;
}

/* One period may be a stall or a passing phase, unless a stretch has only just paid. */
static void consider_stopping(struct costs *costs, struct period period) {
    struct period before = costs->stopping.last;
    costs->stopping.last = period;
    if (++costs->stopping.periods > STOPS_IN_TRIAL) costs->stopping.stretch = 0;
    if (is_waiting(&costs->stopping.backoff) || !promises_saving(period) ||
        !(costs->stopping.stretch || promises_saving(before)))
        return;
    costs->whole = true;
    costs->untraced = false;
    costs->growth.from = 0;
    costs->stopping.stretch = (unsigned)min_size(
        max_size(4 * (size_t)costs->stopping.stretch, FIRST_BACKOFF), MOST_PERIODS);
    costs->stopping.periods = 0;
    costs->stopping.cost_before = period_cost(period);
    costs->stopping.last = costs->stopping.trial = (struct period){0};
}

/* Longer pauses have to bring at least half of what they promised. */
static void follow_stopping(struct costs *costs, struct period period) {
    costs->stopping.trial.allocated += period.allocated;
    costs->stopping.trial.elapsed += period.elapsed;
    if (++costs->stopping.periods == STOPS_IN_TRIAL &&
        !judge(&costs->stopping.backoff, costs->stopping.cost_before * (1 - DECISIVE / 2 - NOISE),
               period_cost(costs->stopping.trial)))
        costs->stopping.stretch = 0;
    if (costs->stopping.periods < costs->stopping.stretch) return;
    costs->whole = false;
    costs->stopping.periods = 0;
    costs->recent = (struct tally){0};
}

void weigh_whole_collections(struct costs *costs, struct period period) {
    (costs->whole ? follow_stopping : consider_stopping)(costs, period);
}
