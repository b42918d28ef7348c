/* Options as people type them, the messages for those that are wrong, and the last error. */
#include "api/option_values.h"
#include "api/options.h"
#include "base/error.h"
#include "collectors/table.h"

#include <loam/loam.h>

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static struct config parsed(const char *text) {
    struct config config;
    options_default(&config);
    if (!options_apply(&config, text)) fail_msg("'%s' was refused: %s", text, last_error());
    return config;
}

static void assert_has(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static void assert_refused(const char *text, const char *part) {
    struct config config;
    options_default(&config);
    if (options_apply(&config, text)) fail_msg("'%s' was accepted", text);
    assert_has(last_error(), part);
}

static int clear_environment(void **state) {
    (void)state;
    return unsetenv("LOAM_OPTIONS");
}

static void defaults_are_those_documented(void **state) {
    (void)state;
    struct config c = parsed(NULL);
    assert_int_equal(c.collector, COLLECTOR_ADAPTIVE);
    assert_true(!c.min_heap && !c.max_heap && !c.nursery && !c.pause_ns && !c.markers);
    assert_true(c.growth == 0 && c.trigger == 100 && c.generations == 2 && !c.stress);
    assert_true(c.belt_count == 3 && c.belts[0] == 25 && c.belts[1] == 25 && c.belts[2] == 100);
    assert_true(c.signals && c.huge_pages && c.stacks && c.statics);
    assert_true(!c.verify && !c.auto_finalize);
    assert_true(c.encoding.tags == 0xff && !c.encoding.first_box && !c.encoding.last_box);
}

static void each_option_sets_its_field(void **state) {
    (void)state;
    struct config c = parsed("min-heap=2m max-heap=1.5g growth=2.25 trigger=80% nursery=256k "
                             "pause=1.5ms markers=3 belts=10.100 signals=off huge-pages=off verify "
                             "stress=7 stacks=off statics=off finalize=auto tags=1.3 "
                             "boxes=0xFFF9-0xfffc");
    assert_true(c.min_heap == 2 * MIB && c.max_heap == 1536 * MIB && c.nursery == MIB / 4);
    assert_true(c.growth == 2.25 && c.trigger == 80 && c.pause_ns == 1500000 && c.markers == 3);
    assert_true(c.belt_count == 2 && c.belts[0] == 10 && c.belts[1] == 100 && !c.belts[2]);
    assert_true(!c.signals && !c.huge_pages && c.verify && c.stress == 7);
    assert_true(!c.stacks && !c.statics && c.auto_finalize);
    assert_int_equal(c.encoding.tags, 1 << 1 | 1 << 3);
    assert_true(c.encoding.first_box == 0xfff9 && c.encoding.last_box == 0xfffc);
}

static void every_collector_is_chosen_by_its_name(void **state) {
    (void)state;
    for (enum collector_id id = 0; id < COLLECTOR_COUNT; id++) {
        char text[64];
        stpcpy(stpcpy(text, "collector="), collector_names[id]);
        assert_int_equal(parsed(text).collector, id);
    }
}

static void spelling_and_layout_are_forgiven(void **state) {
    (void)state;
    static const char *const lists[] = {
        "collector=marksweep,max-heap=512m,verify=on,pause=500us,trigger=80%",
        "Collector=Mark-Sweep; MAX_HEAP=512MB; Verify=YES; pause=0.5MS; trigger=80",
        " collector = mark_sweep  max-heap = 512 MiB verify pause = 500 us trigger = 80 % ",
        "collector=marksweep\r\nmaxheap=.5G\r\nverify=true\r\npause=500\u00b5s\r\ntrigger=80\r\n",
        ",,collector='marksweep',\tmax-heap=\"512 m\" trigger=80 verify=1 pause=500000ns;",
        "collector=appel collector=marksweep max-heap=536870912 verify pause=.0005s trigger=80",
    };
    for (size_t i = 0; i < COUNT(lists); i++) {
        struct config c = parsed(lists[i]);
        if (c.collector != COLLECTOR_MARKSWEEP || c.max_heap != 512 * MIB || !c.verify ||
            c.pause_ns != 500000 || c.trigger != 80)
            fail_msg("misread: %s", lists[i]);
    }
}

static void words_turn_numbers_on_and_off(void **state) {
    (void)state;
    assert_int_equal(parsed("stress").stress, 1);
    assert_int_equal(parsed("stress=on").stress, 1);
    struct config c = parsed("stress=9 stress=no pause=1s pause=0 growth=3x growth=AUTO markers=2 "
                             "markers=0 verify verify=False");
    assert_true(!c.stress && !c.pause_ns && c.growth == 0 && !c.markers && !c.verify);
}

static void a_bad_item_is_named_with_the_choices(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"max-hep=1g", "unknown option 'max-hep'", "min-heap, max-heap"},
        {"appel", "'appel'", "collector="},
        {"=3", "'=3'", "collector"},
        {"belts=25,25,100", "'25'", "commas"},
        {"collector=g1", "'collector=g1'", "concurrent, refcount"},
        {"collector=\"appel", "closing quote", "marksweep"},
        {"verify=maybe", "'verify=maybe'", "on or off"},
        {"verify=-1", "'verify=-1'", "on or off"},
        {"max-heap", "needs = and a value", "512m"},
        {"max-heap= verify=on", "needs = and a value", "512m"},
        {"max-heap=512", "no unit", "512m"},
        {"max-heap=1,5g", "no unit", "1.5g"},
        {"max-heap=12 parsecs", "'max-heap=12 parsecs'", "unknown unit"},
        {"max-heap=-1g", "'max-heap=-1g'", "not valid"},
        {"max-heap=16777216t", "too large", "512m"},
        {"max-heap=18446744073709555712", "too large", "512m"},
        {"pause=1", "no unit", "1ms"},
        {"pause=1m", "unknown unit", "1ms"},
        {"pause=0.1ns", "too small", "1ms"},
        {"growth=1", "out of range", "above 1"},
        {"growth=nan", "not valid", "above 1"},
        {"trigger=0.8", "whole number", "100%"},
        {"trigger=101%", "out of range", "100%"},
        {"markers=65", "out of range", "1 to 64"},
        {"markers=18446744073709551617", "out of range", "1 to 64"},
        {"generations=1", "out of range", "2 to 8"},
        {"belts=25..100", "not valid", "dots"},
        {"belts=0.100", "out of range", "1 to 100"},
        {"belts=1.2.3.4.5.6.7.8.9", "too long", "up to 8"},
        {"tags=8", "out of range", "0 to 7"},
        {"boxes=0xfffc-0xfff9", "out of range", "0xfff9-0xfffc"},
        {"boxes=0x10000", "out of range", "0xfff9-0xfffc"},
        {"min-heap=2g max-heap=1g", "min-heap", "above max-heap"},
        {"nursery=2g max-heap=1g", "nursery", "above max-heap"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_refused(cases[i][0], cases[i][1]);
        assert_has(last_error(), cases[i][2]);
        assert_null(strstr(last_error(), "LOAM_OPTIONS"));
    }
}

