/* Pages, limits, files and names, against the system. */
#include "os/windows/win32.h"

#include "support/objects.h"

#include <errno.h>

enum { PAGES = 2048 };

static char *open_arena(struct arena *arena) {
    assert_true(arena_claim(arena, 64 * MIB));
    assert_int_equal((uintptr_t)arena->start % HUGE_PAGE, 0);
    assert_true(arena_commit(arena, arena->start, PAGES * SMALLEST_PAGE, false));
    return arena->start;
}

static void released_pages_read_as_zero_and_their_neighbours_stay(struct fixture *f) {
    struct arena arena;
    char *start = open_arena(&arena);
    (void)f;
    memset(start, 1, 3 * MIB);
    assert_true(os_release(start + 1, 3 * MIB - 2));
    for (size_t at = 0; at < 3 * MIB; at += 512)
        assert_int_equal(start[at], at < SMALLEST_PAGE || at >= 3 * MIB - SMALLEST_PAGE);
    arena_close(&arena);
    assert_false(region_at(start).readable);
}

static struct {
    char *start;
    bool written[PAGES];
} seen;

static void note_written(void *unused, char *low, char *high) {
    (void)unused;
    for (; low < high; low += SMALLEST_PAGE)
        seen.written[(low - seen.start) / SMALLEST_PAGE] = true;
}

/* More pages than one call reports, and one of them written by the system. */
static void just_the_written_pages_are_reported(struct fixture *f) {
    static struct write_record record;
    struct arena arena;
    int ends[2];
    char *start = seen.start = open_arena(&arena);
    (void)f;
    memset(start, 1, PAGES * SMALLEST_PAGE);
    assert_true(os_record_open(&record, start, PAGES * SMALLEST_PAGE));
    os_protect(&record, start, start + PAGES * SMALLEST_PAGE);
    for (size_t page = 3; page < PAGES; page += 3) start[page * SMALLEST_PAGE] = 2;
    assert_true(pipe(ends) == 0 && write(ends[1], "x", 1) == 1 && read(ends[0], start, 1) == 1);
    assert_true(os_each_written(&record, PAGES * SMALLEST_PAGE, note_written, NULL));
    for (size_t page = 0; page < PAGES; page++) assert_int_equal(seen.written[page], page % 3 == 0);
    arena_close(&arena);
}

static void peeking_survives_what_cannot_be_read(struct fixture *f) {
    uintptr_t words[2];
    DWORD before;
    struct region known = {0};
    char *pages = os_map(2 * SMALLEST_PAGE), *second = pages + SMALLEST_PAGE;
    (void)f;
    second[0] = 7;
    assert_true(os_peek(words, second - sizeof *words, sizeof words) && words[1] == 7);
    assert_true(VirtualProtect(second, 1, PAGE_READWRITE | PAGE_GUARD, &before));
    assert_false(os_peek(words, second - sizeof *words, sizeof words));
    assert_false(region_at(second).readable); /* the guard is still there */
    assert_true(peek_within(&known, words, pages, sizeof words));
    os_unmap(pages, 2 * SMALLEST_PAGE);
    assert_false(peek_within(&known, words, pages, sizeof words)); /* which faults */
}

static void a_stack_pointer_in_the_guard_page_is_moved_above_it(struct fixture *f) {
    enum { RSP = 4 };
    DWORD before;
    char *stack = os_map(2 * SMALLEST_PAGE), *in_use = stack + SMALLEST_PAGE;
    struct os_suspension stopped = {.integers[RSP] = (uintptr_t)(in_use - 64)};
    (void)f;
    assert_ptr_equal(os_interrupted_stack(&stopped), in_use - 64 - sizeof(void *));
    assert_true(VirtualProtect(stack, 1, PAGE_READWRITE | PAGE_GUARD, &before));
    assert_ptr_equal(os_interrupted_stack(&stopped), in_use);
    os_unmap(stack, 2 * SMALLEST_PAGE);
}

/* ---- Wine takes a job's limits, and neither reports nor enforces them. So this reports one. ----
 */

static size_t job_limit;

