/* Runs the case of one seed, and prints its tally for the soak. It builds on every platform. */
#include "cases.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    char *end = NULL;
    uint64_t seed = argc == 2 ? strtoull(argv[1], &end, 10) : 0;
    if (!end || end == argv[1] || *end) {
        (void)fprintf(stderr, "Usage: soak_case SEED\n");
        return 2;
    }
    struct mutator_plan plan = case_of_seed(seed);
    if (!mutator_read_environment(&plan)) return 2;
    struct mutator_result result = mutator_run(&plan);
    const struct mutator_tally *tally = &result.tally;
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", tally->operations,
           tally->in_bursts, tally->loads, tally->compared, result.stats.collections);
    return 0;
}
