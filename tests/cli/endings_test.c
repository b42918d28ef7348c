/* What is left of a run that is killed, crashes, skips its exit handlers or exhausts its heap. */
#include "collectors/table.h"
#include "figures.h"

#include "base/config.h"
#include "support/needs.h"

#include <stdio.h>

#define RUN "\"$LOAM\" run "

static const struct {
    const char *action, *words;
} endings[] = {
    {"terminate", "was killed by SIGTERM"},
    {"crash", "was killed by SIGKILL"},
    {"abort", "was killed by SIGABRT"},
    {"skip-handlers", "skipped its exit handlers"},
};

enum { ENDINGS = sizeof endings / sizeof *endings };

static void end_badly(const char *before, size_t ending, const char *part) {
    char script[256];
    snprintf(script, sizeof script, "ulimit -c 0; %s %s; test $? != 0", before,
             endings[ending].action);
    expect(script, 0, part);
}

static void no_snapshot_is_better_than_an_empty_one(void **state) {
    (void)state;
    for (size_t i = 0; i < ENDINGS; i++) {
        end_badly("echo stale >s; LOAM_OPTIONS=snapshot=s \"$SUBJECT\" 1", i, "");
        expect("ls | wc -l", 0, "0\n");
        end_badly("echo stale >s;" RUN "--snapshot s \"$SUBJECT\" 1", i, endings[i].words);
        assert_non_null(strstr(script_output, "there is no snapshot"));
        assert_null(strstr(script_output, "never loaded"));
        expect("ls | wc -l", 0, "0\n");
    }
    expect(RUN "--snapshot s --trace t --snapshot-on-oom true 2>/dev/null; ls | wc -l", 0, "0\n");
    expect("(ulimit -f 0; trap '' XFSZ; LOAM_OPTIONS=snapshot=s \"$SUBJECT\") 2>&1 | cat; ! ls s",
           0, "File too large");
}

static void the_first_heap_keeps_the_snapshots_name_though_it_ends_last(void **state) {
    (void)state;
    expect("LOAM_OPTIONS=snapshot=s \"$SUBJECT\" hoard-some spawn && \"$LOAM\" heap s", 0,
           "x hoarded");
    expect("\"$LOAM\" heap s.[0-9]* | grep hoarded", 1, "");
}

static void a_link_to_the_snapshot_is_kept(void **state) {
    (void)state;
    expect("mkdir far; echo stale >far/s; ln -s far/s s;" RUN "--snapshot s \"$SUBJECT\" &&"
           "test -L s && \"$LOAM\" heap far/s",
           0, "subject: ");
    expect("mkfifo pipe; LOAM_OPTIONS=snapshot=pipe \"$SUBJECT\"; test -p pipe", 0,
           "Not a regular file");
}

static void the_report_says_how_the_run_ended_and_what_is_not_known(void **state) {
    (void)state;
    for (size_t i = 0; i < ENDINGS; i++) {
        end_badly(RUN "--trace t \"$SUBJECT\" hoard-some", i, "");
        expect("\"$LOAM\" report t -o page", 0, endings[i].words);
        assert_non_null(strstr(script_output, "is not known"));
        assert_non_null(strstr(script_output, "peak resident size was"));
        expect("\"$LOAM\" report t | cat - page | grep -E ' 0 B|>0 B| 1 ns|Nothing stands'", 1, "");

        end_badly(RUN "--trace t \"$SUBJECT\" 2", i, "");
        expect("\"$LOAM\" report t", 0, "allocated at least");
        assert_non_null(strstr(script_output, endings[i].words));
        assert_null(strstr(script_output, "Nothing stands"));
        json_t *events = json_load_file("t", 0, NULL);
        assert_non_null(events);
        json_decref(events);
    }
    assert_int_equal(figure(json_from("\"$LOAM\" report --json t"), "exit.status"), 5);
}

static void with_nobody_to_see_the_end_the_report_claims_less(void **state) {
    (void)state;
    end_badly("LOAM_OPTIONS=trace=t \"$SUBJECT\" hoard-some", 0, "");
    expect("\"$LOAM\" report t", 0, "How long it ran and how much it allocated are not known");
    expect("\"$LOAM\" report t | grep -E ' 0 B| 1 ns|Nothing stands'", 1, "");
    expect(RUN "--trace t sh -c '\"$SUBJECT\" 1 terminate; exit 3' 2>said; \"$LOAM\" report t", 0,
           "has no end");
}

static void an_exhausted_heap_is_written_once(void **state) {
    (void)state;
    for (const char *const *collector = collector_names; *collector; collector++) {
        char script[256];
        snprintf(script, sizeof script,
                 "rm -f *; LOAM_OPTIONS=max-heap=4m,snapshot-on-oom,collector=%s \"$SUBJECT\" "
                 "exhaust exhaust skip-handlers; ls | wc -l",
                 *collector);
        expect(script, 0, "/loam.oom.heapsnapshot\n1\n");
        const json_t *found = json_from("\"$LOAM\" heap --json loam.oom.heapsnapshot");
        assert_string_equal(json_string_value(field(found, "holders.0.name")), "hoarded");
        assert_in_range(figure(found, "bytes"), 1 << 20, 4 << 20);
    }
    expect("rm *; LOAM_OPTIONS=max-heap=4m \"$SUBJECT\" exhaust; ls", 0, "");
    assert_string_equal(script_output, "");
}

static void an_absurd_request_does_not_use_up_that_snapshot(void **state) {
    (void)state;
    expect(RUN "-o max-heap=4m --snapshot s --snapshot-on-oom \"$SUBJECT\" ask-too-much exhaust &&"
               "test -s s -a -s s.oom && \"$LOAM\" heap s.[0-9]*.oom",
           0, "retained by hoarded");
}

static void threads_that_fail_together_wait_for_the_file(void **state) {
    (void)state;
    need_signals();
    expect("LOAM_OPTIONS=max-heap=8m,snapshot-on-oom \"$SUBJECT\" exhaust-in-threads;"
           "\"$LOAM\" heap loam.oom.heapsnapshot",
           0, "x hoarded");
}

static void a_libgc_program_gets_that_snapshot_too(void **state) {
    (void)state;
#ifdef LIBGC_SUBJECT
    expect("GC_MAXIMUM_HEAP_SIZE=4M " RUN "--snapshot-on-oom '" LIBGC_SUBJECT "' exhaust; echo $?;"
           "\"$LOAM\" heap loam.oom.heapsnapshot",
           0, "samples from main");
    assert_non_null(strstr(script_output, "Returning NULL!\n5\n"));
#else
    skip();
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(no_snapshot_is_better_than_an_empty_one),
        TEST(the_first_heap_keeps_the_snapshots_name_though_it_ends_last),
        TEST(a_link_to_the_snapshot_is_kept),
        TEST(the_report_says_how_the_run_ended_and_what_is_not_known),
        TEST(with_nobody_to_see_the_end_the_report_claims_less),
        TEST(an_exhausted_heap_is_written_once),
        TEST(an_absurd_request_does_not_use_up_that_snapshot),
        TEST(threads_that_fail_together_wait_for_the_file),
        TEST(a_libgc_program_gets_that_snapshot_too),
    };
    return cmocka_run_group_tests(tests, shell_set_up, shell_tear_down);
}
