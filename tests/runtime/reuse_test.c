/* Garbage dies and its memory is used again, whatever the options. */
#include "support/objects.h"

#include <stdio.h>

static void garbage_is_reused_under_every_option(struct fixture *f) {
    const char *const options[] = {
        "",         "stress=500",  "nursery=64k", "nursery=2m",  "pause=100us",
        "sites=4k", "trigger=10%", "growth=4",    "min-heap=2m", small_increments(f)};
    for (size_t i = 0; i < 2 * COUNT(options); i++) {
        char text[64];
        (void)snprintf(text, sizeof text, "max-heap=2m,verify=%s,%s", i % 2 ? "on" : "off",
                       options[i / 2]);
        open_exact(f, text);
        /* Some objects survive for a while, so that they are moved and promoted. */
        array *recent = new_array(f, 256);
        LOAM_LOCAL(f->self, recent);
        for (size_t made = 0; made < 4 * KIB; made++) {
            loam_kind kind = made % 4 ? f->nodes : LOAM_WORDS;
            void *object = loam_alloc(f->self, kind, made % 512 ? 256 + made % 3 * KIB : 40 * KIB);
            if (!object) fail_msg("%s: no room for object %zu", text, made);
            if (made % 7 == 0) LOAM_STORE(f->self, recent, at[made / 7 % 256], object);
        }
    }
}

static void verify_does_not_make_the_heap_grow(struct fixture *f) {
    open_exact(f, "verify");
    for (size_t made = 0; made < 64 * KIB; made++)
        assert_non_null(loam_alloc(f->self, f->nodes, KIB));
    assert_in_range(stats_of(f).peak_heap_bytes, 0, 32 * MIB);
}

int main(void) {
    static const struct test tests[] = {
        TEST(garbage_is_reused_under_every_option, ANY),
        TEST(verify_does_not_make_the_heap_grow, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
