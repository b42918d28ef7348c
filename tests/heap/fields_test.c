/* Kinds whose values have tags beside them, and kinds that are traced a part at a time. */
#include "support/objects.h"

#include <string.h>

/* As in Lua, the high bits of a tag are a variant, which the mask leaves out. */
enum { NUMBER = 1, FIRST_OBJECT = 4, LAST_OBJECT = 6, FLAG = 7, TAG_MASK = 0x0f, VARIANT = 0x30 };

typedef struct value {
    node *object;
    uint8_t tag;
} value;

typedef struct table {
    value first;
    node *plain;
    value rest[];
} table;

#define TAGGED(holder, member, role)                                                               \
    {                                                                                              \
        offsetof(holder, member.object), role, offsetof(holder, member.tag), TAG_MASK,             \
            FIRST_OBJECT, LAST_OBJECT                                                              \
    }

static table *new_table(struct fixture *f, size_t length) {
    static const loam_field fields[] = {TAGGED(table, rest[0], LOAM_STRONG),
                                        TAGGED(table, first, LOAM_STRONG),
                                        {.offset = offsetof(table, plain)}};
    loam_kind kind = loam_kind_new_fields(f->heap, "table", LOAM_BARRIERED | LOAM_MOVABLE, fields,
                                          COUNT(fields), offsetof(table, rest), sizeof(value));
    table *made = loam_alloc(f->self, kind, sizeof *made + length * sizeof(value));
    assert_non_null(made);
    return made;
}

static void set(struct fixture *f, value *at, node *object, unsigned tag) {
    LOAM_STORE_TAGGED(f->self, at, object, object, tag, (uint8_t)tag);
}

static bool is_object(unsigned tag) {
    return (tag & TAG_MASK) >= FIRST_OBJECT && (tag & TAG_MASK) <= LAST_OBJECT;
}

static void only_a_value_with_the_tag_is_kept_or_rewritten(struct fixture *f) {
    for (size_t length = 64; length <= 4096; length *= 64) {
        open_exact(f, "verify");
        table *values = new_table(f, length);
        LOAM_LOCAL(f->self, values);
        uintptr_t bits[64] = {0};
        collect_every_way(f);
        for (unsigned tag = 0; tag < COUNT(bits); tag++) {
            node *object = new_node(f, tag);
            bits[tag] = (uintptr_t)object;
            set(f, &values->rest[length - 1 - tag], object, tag);
        }
        node *object = new_node(f, 100);
        set(f, &values->first, object, LAST_OBJECT | VARIANT);
        LOAM_STORE(f->self, values, plain, new_node(f, 101));
        collect_every_way(f);
        for (unsigned tag = 0; tag < COUNT(bits); tag++) {
            if (is_object(tag))
                assert_node(f, values->rest[length - 1 - tag].object, tag);
            else
                assert_int_equal((uintptr_t)values->rest[length - 1 - tag].object, bits[tag]);
        }
        assert_node(f, values->first.object, 100);
        assert_node(f, values->plain, 101);
        assert_int_equal(survivors(f), 3 + 4 * 3);
        values->first.tag = NUMBER; /* erasing a reference needs no barrier */
        assert_int_equal(survivors(f), 2 + 4 * 3);
    }
}

typedef struct pair {
    value key, value;
} pair;

static pair *new_pairs(struct fixture *f, size_t length) {
    static const loam_field fields[] = {TAGGED(pair, key, LOAM_KEY),
                                        TAGGED(pair, value, LOAM_VALUE_OF_KEY)};
    loam_kind kind = loam_kind_new_fields(f->heap, "pairs", LOAM_BARRIERED | LOAM_MOVABLE, fields,
                                          COUNT(fields), 0, sizeof(pair));
    return loam_alloc(f->self, kind, length * sizeof(pair));
}