static void a_huge_item_leaves_room_for_the_choices(void **state) {
    (void)state;
    static char text[100000];
    memset(text, '%', sizeof text - 1);
    assert_refused(text, "tags, boxes");
}

static void a_refused_list_changes_nothing(void **state) {
    (void)state;
    struct config c = parsed("markers=2");
    assert_false(options_apply(&c, "markers=3 nonsense"));
    assert_int_equal(c.markers, 2);
}

static void the_environment_overrides_the_program(void **state) {
    (void)state;
    setenv("LOAM_OPTIONS", "collector=compact max-heap=4g", 1);
    struct config c = parsed("belts=50.100 min-heap=2g max-heap=1g verify");
    assert_true(c.collector == COLLECTOR_COMPACT && c.max_heap == 4096 * MIB && c.verify);
}

static void errors_in_the_environment_say_so(void **state) {
    (void)state;
    static const char *const lists[] = {"colour=red", "pause=1",     "max-heap=1m",
                                        "stacks=off", "statics=off", "finalize=auto",
                                        "tags=1",     "boxes=0xfff9"};
    for (size_t i = 0; i < COUNT(lists); i++) {
        setenv("LOAM_OPTIONS", lists[i], 1);
        assert_refused("min-heap=2m", "LOAM_OPTIONS: ");
    }
}

static void a_collectors_own_option_selects_it(void **state) {
    (void)state;
    assert_int_equal(parsed("belts=50.100").collector, COLLECTOR_BELTWAY);
    assert_int_equal(parsed("generations=3").collector, COLLECTOR_GENERATIONAL);
    assert_int_equal(parsed("generations=3 collector=generational").generations, 3);
    assert_refused("collector=appel belts=50.100", "collector=beltway");
    assert_refused("belts=50.100 generations=3", "collector=generational");
    setenv("LOAM_OPTIONS", "generations=4", 1);
    assert_int_equal(parsed("collector=marksweep").collector, COLLECTOR_GENERATIONAL);
}

static void text_is_kept_as_typed_if_it_fits(void **state) {
    (void)state;
    const struct option_row row = {.offset = offsetof(struct config, belts), .size = 8};
    struct config c = parsed(NULL);
    assert_null(parse_text(&row, (struct span){"My_File and more", 7}, &c));
    assert_string_equal((char *)c.belts, "My_File");
    assert_non_null(parse_text(&row, (struct span){"My_File and more", 8}, &c));
}

static void the_help_is_whole_and_its_defaults_parse(void **state) {
    (void)state;
    const char *help = loam_options_help();
    assert_has(help, "refcount");
    assert_has(help, "0xfff9-0xfffc.\n");
    size_t options = 0;
    for (const char *line = help, *end; (end = strchr(line, '\n')); line = end + 1) {
        assert_in_range(end - line, 0, 80);
        if (strspn(line, " ") != 2) continue;
        char item[81] = "";
        memcpy(item, line, (size_t)(end - line));
        parsed(item);
        options++;
    }
    assert_true(options >= 19);
}

static void *fail_in_thread(void *was_clear) {
    *(bool *)was_clear = *last_error() == '\0';
    set_error("theirs");
    return NULL;
}

static void each_thread_has_its_own_last_error(void **state) {
    (void)state;
    set_error("mine");
    pthread_t thread;
    bool was_clear = false;
    assert_int_equal(pthread_create(&thread, NULL, fail_in_thread, &was_clear), 0);
    pthread_join(thread, NULL);
    assert_true(was_clear);
    set_error("still %s", last_error());
    assert_string_equal(last_error(), "still mine");
}

#define TEST(name) cmocka_unit_test_setup(name, clear_environment)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(defaults_are_those_documented),
        TEST(each_option_sets_its_field),
        TEST(every_collector_is_chosen_by_its_name),
        TEST(spelling_and_layout_are_forgiven),
        TEST(words_turn_numbers_on_and_off),
        TEST(a_bad_item_is_named_with_the_choices),
        TEST(a_huge_item_leaves_room_for_the_choices),
        TEST(a_refused_list_changes_nothing),
        TEST(the_environment_overrides_the_program),
        TEST(errors_in_the_environment_say_so),
        TEST(a_collectors_own_option_selects_it),
        TEST(text_is_kept_as_typed_if_it_fits),
        TEST(the_help_is_whole_and_its_defaults_parse),
        TEST(each_thread_has_its_own_last_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
