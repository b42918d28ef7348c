/* Settings, the environment, events, statistics, and when collections happen. */
#include "isolate.h"

#include <gc/gc_mark.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* programs do write the variables */

static void *volatile latest;

static GC_word collections_for(size_t bytes) {
    GC_word before = GC_get_gc_no();
    for (size_t done = 0; done < bytes; done += 1000) latest = GC_malloc(1000);
    return GC_get_gc_no() - before;
}

#define CHECK_SETTING(name, initial, other)                                                        \
    do {                                                                                           \
        assert_int_equal(GC_get_##name(), initial);                                                \
        GC_set_##name(other);                                                                      \
        assert_int_equal(GC_get_##name(), other);                                                  \
    } while (0)

static void settings_have_their_defaults_and_are_reported_back(void) {
    CHECK_SETTING(all_interior_pointers, 1, 0);
    CHECK_SETTING(allocd_bytes_per_finalizer, 10000, 5);
    CHECK_SETTING(disable_automatic_collection, 0, 1);
    CHECK_SETTING(dont_expand, 0, 1);
    CHECK_SETTING(dont_precollect, 0, 1);
    CHECK_SETTING(finalize_on_demand, 0, 1);
    CHECK_SETTING(find_leak, 0, 1);
    CHECK_SETTING(force_unmap_on_gcollect, 0, 1);
    CHECK_SETTING(free_space_divisor, 3, 7);
    CHECK_SETTING(full_freq, 19, 2);
    CHECK_SETTING(java_finalization, 1, 0);
    CHECK_SETTING(manual_vdb_allowed, 0, 1);
    CHECK_SETTING(max_prior_attempts, 1, 4);
    CHECK_SETTING(max_retries, 0, 2);
    CHECK_SETTING(min_bytes_allocd, 1, 99);
    CHECK_SETTING(no_dls, 0, 1);
    CHECK_SETTING(non_gc_bytes, 0, 64);
    CHECK_SETTING(pages_executable, 0, 1);
    CHECK_SETTING(rate, 10, 3);
    CHECK_SETTING(suspend_signal, SIGPWR, SIGUSR1);
    CHECK_SETTING(thr_restart_signal, SIGXCPU, SIGUSR2);
    CHECK_SETTING(time_limit, GC_TIME_UNLIMITED, 20);
    GC_set_time_limit_tv((struct GC_timeval_s){2, 500});
    assert_true(GC_time_limit == 2 && GC_get_time_limit_tv().tv_nsec == 500);
    assert_int_equal(GC_free_space_divisor, 7);
    assert_false(GC_is_init_called());
}

static void disabling_nests_and_the_variable_is_live(void) {
    GC_word before = GC_gc_no;
    GC_disable();
    GC_dont_gc++;
    GC_enable();
    GC_gcollect();
    assert_true(GC_is_disabled());
    assert_int_equal(collections_for(20 * MIB), 0);
    GC_dont_gc--;
    GC_gcollect();
    assert_int_equal(GC_gc_no, before + 1);
}

static int always(void) {
    return 1;
}

static int never(void) {
    return 0;
}

static void collections_can_be_refused(void) {
    GC_set_disable_automatic_collection(1);
    assert_int_equal(collections_for(20 * MIB), 0);
    assert_false(GC_try_to_collect(always));
    assert_true(GC_try_to_collect(never));
    GC_word before = GC_get_gc_no();
    GC_set_stop_func(always);
    GC_gcollect();
    assert_int_equal(GC_get_gc_no(), before);
    GC_gcollect_and_unmap();
    assert_true(GC_get_gc_no() > before);
}

static GC_word announced_size;

static void note_size(GC_word size) {
    announced_size = size;
}

static void an_expanded_heap_is_used_before_any_collection(void) {
    unsetenv("LOAM_OPTIONS"); /* with short pauses, young objects are collected regardless */
    GC_INIT();
    GC_set_on_heap_resize(note_size);
    assert_true(GC_expand_hp(64 * MIB));
    assert_in_range(GC_get_heap_size(), 64 * MIB, 70 * MIB);
    assert_true(GC_get_free_bytes() > 60 * MIB);
    assert_int_equal(announced_size, GC_get_heap_size());
    assert_int_equal(collections_for(40 * MIB), 0);
    assert_true(collections_for(100 * MIB) > 0);
}

static void a_larger_divisor_collects_more_often(void) {
    static void *volatile live;
    unsetenv("LOAM_OPTIONS");
    live = GC_malloc(16 * MIB);
    GC_set_free_space_divisor(20);
    GC_gcollect();
    GC_word often = collections_for(100 * MIB);
    GC_set_free_space_divisor(1);
    GC_gcollect();
    assert_true(collections_for(100 * MIB) * 4 < often);
    assert_non_null(live);
}

static char events[32];

static void note_event(GC_EventType event) {
    events[strlen(events)] = (char)('0' + event);
}

static void events_come_in_order(void) {
    GC_set_on_collection_event(note_event);
    GC_gcollect();
    assert_string_equal(events, "0671289345");
}

static void statistics_agree_with_each_other(void) {
    struct {
        struct GC_prof_stats_s known;
        GC_word later;
    } stats;
    GC_word size, free_bytes, unmapped, since, total;
    collections_for(20 * MIB);
    GC_gcollect();
    latest = GC_malloc(100000);
    GC_get_heap_usage_safe(&size, &free_bytes, &unmapped, &since, &total);
    assert_int_equal(GC_get_prof_stats(&stats.known, sizeof stats), sizeof stats.known);
    assert_int_equal(stats.later, (GC_word)-1);
    assert_int_equal(stats.known.heapsize_full, size + unmapped);
    assert_int_equal(stats.known.free_bytes_full, free_bytes + unmapped);
    assert_int_equal(stats.known.allocd_bytes_before_gc, total - since);
    assert_int_equal(stats.known.gc_no, GC_get_gc_no());
    assert_in_range(since, 100000, 110000);
    assert_in_range(total, 20 * MIB, 24 * MIB);
    if (runs_on_loam()) assert_in_range(GC_get_memory_use(), 100000, size - free_bytes);
    assert_true(GC_get_obtained_from_os_bytes() >= size);
    assert_int_equal(GC_get_size_map_at(16), GC_size(GC_malloc(16)));
    assert_int_equal(GC_get_size_map_at(1 << 20), (size_t)-1);
}

static size_t mapping_count(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t lines = 0;
    for (int c; (c = getc(maps)) != EOF;) lines += c == '\n';
    fclose(maps);
    return lines;
}

static void a_spike_goes_back_unprompted_and_leaves_few_mappings(void) {
    static void *volatile spike[2000];
    size_t mappings = mapping_count();
    for (size_t i = 0; i < COUNT(spike); i++) spike[i] = GC_malloc_atomic(100000);
    assert_true(GC_get_heap_size() > 190 * MIB);
    for (size_t i = 0; i < COUNT(spike); i++)
        if (i % 20) spike[i] = NULL;
    for (int i = 0; i < 100 && GC_get_heap_size() > 100 * MIB; i++) collections_for(20 * MIB);
    assert_in_range(GC_get_heap_size(), 1, 100 * MIB);
    assert_true(GC_get_unmapped_bytes() > 80 * MIB);
    assert_in_range(mapping_count(), 1, mappings + 60);
}

/* The list is reversed again and again while it is being marked. */
static void incremental_collection_keeps_what_is_rewired(void) {
    enum { LENGTH = 300000 };
    static void **list;
    GC_enable_incremental();
    assert_true(GC_is_incremental_mode());
    assert_int_equal(GC_incremental_protection_needs(), GC_PROTECTS_NONE);
    for (uintptr_t i = 0; i < LENGTH; i++) {
        void **node = GC_malloc(16);
        node[0] = list, node[1] = (void *)i;
        list = node;
    }
    for (int round = 0; round < 6; round++) {
        void **reversed = NULL;
        GC_start_incremental_collection();
        for (void **node; (node = list); reversed = node) {
            list = node[0];
            if ((uintptr_t)node[1] % 2) node = memcpy(GC_malloc(16), node, 16);
            node[0] = reversed;
        }
        list = reversed;
        while (round % 2 && GC_collect_a_little()) continue;
    }
    for (uintptr_t i = LENGTH; i-- > 0; list = list[0]) assert_int_equal((uintptr_t)list[1], i);
}

static void the_environment_sets_the_library_up(void) {
    setenv("GC_INITIAL_HEAP_SIZE", "24M", 1);
    setenv("GC_MAXIMUM_HEAP_SIZE", "32768k", 1);
    setenv("GC_FREE_SPACE_DIVISOR", "9", 1);
    setenv("GC_FULL_FREQUENCY", "4", 1);
    setenv("GC_MARKERS", "3", 1);
    setenv("GC_DONT_GC", "1", 1);
    setenv("GC_DISABLE_INCREMENTAL", "1", 1);
    GC_enable_incremental();
    GC_start_mark_threads();
    GC_set_warn_proc(GC_ignore_warn_proc);
    assert_in_range(GC_get_heap_size(), 24 * MIB, 25 * MIB);
    assert_null(GC_malloc(33 * MIB));
    assert_int_equal(GC_get_free_space_divisor(), 9);
    assert_int_equal(GC_get_full_freq(), 4);
    assert_int_equal(GC_get_parallel(), 2);
    assert_true(GC_is_disabled());
    assert_false(GC_is_incremental_mode());
}

static void the_environment_forgives_spelling_and_names_mistakes(void) {
    setenv("GC_INITIAL_HEAP_SIZE", " 24 MB\r\n", 1);
    setenv("GC_FREE_SPACE_DIVISOR", "lots", 1);
    setenv("GC_ENABLE_INCREMENTAL", "1", 1);
    begin_capture();
    GC_INIT();
    assert_mentions(end_capture(), "GC_FREE_SPACE_DIVISOR is ignored: 'lots'");
    assert_int_equal(GC_get_heap_size(), 24 * MIB);
    assert_int_equal(GC_get_free_space_divisor(), 3);
    assert_true(GC_is_incremental_mode());
}

static void start_library(void) {
    GC_INIT();
}

static void bad_options_end_the_program_with_a_message(void) {
    setenv("LOAM_OPTIONS", "colour=red", 1);
    begin_capture();
    int status = status_of(start_library);
    assert_mentions(end_capture(), "'colour'");
    assert_int_equal(WEXITSTATUS(status), 1);
}

static void the_library_is_silent_unless_asked(void) {
    begin_capture();
    collections_for(20 * MIB);
    assert_string_equal(end_capture(), "");
}

static void the_log_goes_to_its_file(void) {
    char name[64], text[1024] = "";
    snprintf(name, sizeof name, "libgc-%d.log", (int)getpid());
    setenv("GC_PRINT_STATS", "1", 1);
    setenv("GC_LOG_FILE", name, 1);
    GC_gcollect();
    FILE *log = fopen(name, "r");
    assert_non_null(log);
    assert_int_not_equal(fread(text, 1, sizeof text - 1, log), 0);
    fclose(log);
    remove(name);
    assert_mentions(text, "GC #1");
}

/* It dies if they are not. */
static void pages_may_be_executable(void) {
#ifdef __x86_64__
    static const unsigned char return_7[] = {0xb8, 7, 0, 0, 0, 0xc3};
#else
    static const uint32_t return_7[] = {0x528000e0, 0xd65f03c0};
#endif
    GC_set_pages_executable(1);
    char *code = memcpy(GC_malloc(sizeof return_7), return_7, sizeof return_7);
    __builtin___clear_cache(code, code + sizeof return_7);
    assert_int_equal(((int (*)(void))(void *)code)(), 7);
}

int main(void) {
    static const struct test tests[] = {
        CONTRACT_UNSTARTED(settings_have_their_defaults_and_are_reported_back),
        CONTRACT(disabling_nests_and_the_variable_is_live),
        CONTRACT(collections_can_be_refused),
        CONTRACT_UNSTARTED(an_expanded_heap_is_used_before_any_collection),
        CONTRACT_UNSTARTED(a_larger_divisor_collects_more_often),
        CONTRACT(events_come_in_order),
        CONTRACT(statistics_agree_with_each_other),
        ONLY_LOAM(a_spike_goes_back_unprompted_and_leaves_few_mappings),
        ONLY_LOAM(incremental_collection_keeps_what_is_rewired),
        CONTRACT_UNSTARTED(the_environment_sets_the_library_up),
        ONLY_LOAM_UNSTARTED(the_environment_forgives_spelling_and_names_mistakes),
        ONLY_LOAM_UNSTARTED(bad_options_end_the_program_with_a_message),
        CONTRACT(the_library_is_silent_unless_asked),
        ONLY_LOAM_UNSTARTED(the_log_goes_to_its_file),
        CONTRACT_UNSTARTED(pages_may_be_executable),
    };
    return run_isolated(tests, COUNT(tests));
}
