/* loam report, on traces whose figures are known. version-1.json must stay readable as it is. */
#include "figures.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define SAMPLE "'" LOAM_SOURCE_DIR "/tests/cli/samples/version-1.json'"
#define EDITED(edit) "sed '" edit "' " SAMPLE " >t && \"$LOAM\" report t"
#define MIB 1048576.0

static void assert_utilisation(const json_t *report, int index, double expected) {
    const json_t *entry = json_array_get(field(report, "minimum_utilisation"), index);
    assert_float_equal(json_number_value(field(entry, "utilisation")), expected, 1e-3);
}

static void a_trace_of_version_1_gives_its_figures(void **state) {
    (void)state;
    const json_t *report = json_from("\"$LOAM\" report --json " SAMPLE);
    assert_int_equal(figure(report, "elapsed_ns"), 100000000);
    assert_int_equal(figure(report, "paused_ns"), 7500250);
    assert_int_equal(figure(report, "background_ns"), 6000000);
    assert_int_equal(figure(report, "allocated_bytes"), 10 << 20);
    assert_int_equal(figure(report, "peak_heap_bytes"), 7 << 20);
    assert_int_equal(figure(report, "most_live_bytes"), 2621440);
    assert_int_equal(figure(report, "collections"), 3);
    assert_int_equal(figure(report, "full_collections"), 2);
    assert_int_equal(figure(report, "pause_ns.p50"), 3000000);
    assert_int_equal(figure(report, "pause_ns.max"), 4000000);
    assert_int_equal(figure(report, "phases.mark.total_ns"), 5000000);
    assert_int_equal(figure(report, "phases.slice.total_ns"), 500250);
    assert_int_equal(figure(report, "phases.other.total_ns"), 40000);
    /* The worst 10 ms hold the first pause, and two thirds of the second. */
    assert_utilisation(report, 0, 0);
    assert_utilisation(report, 1, 0.4);
    assert_utilisation(report, 2, 0.925);
    expect("\"$LOAM\" report " SAMPLE, 0,
           "sample allocated 10.0 MiB in 100 ms, and spent 7.5% of that time in 3 pauses.");
}

static void layout_and_later_additions_change_nothing(void **state) {
    (void)state;
    expect(
        "\"$LOAM\" report -j " SAMPLE " >wanted &&"
        "for edit in 's/$/\\r/' '1s/^/\\xef\\xbb\\xbf/' 's/,/ ,\\n\\t/g' 's/\"pid\"/\"new\":[],&/'"
        " '3i{\"cat\":\"new\"},' '$d'; do sed \"$edit\" " SAMPLE " |"
        "\"$LOAM\" report -j /dev/stdin | cmp - wanted || exit; done &&"
        "tr -d '\\n' <" SAMPLE " | \"$LOAM\" report -j /dev/stdin | cmp - wanted",
        0, "");
}

static void a_trace_may_be_cut_off_anywhere(void **state) {
    (void)state;
    expect("line=$(head -n 11 " SAMPLE " | wc -c); for size in $(seq $line 3 $((line + 190))); do "
           "head -c $size " SAMPLE " >t; \"$LOAM\" report t | grep -q 'has no end' || exit; done;"
           "\"$LOAM\" report t",
           0, "in 1 pause.");
}

static void a_bad_file_gets_a_message_that_names_the_cause(void **state) {
    (void)state;
    expect("\"$LOAM\" report missing", 1, "missing cannot be read: No such file");
    expect("\"$LOAM\" report .", 1, "Is a directory");
    expect(": >t; \"$LOAM\" report t", 1, "t is empty");
    expect("echo '[]' >t; \"$LOAM\" report t", 1, "no complete event");
    expect("echo '{\"snapshot\":{}}' >t; \"$LOAM\" report t", 1, "not a trace of Loam's");
    expect("gzip <" SAMPLE " >t; \"$LOAM\" report t", 1, "is compressed");
    expect("iconv -t UTF-16 " SAMPLE " >t; \"$LOAM\" report t", 1, "is UTF-16");
    expect("truncate -s 3G t; \"$LOAM\" report t", 1, "limit of 2 GiB");
    expect("printf '[\"%0300000d\"]' 0 >t; \"$LOAM\" report t", 1, "more than 64 KiB");
    expect(EDITED("2d"), 1, "first event is not");
    expect(EDITED("2p"), 1, "second start at line 3");
    expect(EDITED("s/\"version\":1/\"version\":2/"), 1, "version 2, and this loam reads version 1");
    expect(EDITED("7s/:/;/"), 1, "damaged at line 7");
    expect(EDITED("7s/,$//"), 1, "a comma is missing");
    expect(EDITED("5s/4000.000/-1/"), 1, "line 5: \"dur\" is not a number");
    expect(EDITED("5s/4000.000/1e300/"), 1, "line 5: \"dur\" is not a number");
    expect(EDITED("5s/5020000/1/"), 1, "before the start");
    expect(EDITED("$a[]"), 1, "more after");
    expect(EDITED("2d") " -o page; ls", 0, "\nt\n");
    assert_null(strstr(script_output, "page"));
}

