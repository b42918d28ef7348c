/* Cords, against plain arrays that go through the same operations. */
#include "isolate.h"

#include <fcntl.h>
#include <gc/cord.h>
#include <gc/ec.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

struct modelled {
    CORD cord;
    char *bytes;
    size_t length;
};

static uint64_t state = 1;

static size_t below(size_t bound) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % bound;
}

static char from_array(size_t index, void *array) {
    return ((char *)array)[index];
}

static struct modelled random_leaf(void) {
    size_t length = below(4) ? below(20) : below(200), sort = below(5);
    char *bytes = memset(GC_malloc_atomic(length + 1), 0, length + 1);
    for (size_t i = 0; i < length; i++)
        bytes[i] = "ab\xe9"[sort == 4 ? 3 : below(sort < 2 ? 3 : 4)];
    CORD_ec built;
    CORD_ec_init(built);
    for (size_t i = 0; i < length; i++) CORD_ec_append(built, bytes[i]);
    CORD cord = sort == 0   ? CORD_from_char_star(bytes)
                : sort == 1 ? CORD_cat_char_star(CORD_EMPTY, bytes, length)
                : sort == 2 ? CORD_from_fn(from_array, bytes, length)
                : sort == 3 ? CORD_ec_to_cord(built)
                            : CORD_nul(length);
    return (struct modelled){cord, bytes, length};
}

static struct modelled joined(struct modelled first, struct modelled second) {
    char *bytes = GC_malloc_atomic(first.length + second.length);
    memcpy(mempcpy(bytes, first.bytes, first.length), second.bytes, second.length);
    return (struct modelled){CORD_cat(first.cord, second.cord), bytes,
                             first.length + second.length};
}

static struct modelled part_of(struct modelled whole) {
    size_t start = below(whole.length + 1), most = below(whole.length + 9);
    return (struct modelled){CORD_substr(whole.cord, start, most), whole.bytes + start,
                             most < whole.length - start ? most : whole.length - start};
}

static int expect_next(char character, void *cursor) {
    return character != *(*(char **)cursor)++;
}

static int expect_previous(char character, void *cursor) {
    return character != *--*(char **)cursor;
}

static int expect_text(const char *text, void *cursor) {
    while (*text)
        if (expect_next(*text++, cursor)) return 1;
    return 0;
}

static size_t index_in(struct modelled text, const char *found) {
    return found ? (size_t)(found - text.bytes) : CORD_NOT_FOUND;
}

static void check_reading(struct modelled text) {
    assert_int_equal(CORD_len(text.cord), text.length);
    assert_int_equal(!text.cord, !text.length);
    assert_memory_equal(CORD_to_const_char_star(text.cord), text.bytes, text.length);
    CORD_pos at;
    size_t count = 0;
    CORD_FOR(at, text.cord) assert_int_equal(CORD_pos_fetch(at), text.bytes[count++]);
    assert_int_equal(count, text.length);
    if (!text.length) return;

    size_t start = below(text.length);
    char *cursor = text.bytes + start, character = "ab"[below(3)];
    assert_int_equal(CORD_fetch(text.cord, start), *cursor);
    assert_false(CORD_iter5(text.cord, start, expect_next, expect_text, &cursor));
    assert_ptr_equal(cursor, text.bytes + text.length);
    assert_false(CORD_riter(text.cord, expect_previous, &cursor));
    assert_ptr_equal(cursor, text.bytes);
    assert_int_equal(CORD_chr(text.cord, start, character),
                     index_in(text, memchr(text.bytes + start, character, text.length - start)));
    assert_int_equal(CORD_rchr(text.cord, start, character),
                     index_in(text, memrchr(text.bytes, character, start + 1)));
}

static int sign(long number) {
    return (number > 0) - (number < 0);
}

static void check_comparing(struct modelled text, struct modelled other) {
    int order =
        memcmp(text.bytes, other.bytes, text.length < other.length ? text.length : other.length);
    assert_int_equal(sign(CORD_cmp(text.cord, other.cord)),
                     sign(order ? order : (long)text.length - (long)other.length));
    assert_int_equal(CORD_str(text.cord, 0, other.cord),
                     index_in(text, memmem(text.bytes, text.length, other.bytes, other.length)));
}

static void cords_agree_with_arrays(void) {
    struct modelled pool[16];
    for (size_t i = 0; i < COUNT(pool); i++) pool[i] = random_leaf();
    for (int step = 0; step < 3000; step++) {
        struct modelled first = pool[below(COUNT(pool))], second = pool[below(COUNT(pool))];
        size_t action = first.length > 3000 ? 0 : below(6);
        struct modelled made = action == 0   ? part_of(first)
                               : action == 1 ? joined(first, random_leaf())
                               : action == 2 ? joined(random_leaf(), first)
                               : action == 3 ? random_leaf()
                                             : joined(first, second);
        check_reading(made);
        check_comparing(made, below(2) ? part_of(made) : second);
        pool[below(COUNT(pool))] = made;
    }
}

