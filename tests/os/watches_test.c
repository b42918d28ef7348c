/* Large ranges of roots: a minor collection skips the pages that have not been written, and loses
 * nothing by it, whatever the program does with the memory. */
#include "runtime/heap.h"
#include "support/objects.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (4 * MIB)

enum { SLOTS = SIZE / sizeof(node *), KEPT = 8, APART = SLOTS / KEPT + 1 };

static node *in_program[SLOTS];

static void need_record(void) {
    static struct write_record record;
    bool is_reliable = os_record_is_reliable(&record);
    os_record_close(&record);
    if (!is_reliable) skip();
}

static node **map_at(void *place, int flags, int file) {
    node **table = mmap(place, SIZE, PROT_READ | PROT_WRITE, flags, file, 0);
    assert_ptr_not_equal(table, MAP_FAILED);
    return table;
}

static node **new_table(void) {
    return map_at(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void open_with(struct fixture *f, const char *options) {
    need_record();
    open_exact(f, options);
    f->nodes = LOAM_KIND(f->heap, LOAM_BARRIERED, node, next, other);
}

static void open_with_range(struct fixture *f, node **table, unsigned flags) {
    open_with(f, "pause=50ms,min-heap=16m");
    assert_true(loam_add_roots(f->self, table, SIZE, flags));
}

static size_t skipped_by_a_minor(struct fixture *f) {
    loam_collect(f->self, LOAM_MINOR);
    return f->heap->roots.watches.skipped;
}

static void settle(struct fixture *f) {
    for (int tries = 0; skipped_by_a_minor(f) < SIZE / 8 * 7; tries++)
        assert_in_range(tries, 0, 100);
}

static void fill(struct fixture *f, node **table, intptr_t value) {
    for (size_t i = 0; i < KEPT; i++) table[i * APART] = new_node(f, value);
    table[SLOTS - 1] = new_node(f, value);
}

static void assert_filled(struct fixture *f, node **table, intptr_t value) {
    for (size_t i = 0; i < KEPT; i++) assert_node(f, table[i * APART], value);
    assert_node(f, table[SLOTS - 1], value);
}

static void assert_young_are_kept(struct fixture *f, node **table, intptr_t value) {
    fill(f, table, value);
    loam_collect(f->self, LOAM_MINOR);
    assert_filled(f, table, value);
}

static void begin_cycle_now(struct fixture *f) {
    finish_cycle(f);
    world_lock(&f->heap->world, f->self);
    f->heap->collector->collect(f->heap, f->self, DEMAND_TRACE);
    world_unlock(&f->heap->world);
}

static void exercise(struct fixture *f, node **table) {
    settle(f);
    assert_young_are_kept(f, table, 1);
    assert_true(f->heap->roots.watches.skipped >= SIZE / 2);
    begin_cycle_now(f);
    assert_true(f->heap->roots.watches.skipped >= SIZE / 2);
    finish_cycle(f);
    assert_filled(f, table, 1);
    loam_collect(f->self, LOAM_FULL);
    assert_filled(f, table, 1);
    f->heap->world.log_lost = true; /* which makes a whole collection of a minor one */
    loam_collect(f->self, LOAM_MINOR);
    assert_filled(f, table, 1);
    assert_young_are_kept(f, table, 2);
}

static void ranges_are_skipped(struct fixture *f) {
    for (unsigned conservative = 0; conservative <= 1; conservative++) {
        node **table = new_table();
        open_with_range(f, table, conservative ? LOAM_CONSERVATIVE : 0);
        exercise(f, table);
        close_heap(f);
        munmap(table, SIZE);
    }
}

static void the_data_of_the_program_is_skipped(struct fixture *f) {
    open_with(f, "pause=50ms,min-heap=16m,statics=on");
    exercise(f, in_program);
}

static void the_data_of_a_library_is_skipped(struct fixture *f) {
    open_with(f, "pause=50ms,min-heap=16m,statics=on");
    void *library = dlopen(PLUGINS "large.so", RTLD_NOW);
    assert_non_null(library);
    exercise(f, dlsym(library, "plugin_table"));
    begin_cycle_now(f);
    dlclose(library);
    finish_cycle(f);
}

static void nothing_is_watched_unless_short_pauses_are_wanted(struct fixture *f) {
    open_with(f, "statics=on");
    for (int i = 0; i < 4; i++) assert_int_equal(skipped_by_a_minor(f), 0);
    assert_int_equal(f->heap->roots.watches.all.count, 0);
}

struct vm {
    node **table;
    size_t size;
    node *hidden; /* the callback puts it in the table */
};

static void report_vm(loam_tracer *tracer, void *data) {
    struct vm *vm = data;
    if (vm->hidden) vm->table[APART / 2] = vm->hidden;
    vm->hidden = NULL;
    loam_trace_range(tracer, vm->table, vm->size);
}

static void a_callback_may_write_its_range_and_change_its_size(struct fixture *f) {
    static struct vm vm;
    vm = (struct vm){new_table(), SIZE, NULL};
    open_with(f, "pause=50ms,min-heap=16m");
    assert_true(loam_add_root_callback(f->self, report_vm, &vm, 0));
    exercise(f, vm.table);
    vm.hidden = new_node(f, 3);
    assert_true(skipped_by_a_minor(f));
    assert_node(f, vm.table[APART / 2], 3);

    /* What was no root as a cycle began becomes one, though it is not written. */
    vm.size = SIZE / 2;
    loam_collect(f->self, LOAM_MINOR);
    begin_cycle_now(f);
    vm.size = SIZE;
    finish_cycle(f);
    assert_filled(f, vm.table, 2);
    close_heap(f);
    munmap(vm.table, SIZE);
}

/* It reads upwards, and the references go down to the pages that it has passed. */
static void references_may_move_behind_a_cycle(struct fixture *f) {
    node **table = new_table();
    open_with_range(f, table, 0);
    table[SLOTS - 1] = new_list(f, 10);
    settle(f);
    begin_cycle_now(f);
    const struct vec *unread = &f->heap->roots.watches.unread;
    while (VEC_AT(unread, struct watch, 0).pages.low == (char *)table) loam_step(f->self, 1);
    assert_int_equal(unread->count, 1);
    table[0] = table[SLOTS - 1];
    table[SLOTS - 1] = NULL;
    finish_cycle(f);
    assert_list(f, table[0], 10);
    close_heap(f);
    munmap(table, SIZE);
}

static void a_range_may_be_unreadable_between_stops(struct fixture *f) {
    node **table = new_table();
    open_with_range(f, table, 0);
    fill(f, table, 1);
    settle(f);
    begin_cycle_now(f);
    mprotect(table, SIZE, PROT_NONE);
    while (cycle_state(&f->heap->cycle) == CYCLE_ROOTS) loam_step(f->self, 1);
    mprotect(table, SIZE, PROT_READ | PROT_WRITE);
    finish_cycle(f);
    assert_filled(f, table, 1);
    close_heap(f);
    munmap(table, SIZE);
}

static void overlapping_ranges_each_see_the_writes(struct fixture *f) {
    node **table = new_table();
    open_with_range(f, table, 0);
    assert_true(loam_add_roots(f->self, table + 1, SIZE / 2, LOAM_CONSERVATIVE));
    assert_true(loam_add_roots(f->self, table + SLOTS / 4, SIZE / 2, 0));
    for (intptr_t round = 0; round < 4; round++) assert_young_are_kept(f, table, round);
    assert_true(skipped_by_a_minor(f));
    begin_cycle_now(f);
    finish_cycle(f);
    assert_filled(f, table, 3);
    close_heap(f);
    munmap(table, SIZE);
}

static void write_through_an_alias(struct fixture *f, int sharing) {
    node **table = new_table();
    open_with_range(f, table, 0);
    settle(f);
    int file = memfd_create("roots", 0);
    assert_int_equal(ftruncate(file, (off_t)SIZE), 0);
    node **alias = map_at(NULL, MAP_SHARED, file);
    map_at(table, sharing | MAP_FIXED, file);
    for (intptr_t round = 0; round < 40; round++) assert_young_are_kept(f, alias, round);
    close_heap(f);
    munmap(table, SIZE);
    munmap(alias, SIZE);
    close(file);
}

static void shared_memory_is_always_scanned(struct fixture *f) {
    write_through_an_alias(f, MAP_SHARED);
}

static void so_is_a_private_mapping_of_a_file(struct fixture *f) {
    write_through_an_alias(f, MAP_PRIVATE);
}

static void and_one_that_takes_the_place_of_a_library(struct fixture *f) {
    open_with(f, "pause=50ms,min-heap=16m,statics=on");
    void *library = dlopen(PLUGINS "large.so", RTLD_NOW);
    assert_non_null(library);
    void *place = (void *)round_down((uintptr_t)dlsym(library, "plugin_table"), os_page_size());
    int file = memfd_create("roots", 0);
    assert_int_equal(ftruncate(file, (off_t)SIZE), 0);
    node **alias = map_at(NULL, MAP_SHARED, file);
    settle(f);
    dlclose(library);
    bool is_gone = msync(place, SIZE, MS_ASYNC) != 0; /* musl unloads nothing */
    if (is_gone) {
        node **table = map_at(place, MAP_PRIVATE | MAP_FIXED_NOREPLACE, file);
        assert_true(loam_add_roots(f->self, table, SIZE, LOAM_CONSERVATIVE));
        for (intptr_t round = 0; round < 40; round++) assert_young_are_kept(f, alias, round);
        close_heap(f);
        munmap(table, SIZE);
    }
    munmap(alias, SIZE);
    close(file);
    if (!is_gone) skip();
}

/* The second is only part of its mapping, which has to stay in one piece. */
static void one_range_may_be_moved_over_another(struct fixture *f) {
    node **table = new_table(), **other = new_table();
    open_with_range(f, table, 0);
    assert_true(loam_add_roots(f->self, other + SLOTS / 4, SIZE / 2, 0));
    for (int i = 0; i < 2; i++) settle(f);
    fill(f, other, 1);
    assert_true(loam_remove_roots(f->self, other + SLOTS / 4));
    assert_ptr_equal(mremap(other, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, table), table);
    loam_collect(f->self, LOAM_MINOR);
    assert_filled(f, table, 1);
    exercise(f, table);
    close_heap(f);
    munmap(table, SIZE);
}

static void two_heaps_do_not_take_the_writes_from_each_other(struct fixture *f) {
    node **table = new_table();
    struct fixture second = {.collector = f->collector};
    open_with_range(f, table, LOAM_CONSERVATIVE);
    open_with_range(&second, table, LOAM_CONSERVATIVE);
    settle(f);
    for (intptr_t round = 0; round < 20; round++) {
        fill(f, table, round);
        table[1] = new_node(&second, round);
        loam_collect(second.self, LOAM_MINOR);
        assert_true(skipped_by_a_minor(f));
        assert_filled(f, table, round);
        assert_node(&second, table[1], round);
    }
    close_heap(&second);
    close_heap(f);
    munmap(table, SIZE);
}

static int collect_in_child(void *f) {
    in_program[APART] = new_node(f, 7);
    for (int i = 0; i < 3; i++) skipped_by_a_minor(f);
    return !loam_base(((struct fixture *)f)->heap, in_program[APART]);
}

static void a_fork_or_a_closed_descriptor_loses_no_write(struct fixture *f) {
    open_with_range(f, in_program, LOAM_CONSERVATIVE);
    settle(f);
    fill(f, in_program, 1);
    assert_int_equal(status_of_child(collect_in_child, f), 0);
    assert_true(skipped_by_a_minor(f));
    assert_filled(f, in_program, 1);
    close(f->heap->roots.watches.record.faults.descriptor);
    assert_young_are_kept(f, in_program, 2);
    exercise(f, in_program);
}

static void a_range_that_is_written_all_over_is_left_alone(struct fixture *f) {
    enum { ROUNDS = 64 };
    node **table = new_table();
    open_with_range(f, table, 0);
    unsigned protections = 0;
    for (intptr_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 1; i < SLOTS; i += PAGE / sizeof(node *)) table[i] = NULL;
        assert_young_are_kept(f, table, round);
        protections += VEC_AT(&f->heap->roots.watches.all, struct watch, 0).armed;
    }
    assert_in_range(protections, 1, ROUNDS / 8);
    settle(f);
    close_heap(f);
    munmap(table, SIZE);
}

int main(void) {
    static const struct test tests[] = {
        TEST(ranges_are_skipped, STEPS),
        TEST(the_data_of_the_program_is_skipped, STEPS),
        TEST(the_data_of_a_library_is_skipped, STEPS),
        TEST_UNDER(nothing_is_watched_unless_short_pauses_are_wanted, "adaptive"),
        TEST_UNDER(a_callback_may_write_its_range_and_change_its_size, "incremental"),
        TEST_UNDER(references_may_move_behind_a_cycle, "incremental"),
        TEST_UNDER(a_range_may_be_unreadable_between_stops, "incremental"),
        TEST_UNDER(overlapping_ranges_each_see_the_writes, "incremental"),
        TEST_UNDER(shared_memory_is_always_scanned, "incremental"),
        TEST_UNDER(so_is_a_private_mapping_of_a_file, "incremental"),
        TEST_UNDER(and_one_that_takes_the_place_of_a_library, "incremental"),
        TEST_UNDER(one_range_may_be_moved_over_another, "incremental"),
        TEST_UNDER(two_heaps_do_not_take_the_writes_from_each_other, "incremental"),
        TEST_UNDER(a_fork_or_a_closed_descriptor_loses_no_write, "incremental"),
        TEST_UNDER(a_range_that_is_written_all_over_is_left_alone, "incremental"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