static BOOL WINAPI describe_job(HANDLE job, JOBOBJECTINFOCLASS what, void *to, DWORD size,
                                DWORD *used) {
    (void)used;
    if (job || what != JobObjectExtendedLimitInformation || !job_limit) return FALSE;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_JOB_MEMORY,
                                                   .ProcessMemoryLimit = 1, /* which has no flag */
                                                   .JobMemoryLimit = job_limit};
    memcpy(to, &limits, min_size(size, sizeof limits));
    return TRUE;
}

__typeof__(describe_job) *
    job_pointer __asm__("__wrap___imp_QueryInformationJobObject") = describe_job;

static void a_heap_stays_within_its_jobs_limit(struct fixture *f) {
    node *list = NULL;
    size_t made = 0;
    job_limit = 256 * MIB;
    open_exact(f, "");
    LOAM_LOCAL(f->self, list);
    for (node *next; made < 512 && (next = loam_alloc(f->self, f->nodes, MIB)); made++) {
        LOAM_STORE(f->self, next, next, list);
        list = next;
    }
    job_limit = 0;
    assert_in_range(made, 64, 256);
}

/* ---- Files and names ---- */

static void names_are_utf8_and_a_claim_keeps_others_out(struct fixture *f) {
    static const char name[] = "\xd0\xb3\xd1\x80\xd1\x83\xd0\xbd\xd1\x82.txt";
    static const wchar_t wide[] = L"\x433\x440\x443\x43d\x442.txt";
    char path[PATH_MAX], text[8] = "";
    (void)f;
    int file = os_open_output(name, FILE_EMPTIED), other = os_open_output(name, FILE_KEPT);
    assert_int_equal(os_claim_file(file, false), 0);
    assert_int_equal(os_claim_file(other, false), EEXIST);
    assert_true(os_write(file, "a\n", 2) && os_write(other, "b", 1));
    FILE *in = _wfopen(wide, L"rb");
    assert_true(os_open_output(name, FILE_NEW) < 0 && errno == EEXIST);
    assert_true(os_close_output(file) && os_close_output(other) && in);
    assert_int_equal(fread(text, 1, sizeof text - 1, in), 3);
    assert_string_equal(text, "a\nb");
    fclose(in);
    assert_true(os_absolute_path(name, path, sizeof path) && path[1] == ':');
    assert_string_equal(os_base_name(path), name);
    assert_true(os_claim_name(path, 1) && !os_claim_name(path, 1));
    os_remove_file(name);
    assert_int_equal(GetFileAttributesW(wide), INVALID_FILE_ATTRIBUTES);
    assert_true(os_open_output("\xff", FILE_KEPT) < 0 && errno == EILSEQ);
    assert_true(os_open_output("no/such/folder", FILE_KEPT) < 0 && errno == ENOENT);
}

static void addresses_have_names(struct fixture *f) {
    struct symbols symbols = {0};
    os_list_modules(&symbols);
    struct place place = os_place_of(&symbols, &seen.written[2]);
    assert_string_equal(place.module, "windows_system_test.exe");
    assert_string_equal(place.symbol, "seen");
    assert_int_equal(place.offset, sizeof(char *) + 2);
    assert_null(os_place_of(&symbols, f).module);
    os_free_symbols(&symbols);
}

static void open_files_are_counted(struct fixture *f) {
    (void)f;
    int file = open("/dev/null", O_RDONLY);
    assert_true(os_open_files_exceed((size_t)file));
    close(file);
    assert_false(os_open_files_exceed((size_t)file) || os_open_files_exceed(os_file_limit()));
}

int main(void) {
    static const struct test tests[] = {
        TEST(released_pages_read_as_zero_and_their_neighbours_stay, DEFAULT),
        TEST(just_the_written_pages_are_reported, DEFAULT),
        TEST(peeking_survives_what_cannot_be_read, DEFAULT),
        TEST(a_stack_pointer_in_the_guard_page_is_moved_above_it, DEFAULT),
        TEST(a_heap_stays_within_its_jobs_limit, DEFAULT),
        TEST(names_are_utf8_and_a_claim_keeps_others_out, DEFAULT),
        TEST(addresses_have_names, DEFAULT),
        TEST(open_files_are_counted, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
