/* GC_set_pointer_mask() and GC_set_pointer_shift(): pointers with tags, or packed in fewer bits. */
#include "isolate.h"

#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#include <sys/wait.h>

#define HIGH_TAG ((GC_word)0xabcd << 48)

enum { ALIGNMENT = 256, PACKING = 4, LINKS = 20000 };

static GC_word tag;
static volatile GC_word in_data[N], *volatile holder, *pushed;
static volatile GC_word *volatile small[N];

static GC_word pack(const void *object) {
    return (GC_word)object >> GC_get_pointer_shift() | tag;
}

static void *unpack(GC_word word) {
    return (void *)((word & GC_get_pointer_mask()) << GC_get_pointer_shift());
}

static NOINLINE GC_word make(int index) {
    struct cell *cell = GC_memalign(ALIGNMENT, sizeof *cell);
    watch(index, cell);
    return pack(cell);
}

static NOINLINE void check_kept_only_by(volatile GC_word *words) {
    for (int i = 0; i < N; i++) words[i] = make(i);
    churn();
    assert_int_equal(count_dead(), 0);
    for (int i = 0; i < N; i++) words[i] = 0;
    churn();
    assert_most(count_dead());
}

static void push_words(void) {
    if (pushed) GC_push_all_eager((void *)pushed, (void *)(pushed + N));
}

static void check_small_objects(bool typed) {
    GC_word second = 2;
    for (int i = 0; i < N; i++)
        small[i] =
            typed ? GC_malloc_explicitly_typed(24, GC_make_descriptor(&second, 2)) : GC_malloc(24);
    churn(); /* so that they are old when they are written */
    for (int i = 0; i < N; i++) small[i][1] = make(i);
    for (GC_word until = GC_get_gc_no() + 2; GC_get_gc_no() < until;) GC_malloc_atomic(512);
    churn();
    assert_int_equal(count_dead(), 0);
}

static void check_a_list(void) {
    for (GC_word i = 1; i <= LINKS; i++) {
        GC_word *link = GC_memalign(ALIGNMENT, 2 * sizeof *link);
        link[0] = in_data[0];
        link[1] = i;
        in_data[0] = pack(link);
    }
    churn();
    GC_word left = LINKS;
    for (const GC_word *link = unpack(in_data[0]); link; link = unpack(link[0]))
        assert_int_equal(link[1], left--);
    assert_int_equal(left, 0);
}

static void check_everywhere(void) {
    volatile GC_word on_stack[N];
    struct cell *volatile plain[N];
    fill(plain, N);
    check_kept_only_by(on_stack);
    check_kept_only_by(in_data);
    check_kept_only_by(holder = GC_malloc(N * sizeof(GC_word)));
    check_kept_only_by(GC_malloc_uncollectable(MIB));
    GC_set_push_other_roots(push_words);
    check_kept_only_by(pushed = calloc(N, sizeof(GC_word)));
    check_small_objects(false);
    check_small_objects(true);
    check_a_list();
    assert_int_equal(lost(plain, N), 0);
}

static void without_a_mask_a_tag_hides_a_pointer(void) {
    assert_int_equal(GC_get_pointer_mask(), ~(GC_word)0);
    assert_int_equal(GC_get_pointer_shift(), 0);
    tag = HIGH_TAG;
    for (int i = 0; i < N; i++) in_data[i] = make(i);
    churn();
    assert_most(count_dead());
}

static void a_high_tag_is_masked(void) {
    tag = HIGH_TAG;
    GC_set_pointer_mask(~(GC_word)0 >> 16);
    assert_false(GC_is_init_called());
    GC_INIT();
    check_everywhere();
}

static void a_packed_pointer_is_masked_and_then_shifted(void) {
    tag = HIGH_TAG | (GC_word)1 << 47;
    GC_set_pointer_mask(~(GC_word)0 >> (16 + PACKING));
    GC_set_pointer_shift(PACKING);
    check_everywhere();
}

/* This mask turns most plain pointers into the addresses of other objects. */
static void a_low_tag_is_masked_and_the_stack_keeps_its_plain_pointers(void) {
    tag = ALIGNMENT - 1;
    GC_set_all_interior_pointers(false);
    GC_set_pointer_mask(~tag);
    GC_INIT();
    volatile GC_word on_stack[N];
    struct cell *volatile plain[N];
    fill(plain, N);
    check_kept_only_by(on_stack);
    check_kept_only_by(in_data);
    check_a_list();
    assert_int_equal(lost(plain, N), 0);
}

static void shift_too_far(void) {
    GC_set_pointer_shift(64);
}

static void a_shift_of_a_whole_word_is_refused(void) {
    begin_capture();
    int status = status_of(shift_too_far);
    assert_mentions(end_capture(), "must be below 64");
    assert_true(WIFSIGNALED(status));
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM(without_a_mask_a_tag_hides_a_pointer),
        ONLY_LOAM_UNSTARTED(a_high_tag_is_masked),
        ONLY_LOAM(a_packed_pointer_is_masked_and_then_shifted),
        ONLY_LOAM_UNSTARTED(a_low_tag_is_masked_and_the_stack_keeps_its_plain_pointers),
        ONLY_LOAM(a_shift_of_a_whole_word_is_refused),
    };
    return run_isolated(tests, COUNT(tests));
}
