/* The options stats, log and trace, and the names of the files that they write. */
#include "cli/figures.h"

#include "base/config.h"
#include "collectors/table.h"

#include <stdio.h>

#define TRACED "\"$LOAM\" run --trace t.json \"$SUBJECT\" "

static void expect_trace(const char *file, int collections, bool complete) {
    char script[256];
    snprintf(script, sizeof script, "\"$LOAM\" report --json %s", file);
    const json_t *report = json_from(script);
    assert_int_equal(figure(report, "collections"), collections);
    assert_int_equal(json_is_true(field(report, "complete")), complete);
}

static void nothing_is_printed_or_written_unasked(void **state) {
    (void)state;
    expect("\"$SUBJECT\" 3 && ls", 0, "");
    assert_string_equal(script_output, "");
}

static void the_summary_comes_once_however_the_heap_ends(void **state) {
    (void)state;
    expect("for end in '' destroy fork-idle; do LOAM_OPTIONS=stats \"$SUBJECT\" 3 $end 2>&1 |"
           "grep -c 'collections  3, of which 3 full'; done",
           0, "1\n1\n1\n");
    expect("LOAM_OPTIONS=stats \"$SUBJECT\" exit-in-callback", 0, "collections  1,");
    expect("LOAM_OPTIONS=stats \"$SUBJECT\" fork", 0, "collections  2,");
}

static void the_log_has_a_line_for_each_collection(void **state) {
    (void)state;
    expect("LOAM_OPTIONS=log \"$SUBJECT\" 3 2>&1 | sed 's/.* s: //; s/paused.*survived.*heap.*//'",
           0, "");
    assert_string_equal(script_output, "#1 full \n#2 full \n#3 full \n");
}

static const char *text_of(const json_t *event, const char *key) {
    return json_string_value(field(event, key));
}

/* Viewers drop a span that sticks out of the one around it. Returns how many phases there are. */
static int check_nesting(const json_t *events) {
    const double rounding = 0.01;
    double reached = 0, pause_end = 0;
    int phases = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        bool pause = strcmp(text_of(event, "cat"), "pause") == 0;
        if (!pause && strcmp(text_of(event, "cat"), "phase") != 0) continue;
        double start = json_number_value(field(event, "ts"));
        double end = start + json_number_value(field(event, "dur"));
        assert_true(start + rounding >= (pause ? pause_end : reached));
        if (pause) pause_end = end;
        assert_true(end <= pause_end + rounding);
        reached = pause ? start : end;
        phases += !pause;
    }
    return phases;
}

static void every_collector_writes_a_trace_that_agrees_with_its_summary(void **state) {
    (void)state;
    for (const char *const *collector = collector_names; *collector; collector++) {
        char script[256], line[128];
        snprintf(script, sizeof script,
                 "LOAM_OPTIONS=stats,trace=t.json,collector=%s \"$SUBJECT\" churn 1 2>stats ||"
                 "cat stats",
                 *collector);
        expect(script, 0, "");
        json_t *events = json_load_file("t.json", JSON_REJECT_DUPLICATES, NULL);
        assert_non_null(events);
        assert_int_equal(figure(events, "0.args.version"), 1);
        assert_true(check_nesting(events) >= 6);
        json_decref(events);

        const json_t *report = json_from("\"$LOAM\" report --json t.json");
        assert_in_range(figure(report, "allocated_bytes"), 1 << 20, 100 << 20);
        assert_in_range(figure(report, "most_live_bytes"), 20000 * 128, 100 << 20);
        snprintf(line, sizeof line, "collections  %lld, of which %lld full",
                 figure(report, "collections"), figure(report, "full_collections"));
        expect("cat stats", 0, line);
    }
}

static void a_trace_is_finished_however_the_heap_ends(void **state) {
    (void)state;
    expect(TRACED "3", 0, "");
    assert_string_equal(script_output, "");
    expect_trace("t.json", 3, true);
    expect(TRACED "4 destroy", 0, "");
    expect_trace("t.json", 4, true);
    expect(TRACED "1 exit-in-callback", 0, "");
    expect_trace("t.json", 2, true);
}

static void a_crash_loses_no_collection(void **state) {
    (void)state;
    expect(TRACED "20 crash; echo $?", 0, "137");
    expect_trace("t.json", 20, false);
    expect(TRACED "crash; echo $?", 0, "137");
    expect_trace("t.json", 0, false);
}

static void a_burst_of_collections_is_all_written(void **state) {
    (void)state;
    expect(TRACED "1500", 0, "");
    expect_trace("t.json", 1500, true);
}