static void a_key_that_is_no_reference_never_dies(struct fixture *f) {
    open_exact(f, "verify");
    pair *pairs = new_pairs(f, 2);
    LOAM_LOCAL(f->self, pairs);
    node *object = new_node(f, 1);
    set(f, &pairs[0].value, object, FIRST_OBJECT);
    object = new_node(f, 2);
    set(f, &pairs[0].key, object, NUMBER);
    set(f, &pairs[1].key, object, FIRST_OBJECT);
    set(f, &pairs[1].value, (node *)8, NUMBER);
    collect_every_way(f);
    assert_ptr_equal(pairs[0].key.object, object);
    assert_node(f, pairs[0].value.object, 1);
    assert_null(pairs[1].key.object);
    assert_ptr_equal(pairs[1].value.object, (node *)8);
}

/* The operand is evaluated between the macro's stores, where a signal may stop the thread. */
static loam_thread *collect_midway(struct fixture *f) {
    loam_collect(f->self, LOAM_FULL);
    return f->self;
}

static void a_stop_inside_a_tagged_store_does_not_see_the_old_bits(struct fixture *f) {
    open_exact(f, "");
    pair *entry = loam_retain(f->self, new_pairs(f, 1));
    node *key = loam_retain(f->self, new_node(f, 1));
    set(f, &entry->value, loam_retain(f->self, new_node(f, 2)), FIRST_OBJECT);
    node *keeper = loam_retain(f->self, new_node(f, 3));
    set(f, &entry->key, new_node(f, 4), FLAG);
    LOAM_STORE_TAGGED(collect_midway(f), &entry->key, object, key, tag, FIRST_OBJECT);
    assert_node(f, entry->value.object, 2);
    assert_node(f, keeper, 3);
}

/* ---- Ranges ---- */

static void trace_words(loam_tracer *tracer, void *object, size_t size, size_t from, size_t to,
                        void *bytes) {
    assert_true(from < to && to <= size);
    __atomic_fetch_add((size_t *)bytes, to - from, __ATOMIC_RELAXED); /* only a tally */
    loam_trace_range(tracer, (char *)object + from, to - from);
}

static void a_store_costs_a_small_part_of_a_large_object(struct fixture *f) {
    enum { LENGTH = 1 << 17 };
    size_t traced = 0;
    open_exact(f, "pause=1ms");
    loam_kind kind = loam_kind_new_ranged(f->heap, "words", LOAM_BARRIERED, trace_words, &traced);
    node **words = loam_retain(f->self, loam_alloc(f->self, kind, LENGTH * sizeof *words));
    collect_every_way(f);
    finish_cycle(f);
    for (long i = 0; i < 4; i++) {
        node *young = new_node(f, i);
        loam_store(f->self, &words[LENGTH - 1 - i * 30011], young);
    }
    traced = 0;
    loam_collect(f->self, LOAM_MINOR);
    assert_in_range(traced, 1, 16 * KIB);
    collect_every_way(f);
    for (long i = 0; i < 4; i++) assert_node(f, words[LENGTH - 1 - i * 30011], i);
}

static void ranges_are_traced_whole_in_a_cycle(struct fixture *f) {
    enum { LENGTH = 20000 };
    size_t traced = 0;
    for (unsigned flags = 0; flags <= LOAM_CONCURRENT; flags += LOAM_CONCURRENT) {
        open_exact(f, "pause=100us");
        loam_kind kind =
            loam_kind_new_ranged(f->heap, "words", LOAM_BARRIERED | flags, trace_words, &traced);
        node **words = loam_retain(f->self, loam_alloc(f->self, kind, LENGTH * sizeof *words));
        for (long i = 0; i < LENGTH; i++) loam_store(f->self, &words[i], new_node(f, i));
        collect_every_way(f);
        for (long i = 0; !loam_collect_step(f->self, 0); i = (i + 101) % LENGTH) {
            node *displaced = words[i];
            loam_store(f->self, &words[i], words[LENGTH - 1 - i]);
            loam_store(f->self, &words[LENGTH - 1 - i], displaced);
        }
        long sum = 0;
        for (long i = 0; i < LENGTH; i++)
            sum += loam_base(f->heap, words[i]) ? words[i]->value : -1;
        assert_int_equal(sum, (long)LENGTH * (LENGTH - 1) / 2);
    }
}

