/* Turns a seed into a case. Consecutive seeds go round the collectors, and all else is random.
 * Cases that collect often, or verify, cost far more for each operation, so they are short.
 * Half of all cases are long ones with a small graph, which stays in the processor's cache. */
#include "cases.h"

#include "support/harness.h"
#include "support/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define PICK(random, ...)                                                                          \
    pick(random, (const char *const[]){__VA_ARGS__}, COUNT(((const char *const[]){__VA_ARGS__})))

static const char *pick(uint64_t *random, const char *const *choices, size_t count) {
    return choices[random_below(random, count)];
}

static void add(struct mutator_plan *plan, const char *option) {
    size_t used = strlen(plan->options);
    if (*option) (void)snprintf(plan->options + used, sizeof plan->options - used, ",%s", option);
}

static void choose_options(struct mutator_plan *plan, uint64_t *random) {
    const char *collector = collector_in_turn(plan->seed);
    (void)snprintf(plan->options, sizeof plan->options, "collector=%s", collector);
    if (strcmp(collector, "beltway") == 0)
        add(plan,
            PICK(random, "", "belts=10.10.30", "belts=33.33", "belts=50", "belts=5.20.50.100"));
    if (strcmp(collector, "generational") == 0)
        add(plan, PICK(random, "", "generations=3", "generations=4", "generations=8"));
    add(plan, PICK(random, "", "", "growth=1.2", "growth=1.5", "growth=3"));
    add(plan, PICK(random, "", "", "pause=100us", "pause=1ms"));
    add(plan, PICK(random, "", "", "markers=1", "markers=2", "markers=4"));
    add(plan, PICK(random, "", "", "", "trigger=60%", "huge-pages=off"));
    if (one_in(random, 4) || THREAD_SANITIZER) add(plan, "signals=off");
}

struct mutator_plan case_of_seed(uint64_t seed) {
    static const unsigned threads[] = {1, 1, 1, 1, 2, 2, 3, 4, 8};
    uint64_t random = seed;
    struct mutator_plan plan = {.seed = seed};
    choose_options(&plan, &random);
    plan.threads = threads[random_below(&random, COUNT(threads))];
    plan.exact = !one_in(&random, 3);
    plan.barriered_only = one_in(&random, 2);
    plan.unprompted = one_in(&random, 2);
    plan.encoding = (enum mutator_encoding)random_below(&random, BOXED_REFERENCES + 1);
    plan.hooked = one_in(&random, 4);
    plan.burst = one_in(&random, 2) ? 16 : 0;

    size_t steps = 0, population = 0, roll = random_below(&random, 16);
    if (roll == 0) {
        add(&plan, PICK(&random, "stress=5", "stress=20", "stress=100", "stress=50,verify=on"));
        steps = 4000;
        population = 400;
    } else if (roll < 3) {
        add(&plan, PICK(&random, "verify=on", "verify=on,nursery=512k"));
        steps = 20000;
        population = 2000;
    } else if (roll < 6) { /* collections follow hard on each other */
        add(&plan, PICK(&random, "", "nursery=256k", "nursery=512k", "nursery=1m"));
        steps = 60000;
        population = (size_t)500 << random_below(&random, 4);
    } else if (roll < 8) { /* enough objects for marking to overlap with mutation */
        add(&plan, PICK(&random, "", "nursery=1m", "nursery=4m"));
        steps = 200000;
        population = (size_t)16000 << random_below(&random, 2);
        plan.calm = 3;
    } else {
        add(&plan, PICK(&random, "min-heap=16m", "min-heap=32m", "min-heap=32m,nursery=8m"));
        plan.burst = 96;
        steps = 1000000;
        population = (size_t)250 << random_below(&random, 3);
        plan.calm = 3;
    }
    plan.steps = steps / plan.threads;
    plan.population = population / plan.threads;
    /* A check visits the whole population, so this bounds the share of time that checks take. */
    plan.check_interval = plan.population << random_below(&random, 3);
    return plan;
}

void case_print(const struct mutator_plan *plan) {
    static const char *const encodings[] = {"plain", "tagged", "boxed"};
    (void)fprintf(
        stderr, "seed %" PRIu64 ": %s; %u threads of %zu steps and %zu objects; %s roots, %s%s%s%s",
        plan->seed, plan->options, plan->threads, plan->steps, plan->population,
        plan->exact ? "exact" : "scanned", encodings[plan->encoding],
        plan->barriered_only ? ", all barriered" : "", plan->unprompted ? ", unprompted" : "",
        plan->hooked ? ", hooked" : "");
}
