/* What `loam compare --tune` concludes, from figures that are made up here. */
#include "compare/tune.h"
#include "figures.h"

#include <stdlib.h>

static struct comparison heats, final;

static void forget(struct comparison *comparison) {
    for (int i = 0; i < comparison->count; i++) {
        free(comparison->contenders[i].name);
        free(comparison->contenders[i].options);
    }
    *comparison = (struct comparison){0};
}

static struct contender *find(struct comparison *comparison, const char *options) {
    for (int i = 0; i < comparison->count; i++)
        if (strcmp(comparison->contenders[i].options, options) == 0)
            return &comparison->contenders[i];
    return NULL;
}

static void add_run(struct comparison *comparison, const char *options, double time, double memory,
                    double pause) {
    if (!find(comparison, options)) comparison_enter(comparison, options, options);
    struct contender *contender = find(comparison, options);
    contender->values[TIME][contender->runs] = time;
    contender->values[MEMORY][contender->runs] = memory;
    contender->values[WORST_PAUSE][contender->runs++] = pause;
}

static void begin(void) {
    forget(&heats);
    forget(&final);
    unsetenv("LOAM_OPTIONS");
}

static void candidates_suit_the_program_and_its_options(void **state) {
    (void)state;
    begin();
    tune_choose_candidates(&heats, (const char *[]){"trigger=50%", "markers=1", NULL}, true, 40e6);
    assert_ptr_equal(find(&heats, ""), heats.contenders);
    assert_true(find(&heats, "trigger=50%") && find(&heats, "min-heap=64m"));
    assert_null(find(&heats, "collector=compact"));
    begin();
    setenv("LOAM_OPTIONS", "max-heap=100m", 1);
    tune_choose_candidates(&heats, (const char *[]){NULL}, false, 40e6);
    assert_true(find(&heats, "collector=compact") && find(&heats, "min-heap=64m"));
    assert_null(find(&heats, "min-heap=256m"));
}

static void the_final_has_the_best_for_each_goal_alone_and_joined(void **state) {
    (void)state;
    begin();
    add_run(&heats, "", 100, 100, 100);
    add_run(&heats, "min-heap=64m", 80, 200, 100);
    add_run(&heats, "min-heap=256m", 70, 400, 100);
    add_run(&heats, "markers=1", 90, 100, 100);
    add_run(&heats, "growth=1.25", 300, 50, 100);
    add_run(&heats, "growth=1.5", 150, 70, 100);
    add_run(&heats, "pause=1ms", 120, 100, 90);
    tune_choose_finalists(&heats, &final);
    assert_int_equal(final.count, 5);
    assert_true(find(&final, "min-heap=256m") && find(&final, "min-heap=256m,markers=1") &&
                find(&final, "growth=1.5") && find(&final, "pause=1ms"));
}

static void only_a_clear_and_harmless_gain_wins(void **state) {
    (void)state;
    begin();
    for (int run = 0; run < 3; run++) {
        add_run(&final, "", 100 + run, 100, 100);
        add_run(&final, "lucky", run ? 50 : 105, 100, 100);
        add_run(&final, "slight", 97, 97, 90);
        add_run(&final, "slow", 300, 10, 10);
        add_run(&final, "wrong", 10, 10, 10);
        add_run(&final, "failed", 10, 10, 10);
    }
    static char failure[] = "exit status 1";
    find(&final, "wrong")->first_output = 1;
    find(&final, "failed")->failure = failure;
    for (enum measure goal = 0; goal < MEASURES; goal++)
        assert_string_equal(tune_winner(&final, goal)->options, "");

    add_run(&final, "fast", 60, 200, 100);
    add_run(&final, "fast,needless", 59, 200, 100);
    add_run(&final, "small", 150, 60, 100);
    add_run(&final, "smooth", 150, 100, 20);
    setenv("LOAM_OPTIONS", "stats", 1);
    json_t *best = tune_as_json(&final);
    assert_string_equal(json_string_value(field(best, "time")), "stats,fast");
    assert_string_equal(json_string_value(field(best, "memory")), "stats,small");
    assert_string_equal(json_string_value(field(best, "pauses")), "stats,smooth");
    json_decref(best);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(candidates_suit_the_program_and_its_options),
        cmocka_unit_test(the_final_has_the_best_for_each_goal_alone_and_joined),
        cmocka_unit_test(only_a_clear_and_harmless_gain_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