static void mistakes_in_usage_are_refused(void **state) {
    (void)state;
    expect("\"$LOAM\" report", 2, "no trace");
    expect("\"$LOAM\" report a b", 2, "one trace");
    expect("cp " SAMPLE " t; \"$LOAM\" report t -o ./t", 2, "overwrite the trace");
    expect("\"$LOAM\" report t -o no/page", 1, "cannot write no/page");
    expect("\"$LOAM\" report t -o /dev/full", 1, "No space");
    expect("\"$LOAM\" report --help", 0, "Examples:");
}

static void the_page_has_every_chart_and_needs_nothing_else(void **state) {
    (void)state;
    expect("\"$LOAM\" report " SAMPLE " -o page >/dev/null && grep -c '<svg' page &&"
           "grep -c 'Marking.*5.00 ms.*37.0%' page",
           0, "6\n1\n");
    expect("grep -c 'class=.bars c[0-4]. d=.M' page", 0, "5\n");
    expect("grep -Ei '<script|src=|href=|url\\(|[ MLV]-?(nan|inf)' page", 1, "");
}

static void names_stay_text_in_every_output(void **state) {
    (void)state;
    const json_t *report =
        json_from(EDITED("s/\"\\(sample\\|adaptive\\|minor\\|mark\\)\"/"
                         "\"<b>\\\\\"\\&%s\u571f\\\\u001b\\\\u009b\"/") " -o page --json");
    assert_string_equal(json_string_value(field(report, "program")), "<b>\"&%s\u571f???");
    expect("\"$LOAM\" report t", 0, "<b>\"&%s\u571f??? allocated");
    expect("grep -c '<b>' page", 1, "0\n");
    expect("grep '<title>' page", 0, "&#60;b&#62;&#34;&#38;%s\u571f");
}

/* A run with one collection at the end of each period. Times are in microseconds. */
struct pattern {
    int count;
    double period, pause;
    const char *sort, *phase, *collector, *settings;
    double roots; /* the share of each pause that comes before its `phase` */
    double allocated, live, growth, heap, survival;
};

static void write_phase(FILE *file, const char *name, double start, double duration) {
    fprintf(file, "{\"cat\":\"phase\",\"name\":\"%s\",\"ts\":%f,\"dur\":%f},\n", name, start,
            duration);
}

static void write_trace(struct pattern run) {
    FILE *file = fopen("t", "w");
    assert_non_null(file);
    const char *sort = run.sort ? run.sort : "full";
    fprintf(file,
            "[{\"cat\":\"loam\",\"name\":\"start\",\"ts\":0,\"args\":{\"version\":1,"
            "\"collector\":\"%s\"%s}},\n",
            run.collector ? run.collector : "adaptive", run.settings ? run.settings : "");
    for (int i = 1; i <= run.count; i++) {
        double end = i * run.period, start = end - run.pause;
        fprintf(file, "{\"cat\":\"pause\",\"name\":\"%s\",\"ts\":%f,\"dur\":%f},\n", sort, start,
                run.pause);
        write_phase(file, "roots", start, run.pause * run.roots);
        write_phase(file, run.phase ? run.phase : "mark", start, run.pause * (1 - run.roots));
        fprintf(file,
                "{\"cat\":\"collection\",\"ts\":%f,\"args\":{\"allocated\":%f,\"live\":%f,"
                "\"heap\":%f,\"full\":%s,\"condemned\":100,\"survived\":%f}},\n",
                end, run.allocated * MIB, (run.live + i * run.growth) * MIB, run.heap * MIB,
                run.sort ? "false" : "true", run.survival * 100);
    }
    fprintf(file,
            "{\"cat\":\"loam\",\"name\":\"end\",\"ts\":%f,\"args\":{\"allocated\":0,\"live\":0,"
            "\"heap\":0}}]",
            run.count * run.period);
    assert_int_equal(fclose(file), 0);
}

#define EXPECT_FINDING(words, ...)                                                                 \
    (write_trace((struct pattern){.count = 40, __VA_ARGS__}),                                      \
     expect("\"$LOAM\" report t", 0, words))
#define CHEAP .period = 1e5, .pause = 1e3
#define COSTLY .period = 4e3, .pause = 1e3
#define LONG .period = 1e6, .pause = 5e4
#define MODEST .live = 10, .heap = 20

#define BUSY MODEST, .allocated = 10
#define EXPECT_NO(words) assert_null(strstr(script_output, words))