static void cords_stay_shallow_however_they_are_built(void) {
    static const char line[] = "a line that is too long to be merged with its neighbours";
    CORD cord = CORD_EMPTY;
    for (int i = 0; i < 300; i++) cord = CORD_catn(3, line, cord, CORD_cat_char(line, '\n'));
    begin_capture();
    CORD_dump(cord);
    const char *dump = end_capture();
    /* 900 leaves make an AVL tree of at most 14 levels below its root, each indented by two. */
    assert_non_null(strstr(dump, "                    5"));
    assert_null(strstr(dump, "                              "));
}

static void on_exhaustion(void) {
    _exit(7);
}

static void double_for_ever(void) {
    CORD_set_oom_fn(on_exhaustion);
    for (CORD cord = "x";;) cord = CORD_cat(cord, cord);
}

static void a_huge_cord_costs_little_and_a_length_never_wraps(void) {
    CORD cord = "abc";
    for (int i = 0; i < 60; i++) cord = CORD_cat(cord, cord);
    assert_int_equal(CORD_len(cord), 3ULL << 60);
    assert_string_equal(CORD_to_char_star(CORD_substr(cord, (3ULL << 59) - 2, 5)), "bcabc");
    assert_int_equal(WEXITSTATUS(status_of(double_for_ever)), 7);
}

static void formats_are_those_of_printf_and_cords(void) {
    CORD cord = CORD_cat("left ", CORD_chars('x', 3)), result;
    char wanted[200];
    short count;
#define NATIVE                                                                                     \
    "%5d|%-*lld|%#hhx|%.2f|%Lg|%10.3s|%c|%zu|%%|%p", -3, 6, 1LL << 40, (char)-1, 2.5, 1e100L,      \
        "abcdef", 'q', SIZE_MAX, (void *)wanted
    assert_int_equal(CORD_sprintf(&result, NATIVE), snprintf(wanted, sizeof wanted, NATIVE));
    assert_string_equal(CORD_to_char_star(result), wanted);
    assert_int_equal(
        CORD_sprintf(&result,
                     CORD_cat("%r|%10r|%-*", CORD_from_fn(from_array, (char *)".6r|%hn%r%c", 11)),
                     cord, cord, 8, cord, &count, CORD_EMPTY, 0),
        30);
    assert_memory_equal(CORD_to_char_star(result), "left xxx|  left xxx|left x  |\0", 30);
    assert_int_equal(count, 29);
    static const char *const bad[] = {"%", "%5", "%y", "%1$d", "%99999999999d"};
    for (size_t i = 0; i < COUNT(bad); i++) assert_int_equal(CORD_sprintf(&result, bad[i], 1), -1);
    begin_capture();
    int length = CORD_printf("<%r>", cord);
    fflush(stdout);
    assert_string_equal(end_capture(), "<left xxx>");
    assert_int_equal(length, 10);
}

static FILE *file_of(CORD cord) {
    FILE *file = tmpfile();
    assert_int_equal(CORD_put(cord, file), 1);
    rewind(file);
    return file;
}

static void files_come_back_whole(void) {
    struct modelled text = random_leaf();
    while (text.length < 150000) text = joined(joined(text, random_leaf()), text);
    CORD (*const readers[])(FILE *) = {CORD_from_file, CORD_from_file_eager, CORD_from_file_lazy};
    for (size_t i = 0; i < COUNT(readers); i++) {
        check_reading((struct modelled){readers[i](file_of(text.cord)), text.bytes, text.length});
        assert_null(readers[i](file_of(CORD_EMPTY)));
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        assert_int_equal(write(ends[1], "piped", 5), 5);
        close(ends[1]);
        assert_int_equal(CORD_cmp(readers[i](fdopen(ends[0], "r")), "piped"), 0);
    }
}

static void a_lazy_file_is_closed_when_its_cord_dies(void) {
    int descriptors[N], closed = 0;
    GC_disable();
    for (int i = 0; i < N; i++) {
        FILE *file = file_of("text");
        descriptors[i] = fileno(file);
        assert_int_equal(CORD_fetch(CORD_from_file_lazy(file), 2), 'x');
    }
    GC_enable();
    GC_gcollect();
    for (int i = 0; i < N; i++) closed += fcntl(descriptors[i], F_GETFD) < 0;
    assert_most(closed);
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM(cords_agree_with_arrays),
        ONLY_LOAM(cords_stay_shallow_however_they_are_built),
        ONLY_LOAM(a_huge_cord_costs_little_and_a_length_never_wraps),
        ONLY_LOAM(formats_are_those_of_printf_and_cords),
        ONLY_LOAM(files_come_back_whole),
        ONLY_LOAM(a_lazy_file_is_closed_when_its_cord_dies),
    };
    return run_isolated(tests, COUNT(tests));
}