static void a_forked_child_gets_its_own_file_if_it_collects(void **state) {
    (void)state;
    expect("LOAM_OPTIONS=trace=t.json \"$SUBJECT\" 1 chdir fork-idle fork 3 && ls | wc -l", 0,
           "2\n");
    expect_trace("t.json", 4, true);
    expect_trace("t.[0-9]*.json", 2, true);
}

static void programs_that_run_in_turn_keep_their_files(void **state) {
    (void)state;
    expect("\"$LOAM\" run --trace t.json sh -c '\"$SUBJECT\" 1; cd /; \"$SUBJECT\" 2'", 0, "");
    expect_trace("t.json", 1, true);
    expect_trace("t.[0-9]*.json", 2, true);
}

static void heaps_keep_their_files(void **state) {
    (void)state;
    expect("LOAM_OPTIONS=trace=t.json \"$SUBJECT\" 1 destroy heap 2 heap 3", 0, "");
    expect_trace("t.json", 1, true);
    expect_trace("t.*-2.json", 3, true);
    expect("rm t.*-2.json", 0, "");
    expect_trace("t.[0-9]*.json", 2, true);
}

static void a_later_run_replaces_the_file(void **state) {
    (void)state;
    expect("export LOAM_OPTIONS=trace=t.json; \"$SUBJECT\" 5 && \"$SUBJECT\" 4 &&"
           "\"$LOAM\" run \"$SUBJECT\" 2 && ls | wc -l",
           0, "1\n");
    expect_trace("t.json", 2, true);
}

static void the_program_may_close_or_reuse_the_descriptor(void **state) {
    (void)state;
    expect(TRACED "1 close-descriptors 1 take-descriptors 1 && wc -c <own", 0, "");
    assert_string_equal(script_output, "0\n");
    expect_trace("t.json", 3, true);
}

static void names_stay_text(void **state) {
    (void)state;
    expect("\"$LOAM\" run --trace 'a \"b\", c=d' \"$SUBJECT\" thread && ls", 0, "a \"b\", c=d\n");
    const json_t *name = json_from("grep -m 1 thread_name a* | sed 's/,$//'");
    assert_string_equal(text_of(name, "args.name"), "\"\\\n\ufffd\ufffd\ufffd\ufffd \u571f");
}

static void a_trace_that_cannot_be_made_is_an_error(void **state) {
    (void)state;
    expect("LOAM_OPTIONS=trace=no/t.json \"$SUBJECT\"", 3, "trace no/t.json: No such file");
    expect("\"$LOAM\" run --trace no/t.json true", 125, "trace no/t.json: No such file");
    expect("mkfifo pipe; \"$LOAM\" run --trace pipe true", 125, "Not a regular file");
    expect("\"$LOAM\" run --trace '' true", 2, "needs a file name");
}

static void the_program_goes_on_when_the_trace_cannot_grow(void **state) {
    (void)state;
    expect("(ulimit -f 8; trap '' XFSZ; " TRACED "100 print-collector) 2>&1 | sed 's/.*json: //'",
           0, "");
    assert_string_equal(script_output, "File too large\nadaptive\n");
    expect("\"$LOAM\" report t.json", 0, "has no end");
}

static void a_libgc_program_is_traced_unchanged(void **state) {
    (void)state;
#ifdef LIBGC_SUBJECT
    expect("\"$LOAM\" run -o stats,log --trace t.json '" LIBGC_SUBJECT "'", 0, "collections  3,");
    assert_non_null(strstr(script_output, "#3 full"));
    expect_trace("t.json", 3, true);
#else
    skip();
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(nothing_is_printed_or_written_unasked),
        TEST(the_summary_comes_once_however_the_heap_ends),
        TEST(the_log_has_a_line_for_each_collection),
        TEST(every_collector_writes_a_trace_that_agrees_with_its_summary),
        TEST(a_trace_is_finished_however_the_heap_ends),
        TEST(a_crash_loses_no_collection),
        TEST(a_burst_of_collections_is_all_written),
        TEST(a_forked_child_gets_its_own_file_if_it_collects),
        TEST(programs_that_run_in_turn_keep_their_files),
        TEST(heaps_keep_their_files),
        TEST(a_later_run_replaces_the_file),
        TEST(the_program_may_close_or_reuse_the_descriptor),
        TEST(names_stay_text),
        TEST(a_trace_that_cannot_be_made_is_an_error),
        TEST(the_program_goes_on_when_the_trace_cannot_grow),
        TEST(a_libgc_program_is_traced_unchanged),
    };
    return cmocka_run_group_tests(tests, shell_set_up, shell_tear_down);
}