/* ---- Misuse ---- */

static node *stray;

static void trace_stray(loam_tracer *tracer, void *object, size_t size, size_t from, size_t to,
                        void *data) {
    (void)object, (void)size, (void)from, (void)to, (void)data;
    loam_trace(tracer, &stray);
}

static void verify_finds_a_slot_outside_its_object(struct fixture *f) {
    open_exact(f, "verify");
    record_faults(f);
    stray = loam_retain(f->self, new_node(f, 1));
    loam_kind kind = loam_kind_new_ranged(f->heap, "strays", 0, trace_stray, NULL);
    assert_true(loam_pin(f->self, loam_alloc(f->self, kind, 16)));
    loam_collect(f->self, LOAM_FULL);
    assert_mentions(f->first_fault, "loam_kind_new_ranged");
}

static void verify_finds_a_tagged_value_that_skipped_the_barrier(struct fixture *f) {
    open_exact(f, "verify");
    record_faults(f);
    pair *entry = loam_retain(f->self, new_pairs(f, 1));
    collect_every_way(f);
    entry->key = (value){new_node(f, 1), FIRST_OBJECT};
    loam_collect(f->self, LOAM_MINOR);
    assert_mentions(f->first_fault, "skipped the barrier");
}

static void a_bad_description_is_refused_by_name(struct fixture *f) {
    static const struct {
        loam_field fields[2];
        size_t tail_start, tail_stride;
        const char *problem;
    } cases[] = {
        {{{.offset = 4}}, 0, 0, "aligned"},
        {{{.role = 4}}, 0, 0, "role"},
        {{{.offset = 32}}, 16, 16, "beyond"},
        {{{.offset = 8}}, 4, 16, "tail"},
        {{{.role = LOAM_VALUE_OF_KEY}}, 0, 0, "follow its key"},
        {{{.role = LOAM_KEY}, {.offset = 8, .role = LOAM_VALUE_OF_KEY}}, 8, 8, "same element"},
        {{{.last_tag = 1}}, 0, 0, "no mask"},
        {{{.tag_offset = 8, .tag_mask = 7, .first_tag = 2, .last_tag = 1}}, 0, 0, "above"},
        {{{.tag_offset = 8, .tag_mask = 7, .first_tag = 8, .last_tag = 9}}, 0, 0, "mask"},
        {{{.tag_offset = 16, .tag_mask = 7}}, 16, 16, "same element"},
    };
    open_exact(f, "");
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_false(loam_kind_new_fields(f->heap, "bad", 0, cases[i].fields, 2,
                                          cases[i].tail_start, cases[i].tail_stride));
        assert_mentions(loam_error(), "loam_kind_new_fields");
        assert_mentions(loam_error(), cases[i].problem);
    }
    assert_false(loam_kind_new_fields(f->heap, "bad", 0, NULL, 1, 0, 0));
    assert_false(loam_kind_new_fields(f->heap, "bad", LOAM_TYPED, &(loam_field){0}, 1, 0, 0));
    assert_false(loam_kind_new_ranged(f->heap, "bad", 0, NULL, NULL));
    assert_mentions(loam_error(), "loam_kind_new_ranged");
    assert_false(loam_kind_new_ranged(f->heap, "bad", LOAM_UNZEROED, trace_stray, NULL));
    assert_mentions(loam_error(), "loam_kind_new_ranged");
}

int main(void) {
    static const struct test tests[] = {
        TEST(only_a_value_with_the_tag_is_kept_or_rewritten, ANY),
        TEST(a_key_that_is_no_reference_never_dies, ANY),
        TEST(a_stop_inside_a_tagged_store_does_not_see_the_old_bits, ANY),
        TEST(a_store_costs_a_small_part_of_a_large_object, GENERATIONS),
        TEST(ranges_are_traced_whole_in_a_cycle, STEPS),
        TEST(verify_finds_a_slot_outside_its_object, DEFAULT),
        TEST_UNDER(verify_finds_a_tagged_value_that_skipped_the_barrier, "appel"),
        TEST(a_bad_description_is_refused_by_name, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
