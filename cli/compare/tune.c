#include "tune.h"

#include "common/settings.h"
#include "common/text.h"

#include "os/os.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Saving memory or shortening pauses is not worth a run that takes longer than this many times. */
#define MOST_SLOWING 2.0

static const struct {
    const char *name, *noun;
    double least_gain; /* a smaller one is not worth an option; the worst pause varies the most */
} goals[MEASURES] = {
    [TIME] = {"time", "time", 0.05},
    [MEMORY] = {"memory", "memory", 0.05},
    [WORST_PAUSE] = {"pauses", "worst pause", 0.20},
};

/* A libgc program's objects never move and have no barrier, so the collectors differ little. */
static const char *const for_any_program[] = {"growth=1.25", "growth=1.5", "pause=1ms",
                                              "pause=5ms",   "markers=1",  "huge-pages=off"};
static const char *const for_native[] = {
    "collector=marksweep",  "collector=compact", "collector=generational",
    "collector=concurrent", "nursery=1m",        "nursery=32m"};

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { HEAP_SIZES = 2 };

_Static_assert(1 + MOST_TRIES + HEAP_SIZES + COUNT(for_any_program) + COUNT(for_native) <=
                   MOST_CONTENDERS,
               "every candidate has a place");

/* Unless it is there already, or the user's own options rule it out. */
static void admit(struct comparison *comparison, const char *options) {
    for (int i = 0; i < comparison->count; i++)
        if (strcmp(comparison->contenders[i].options, options) == 0) return;
    if (settings_allow(options)) comparison_enter(comparison, *options ? options : "loam", options);
}

void tune_choose_candidates(struct comparison *heats, const char *const *tries, bool libgc,
                            double memory) {
    admit(heats, "");
    for (; *tries; tries++) admit(heats, *tries);
    /* Room for half as much again, and for four times that, while half the memory stays free. */
    double available = (double)os_memory_allowed();
    double size = exp2(ceil(log2(fmax(1.5 * memory, 32.0 * MIB))));
    for (int i = 0; i < HEAP_SIZES && size <= available / 2; i++, size *= 4) {
        char *option = text("min-heap=%.0fm", size / MIB);
        admit(heats, option);
        free(option);
    }
    for (size_t i = 0; i < COUNT(for_any_program); i++) admit(heats, for_any_program[i]);
    for (size_t i = 0; i < COUNT(for_native) && !libgc; i++) admit(heats, for_native[i]);
}

/* Its median over the first contender's; NAN if either failed. */
static double ratio(const struct comparison *comparison, const struct contender *contender,
                    enum measure measure) {
    return spread_of(contender, measure).median / spread_of(comparison->contenders, measure).median;
}

static bool gains(const struct comparison *comparison, const struct contender *contender,
                  enum measure measure) {
    return ratio(comparison, contender, measure) <= 1 - goals[measure].least_gain &&
           ratio(comparison, contender, TIME) <= MOST_SLOWING;
}

static bool is_better(const struct contender *contender, const struct contender *best,
                      enum measure measure) {
    return !best || spread_of(contender, measure).median < spread_of(best, measure).median;
}

static bool set_the_same(const struct contender *a, const struct contender *b) {
    return strncmp(a->options, b->options, strcspn(a->options, "=") + 1) == 0;
}

/* The very best goes on even if it seems to gain nothing, since the first contender's one run may
 * have been lucky. */
static const struct contender *best_in_heats(const struct comparison *heats, enum measure measure,
                                             const struct contender *unlike) {
    const struct contender *best = NULL;
    for (const struct contender *each = heats->contenders + 1;
         each < heats->contenders + heats->count; each++)
        if (ratio(heats, each, TIME) <= MOST_SLOWING && ratio(heats, each, measure) >= 0 &&
            (!unlike || (gains(heats, each, measure) && !set_the_same(each, unlike))) &&
            is_better(each, best, measure))
            best = each;
    return best;
}

void tune_choose_finalists(const struct comparison *heats, struct comparison *final) {
    admit(final, "");
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        const struct contender *best = best_in_heats(heats, measure, NULL);
        const struct contender *next = best ? best_in_heats(heats, measure, best) : NULL;
        if (best) admit(final, best->options);
        if (!next) continue;
        char *both = text("%s,%s", best->options, next->options);
        admit(final, both);
        free(both);
    }
}

/* Every run has to beat every one of the first contender's. Fewer options come first, and a later
 * contender has to gain on an earlier one as it would on the first. */
const struct contender *tune_winner(const struct comparison *final, enum measure measure) {
    const struct contender *first = final->contenders, *best = first;
    for (const struct contender *each = first + 1; each < first + final->count; each++)
        if (gains(final, each, measure) &&
            spread_of(each, measure).most < spread_of(first, measure).least &&
            (first->unsteady || !output_differs(final, each)) &&
            ratio(final, each, measure) <=
                ratio(final, best, measure) * (1 - goals[measure].least_gain))
            best = each;
    return best;
}

/* In quotes, as a shell takes it. */
static void print_assignment(const char *options) {
    fputs("LOAM_OPTIONS='", stdout);
    for (; *options; options++) fputs(*options == '\'' ? "'\\''" : (char[]){*options, 0}, stdout);
    putchar('\'');
}

void tune_print(const struct comparison *final) {
    if (final->contenders[0].failure) return;
    putchar('\n');
    for (enum measure goal = 0; goal < MEASURES; goal++) {
        const struct contender *winner = tune_winner(final, goal);
        printf("For %s: ", goals[goal].name);
        if (winner == final->contenders) {
            puts("no option that was tried is clearly better.");
            continue;
        }
        char *options = settings_with(winner->options);
        print_assignment(options);
        free(options);
        for (enum measure measure = 0; measure < MEASURES; measure++)
            if (isfinite(ratio(final, winner, measure)))
                printf("%s%s %+.0f%%", measure ? ", " : " (", goals[measure].noun,
                       100 * (ratio(final, winner, measure) - 1));
        puts(")");
    }
}

json_t *tune_as_json(const struct comparison *final) {
    json_t *best = json_object();
    for (enum measure goal = 0; goal < MEASURES; goal++) {
        char *options = settings_with(tune_winner(final, goal)->options);
        json_object_set_new(best, goals[goal].name, json_string(options));
        free(options);
    }
    return best;
}