static void each_finding_follows_from_its_evidence(void **state) {
    (void)state;
    EXPECT_FINDING("Nothing stands out", CHEAP, BUSY);
    EXPECT_FINDING("`min-heap=32m`", COSTLY, BUSY);
    EXPECT_FINDING("probably asks for them", COSTLY, MODEST, .allocated = 0.01);
    EXPECT_FINDING("probably asks for them", COSTLY, MODEST, .allocated = 1,
                   .settings = ",\"trigger_percent\":100");
    EXPECT_FINDING("`max-heap=64m`", COSTLY, MODEST, .settings = ",\"max_heap\":21000000");
    EXPECT_FINDING("`nursery=8m`", COSTLY, MODEST, .sort = "minor", .allocated = 4);
    EXPECT_FINDING("`pause=2ms`", LONG, BUSY);
    EXPECT_FINDING("`collector=adaptive,pause=2ms`", LONG, BUSY, .collector = "compact");
    EXPECT_FINDING("twice the goal", CHEAP, MODEST, .settings = ",\"pause_ns\":100000");
    EXPECT_FINDING("kept growing", CHEAP, MODEST, .growth = 0.2);
    EXPECT_FINDING("`growth=3`", CHEAP, .live = 10, .heap = 100,
                   .settings = ",\"growth_percent\":1000");
    EXPECT_FINDING("`min-heap=28m`", CHEAP, .live = 10, .heap = 100,
                   .settings = ",\"min_heap\":1e8");
    EXPECT_FINDING("stress or verify", COSTLY, MODEST, .settings = ",\"checking\":true");
    EXPECT_NO("Try");
}

static void the_phase_that_dominates_is_named(void **state) {
    (void)state;
    EXPECT_FINDING("Scanning roots took 89.0% of the paused time", COSTLY, BUSY, .roots = 0.89);
    expect("\"$LOAM\" report t | grep -A1 ^phase", 0, "\nroots            89.0%");
    EXPECT_FINDING("Marking or copying took 89.0%", COSTLY, BUSY, .roots = 0.11, .phase = "copy");
    EXPECT_FINDING("Waiting for threads", COSTLY, BUSY, .phase = "stop");
    EXPECT_FINDING("Weak links and finalizers took", COSTLY, BUSY, .phase = "weak");
    EXPECT_FINDING("Sweeping or compacting took", COSTLY, BUSY, .phase = "sweep");
    EXPECT_FINDING("Scanning roots took 89.0% of that time", LONG, BUSY, .roots = 0.89);
}

static void no_option_is_advised_that_would_not_act_on_the_cause(void **state) {
    (void)state;
    EXPECT_FINDING("`pause=10ms`", LONG, BUSY, .roots = 0.04);
    static const struct pattern unhelped[] = {
        {LONG, BUSY, .roots = 0.89},
        {LONG, BUSY, .roots = 0.89, .collector = "marksweep"},
        {LONG, BUSY, .roots = 0.3},
        {LONG, BUSY, .phase = "weak"},
        {LONG, BUSY, .phase = "stop"},
        {LONG, MODEST, .allocated = 0.01},
        {LONG, BUSY, .settings = ",\"max_heap\":21000000"},
        {COSTLY, BUSY, .settings = ",\"max_heap\":26000000"},
        {COSTLY, BUSY, .sort = "minor", .settings = ",\"max_heap\":30000000"},
        {COSTLY, .live = 100, .heap = 200, .allocated = 100},
        {COSTLY, MODEST, .sort = "minor", .allocated = 4, .survival = 0.9},
        {CHEAP, .live = 1, .heap = 100, .allocated = 99},
        {.period = 1e5, .pause = 8e3, .live = 1, .heap = 100, .settings = ",\"min_heap\":1e8"},
    };
    for (size_t i = 0; i < sizeof unhelped / sizeof *unhelped; i++) {
        struct pattern run = unhelped[i];
        run.count = 40;
        write_trace(run);
        expect("\"$LOAM\" report t >said && ! grep Try said", 0, "");
    }
}

static void the_page_stays_small_for_a_long_run(void **state) {
    (void)state;
    write_trace((struct pattern){.count = 20000, COSTLY, MODEST});
    expect("\"$LOAM\" report t -o page && test $(wc -c <page) -lt 100000", 0, "20000 pauses");
}

static void a_run_with_no_pause_or_an_instant_one_still_has_a_page(void **state) {
    (void)state;
    for (int count = 0; count <= 1; count++) {
        write_trace((struct pattern){.count = count});
        expect("\"$LOAM\" report t -o page && ! grep -E '[ MLV:]-?(nan|inf)' page && tail -1 page",
               0, "</html>");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_trace_of_version_1_gives_its_figures),
        TEST(layout_and_later_additions_change_nothing),
        TEST(a_trace_may_be_cut_off_anywhere),
        TEST(a_bad_file_gets_a_message_that_names_the_cause),
        TEST(mistakes_in_usage_are_refused),
        TEST(the_page_has_every_chart_and_needs_nothing_else),
        TEST(names_stay_text_in_every_output),
        TEST(each_finding_follows_from_its_evidence),
        TEST(the_phase_that_dominates_is_named),
        TEST(no_option_is_advised_that_would_not_act_on_the_cause),
        TEST(the_page_stays_small_for_a_long_run),
        TEST(a_run_with_no_pause_or_an_instant_one_still_has_a_page),
    };
    return cmocka_run_group_tests(tests, shell_set_up, shell_tear_down);
}
