/* loam compare. */
#include "figures.h"

#include "base/config.h"
#include "collectors/table.h"
#include "support/needs.h"

#define COMPARE "\"$LOAM\" compare "
#define TWO COMPARE "--try collector=compact "

static void assert_spread(const json_t *result, const char *measure, json_int_t at_least) {
    const json_t *spread = field(result, measure);
    assert_true(figure(spread, "least") >= at_least);
    assert_in_range(figure(spread, "median"), figure(spread, "least"), figure(spread, "most"));
}

static void a_native_program_runs_under_each_collector(void **state) {
    (void)state;
    const json_t *results = field(
        json_from(COMPARE "-n 1 --json \"$SUBJECT\" 1 print-collector 2>said; true"), "results");
    assert_int_equal(json_array_size(results), COLLECTOR_COUNT);
    for (int id = 0; id < COLLECTOR_COUNT; id++) {
        const json_t *result = json_array_get(results, id);
        assert_string_equal(json_string_value(field(result, "name")), collector_names[id]);
        assert_int_equal(json_is_true(field(result, "output_differs")), id > 0);
        assert_spread(result, "worst_pause_ns", 1);
    }
    expect("cat said", 0, "the output under marksweep differs from that under adaptive");
}

static void a_libgc_program_runs_on_both_libraries(void **state) {
    (void)state;
#ifdef LIBGC_SUBJECT
    const json_t *all = json_from(COMPARE "--json '" LIBGC_SUBJECT "' 2>said");
    assert_int_equal(json_array_size(field(all, "results")), 2);
    assert_string_equal(json_string_value(field(all, "results.0.name")), "libgc");
    assert_spread(field(all, "results.0"), "worst_pause_ns", 1);
    assert_spread(field(all, "results.1"), "worst_pause_ns", 1);
    expect("cat said", 0, "run 1 of 6: libgc\nrun 2 of 6: loam\nrun 3 of 6: libgc\n");
    assert_null(strstr(script_output, "warning"));
    expect("\"$LOAM\" run " COMPARE "-n 1 '" LIBGC_SUBJECT "'", 1,
           "libgc failed: it loaded Loam's");
#else
    skip();
#endif
}

static void the_figures_are_the_programs(void **state) {
    (void)state;
    const json_t *all =
        json_from(TWO "-n 2 --json sh -c 'sleep 0.05; \"$SUBJECT\" use-memory' 2>said");
    assert_spread(field(all, "results.1"), "time_ns", 50000000);
    assert_spread(field(all, "results.1"), "peak_memory_bytes", 64 << 20);
    expect(TWO "-n 2 \"$SUBJECT\"", 0, "  none\n\nThe median of 2 runs");
}

static void every_run_gets_the_same_input(void **state) {
    (void)state;
    expect("echo soil >input; " TWO "-n 2 sh -c '\"$SUBJECT\"; cat >>read' <input && wc -l <read",
           0, "\n5\n");
    expect("echo soil | " TWO "-n 1 \"$SUBJECT\"", 0, "a pipe cannot be read twice");
}

static void output_that_always_varies_is_not_blamed_on_a_collector(void **state) {
    (void)state;
    expect(TWO "-n 2 sh -c '\"$SUBJECT\"; echo $$'", 0, "differs from run to run");
    assert_null(strstr(script_output, "from that under"));
}

static void a_failed_run_is_named_and_has_no_figures(void **state) {
    (void)state;
    expect(TWO "\"$SUBJECT\" fail-under-compact", 1, "compact failed: exit status 4: out of luck");
    assert_non_null(strstr(script_output, "collector=compact  failed\n"));
    expect(TWO "\"$SUBJECT\" crash", 1, "loam failed: signal 9");
}

static void mistakes_are_refused_before_any_timing(void **state) {
    (void)state;
    expect(COMPARE, 2, "no program");
    expect(COMPARE "--runs 0 true", 2, "from 1 to 100");
    expect(COMPARE "--try colour true", 2, "'colour'");
    expect(COMPARE "./missing", 127, "No such file");
    expect(COMPARE "/dev/null", 126, "Permission denied");
    expect(COMPARE "true", 1, "neither loaded libgc.so.1 nor made a heap");
    expect(COMPARE "--help", 0, "Examples:");
}

static void tuning_ends_with_options_that_can_be_used(void **state) {
    (void)state;
    const json_t *all =
        json_from(COMPARE "--tune -o max-heap=20m --json \"$SUBJECT\" 1 fail-under-compact 2>said");
    assert_string_equal(json_string_value(field(all, "results.0.name")), "loam");
    assert_int_equal(json_object_size(field(all, "best")), 3);
    for (const char *const *goal = (const char *[]){"time", "memory", "pauses", NULL}; *goal;
         goal++) {
        const char *options = json_string_value(field(field(all, "best"), *goal));
        assert_ptr_equal(strstr(options, "max-heap=20m"), options);
        assert_null(strstr(options, "compact"));
    }
    expect("grep -q ': collector=compact' said && ! grep min-heap said", 0, "");
    expect(COMPARE "--tune -n 1 \"$SUBJECT\" 1", 0, "\nFor pauses: ");
    expect(COMPARE "--tune \"$SUBJECT\" crash", 1, "loam failed: signal 9");
}

static void a_signal_ends_the_program_and_leaves_no_files(void **state) {
    (void)state;
    need_signals();
    expect("mkdir scratch; TMPDIR=$PWD/scratch " COMPARE "sh -c 'kill $PPID; exec sleep 600';"
           "echo $?; rmdir scratch",
           0, "143\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_native_program_runs_under_each_collector),
        TEST(a_libgc_program_runs_on_both_libraries),
        TEST(the_figures_are_the_programs),
        TEST(every_run_gets_the_same_input),
        TEST(output_that_always_varies_is_not_blamed_on_a_collector),
        TEST(a_failed_run_is_named_and_has_no_figures),
        TEST(mistakes_are_refused_before_any_timing),
        TEST(tuning_ends_with_options_that_can_be_used),
        TEST(a_signal_ends_the_program_and_leaves_no_files),
    };
    return cmocka_run_group_tests(tests, shell_set_up, shell_tear_down);
}
