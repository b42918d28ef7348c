/* What programs compile in from the headers. A change to any of these numbers breaks programs that
 * are already built, and so needs a new major version. They are the same on every processor. */
#include "support/harness.h"

#define FIELD(type, field, offset, size)                                                           \
    (assert_int_equal(offsetof(type, field), offset),                                              \
     assert_int_equal(sizeof(((type *)NULL)->field), size))

static void constants_keep_their_values(void **state) {
    (void)state;
    assert_int_equal(LOAM_GRANULE_, 16);
    assert_int_equal(LOAM_INLINE_MAX_, 256);
    assert_int_equal(LOAM_RUNS_PER_KIND_, 80);
    assert_int_equal(sizeof(loam_kind), 4);
    assert_true(LOAM_BYTES == 1 && LOAM_WORDS == 2);
    assert_true(LOAM_UNORDERED == 0 && LOAM_ORDERED == 1);
    assert_true(LOAM_FULL == 0 && LOAM_MINOR == 1 && LOAM_RELEASE == 2);
    assert_true(LOAM_EVENT_PAUSE == 0 && LOAM_EVENT_COLLECTION == 1 &&
                LOAM_EVENT_FINALIZERS_DUE == 2);
    static const unsigned flags[] = {LOAM_CONSERVATIVE,  LOAM_BARRIERED, LOAM_MOVABLE,
                                     LOAM_UNCOLLECTABLE, LOAM_IMMORTAL,  LOAM_TENURED,
                                     LOAM_TYPED,         LOAM_UNZEROED,  LOAM_CONCURRENT};
    for (size_t bit = 0; bit < COUNT(flags); bit++) assert_int_equal(flags[bit], 1U << bit);
}

static void the_fast_paths_find_their_fields(void **state) {
    (void)state;
    assert_int_equal(sizeof(struct loam_run_), 32);
    FIELD(struct loam_run_, next, 0, 8);
    FIELD(struct loam_run_, end, 8, 8);

    assert_int_equal(sizeof(struct loam_local_), 24);
    FIELD(struct loam_local_, outer, 0, 8);
    FIELD(struct loam_local_, slot, 8, 8);
    FIELD(struct loam_local_, thread, 16, 8);

    FIELD(struct loam_fast_, runs, 0, 8);
    FIELD(struct loam_fast_, run_count, 8, 8);
    FIELD(struct loam_fast_, heap_start, 16, 8);
    FIELD(struct loam_fast_, barrier_granules, 24, 8);
    FIELD(struct loam_fast_, unlogged, 32, 8);
    FIELD(struct loam_fast_, locals, 40, 8);
    FIELD(struct loam_fast_, diverted, 48, 4);
    FIELD(struct loam_fast_, stop_wanted, 52, 4);
}

static void a_layout_keeps_its_fields_and_size(void **state) {
    (void)state;
    assert_int_equal(sizeof(loam_layout), 40);
    FIELD(loam_layout, fields, 0, 8);
    FIELD(loam_layout, tail_fields, 8, 8);
    FIELD(loam_layout, field_count, 16, 4);
    FIELD(loam_layout, tail_field_count, 20, 4);
    FIELD(loam_layout, tail_start, 24, 4);
    FIELD(loam_layout, tail_stride, 28, 4);
    FIELD(loam_layout, field_names, 32, 8);
}

static void statistics_and_events_grow_only_at_the_end(void **state) {
    (void)state;
#define AT(field) offsetof(loam_stats, field)
    static const size_t words[] = {
        AT(collector),      AT(collections),      AT(full_collections), AT(pauses),
        AT(pause_ns),       AT(longest_pause_ns), AT(background_ns),    AT(allocated_bytes),
        AT(live_bytes),     AT(live_objects),     AT(heap_bytes),       AT(peak_heap_bytes),
        AT(survived_bytes), AT(moved_bytes),      AT(finalizers_due),   AT(write_tracking_refused)};
    for (size_t i = 0; i < COUNT(words); i++) assert_int_equal(words[i], i * 8);
    FIELD(loam_event, type, 0, 4);
    FIELD(loam_event, name, 8, 8);
    FIELD(loam_event, start_ns, 16, 8);
    FIELD(loam_event, duration_ns, 24, 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_keep_their_values),
        cmocka_unit_test(the_fast_paths_find_their_fields),
        cmocka_unit_test(a_layout_keeps_its_fields_and_size),
        cmocka_unit_test(statistics_and_events_grow_only_at_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
