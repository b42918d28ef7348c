/* The ways to take part in marking that came after libgc 8.2.2. */
#include "isolate.h"

#include <gc/gc_gcj.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <semaphore.h>
#include <sys/mman.h>

/* Memory that the collector does not scan. */
static struct cell *volatile *unscanned(void) {
    return GC_malloc_atomic_uncollectable(N * sizeof(void *));
}

static void *object_marked_by(GC_mark_proc proc, size_t size) {
    GC_word descriptor = GC_MAKE_PROC(GC_new_proc(proc), 0);
    return GC_generic_malloc(size, (int)GC_new_kind(GC_new_free_list(), descriptor, 0, 1));
}

static struct cell *volatile *slots;
static void *volatile owner;

static void assert_all_kept(void) {
    fill(slots, N);
    for (int i = 0; i < N; i++) watch(i, slots[i]);
    churn();
    assert_int_equal(lost(slots, N), 0);
    assert_int_equal(count_dead(), 0);
}

/* ---- Ranges and descriptors ---- */

struct GC_ms_entry *push_by_old_name(GC_word descriptor, void *object, struct GC_ms_entry *top,
                                     struct GC_ms_entry *limit) __asm__("GC_custom_push_proc");

static struct GC_ms_entry *push_quarters(GC_word *object, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit, GC_word value) {
    (void)object, (void)value;
    void **all = (void **)slots;
    GC_word quarter = N / 4 * sizeof *all | GC_DS_LENGTH;
    top = GC_ms_push_all(all, all + N / 4, top, limit);
    top = GC_custom_push_range(all + N / 4, all + N / 2, top, limit);
    top = GC_ms_push_obj_descr(all + N / 2, quarter, top, limit);
    return push_by_old_name(quarter, all + 3 * N / 4, top, limit);
}

static void a_procedure_pushes_ranges_and_descriptors(void) {
    slots = unscanned();
    memset((void *)slots, 0, N * sizeof *slots);
    owner = object_marked_by(push_quarters, 16);
    assert_all_kept();
}

enum { STEPS = 200000 }; /* more nested calls than a stack holds */

static unsigned stepper;

static struct GC_ms_entry *push_a_step(GC_word *object, struct GC_ms_entry *top,
                                       struct GC_ms_entry *limit, GC_word step) {
    if (step >= STEPS - N) top = GC_MARK_AND_PUSH(slots[STEPS - 1 - step], top, limit, NULL);
    if (step + 1 == STEPS) return top;
    return GC_ms_push_obj_descr(object, GC_MAKE_PROC(stepper, step + 1), top, limit);
}

static void a_procedure_may_push_itself_without_end(void) {
    slots = memset((void *)unscanned(), 0, N * sizeof *slots);
    stepper = GC_new_proc(push_a_step);
    owner =
        GC_generic_malloc(16, (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(stepper, 0), 0, 1));
    GC_start_mark_threads();
    assert_all_kept();
}

static struct GC_ms_entry *push_each(GC_word *object, struct GC_ms_entry *top,
                                     struct GC_ms_entry *limit, GC_word is_one) {
    if (is_one) return GC_MARK_AND_PUSH((void *)*object, top, limit, NULL);
    for (int i = 0; i < N / 2; i++)
        top = GC_ms_push_obj_descr(object + i, GC_MAKE_PROC(stepper, 1), top, limit);
    return top;
}

static GC_push_other_roots_proc earlier;

static void push_described_roots(void) {
    earlier();
    GC_push_obj_descr((void *)slots, GC_MAKE_PROC(stepper, 0));
    GC_push_proc(N / 2 * sizeof *slots | GC_DS_LENGTH, (void *)(slots + N / 2));
}

static void roots_are_pushed_by_descriptor(void) {
    slots = memset((void *)unscanned(), 0, N * sizeof *slots);
    stepper = GC_new_proc(push_each);
    earlier = GC_get_push_other_roots();
    GC_set_push_other_roots(push_described_roots);
    assert_all_kept();
}

static void a_type_may_hold_its_descriptor_anywhere(void) {
    static const GC_word type[] = {0, 0, 0, (N + 1) * sizeof(void *) | GC_DS_LENGTH};
    GC_init_gcj_malloc_mp(0, NULL, 3 * sizeof *type);
    owner = GC_gcj_malloc((N + 1) * sizeof(void *), (void *)type);
    slots = (struct cell *volatile *)owner + 1;
    assert_all_kept();
}

/* ---- Stacks ---- */

static struct {
    void **low, **high;
    unsigned hint;
} parts[2];
static size_t part_count;
static bool saw_object;

static void note_part(void **low, void **high, void *hidden, unsigned hint) {
    assert_in_range(part_count, 0, 1);
    parts[part_count++] = (__typeof__(*parts)){low, high, hint};
    saw_object |=
        (void **)GC_REVEAL_POINTER(hidden) >= low && (void **)GC_REVEAL_POINTER(hidden) < high;
}

static void the_program_is_shown_its_stack(void) {
    struct GC_stack_base base;
    void **cold = __builtin_frame_address(0);
    assert_int_equal(GC_get_stack_base(&base), GC_SUCCESS);
    GC_custom_push_regs_and_stack(note_part, (void *)GC_HIDE_POINTER(cold), &base, cold);
    assert_true(saw_object && part_count == 2 && parts[0].low < cold);
    assert_true(parts[0].high == cold && parts[0].hint == GC_CUSTOM_PUSH_HINT_EAGER);
    assert_true(parts[1].low == cold && parts[1].high == base.mem_base && !parts[1].hint);
    part_count = 0;
    GC_custom_push_regs_and_stack(note_part, NULL, &base, NULL);
    assert_true(part_count == 1 && parts[0].high == base.mem_base && parts[0].hint);
    assert_false(GC_is_init_called());
}

static void *other;
static sem_t started, finished;
static int corrections, of_other;
static void *correction;

static void correct(void **stack_pointer, void *thread) {
    corrections++;
    if (thread != other) return;
    of_other += *stack_pointer != NULL;
    *stack_pointer = correction;
}

static void *wait_on_declared_stack(void *top) {
    if (top) GC_set_stackbottom(NULL, &(struct GC_stack_base){top});
    sem_post(&started);
    while (sem_wait(&finished) != 0) continue;
    return NULL;
}

static void start_other(void *declared_top) {
    sem_init(&started, 0, 0);
    sem_init(&finished, 0, 0);
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, wait_on_declared_stack, declared_top), 0);
    other = id_in_callbacks(thread);
    while (sem_wait(&started) != 0) continue;
    GC_set_sp_corrector(correct);
    assert_true(GC_get_sp_corrector() == correct);
}

static void a_corrected_stack_pointer_adds_roots(void) {
    slots = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    correction = (void *)slots;
    start_other((void *)(slots + N));
    GC_word before = GC_get_gc_no();
    assert_all_kept();
    assert_in_range(of_other, 1, GC_get_gc_no() - before); /* some collections scan no stack */
    int so_far = of_other;
    GC_gcollect();
    assert_int_equal(of_other, so_far + 1);
    assert_int_equal(corrections, 2 * of_other);
    GC_set_sp_corrector(NULL);
    GC_gcollect();
    assert_most(count_dead());
}

/* Nix gives the lowest address of the thread's stack, most of which may not be there. */
static void correct_to_lowest(void **stack_pointer, void *thread) {
    (void)thread;
    corrections++;
    *stack_pointer = correction;
}

static void a_correction_to_unmapped_memory_is_not_read(void) {
    pthread_attr_t attributes;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &correction, &size);
    GC_set_sp_corrector(correct_to_lowest);
    struct cell *volatile on_stack[N];
    slots = on_stack;
    assert_all_kept();
    correction = NULL;
    assert_all_kept();
    assert_true(corrections >= 2);
    slots = NULL;
}

/* ---- When the mark stack is empty ---- */

static struct ephemeron { void *key, *value; } * table;

static struct GC_ms_entry *push_values(struct GC_ms_entry *top, struct GC_ms_entry *limit) {
    for (int i = N; i-- > 0;) /* backwards, so that a chain takes a call for each link */
        if (table[i].key && GC_is_marked(table[i].key))
            top = GC_MARK_AND_PUSH(table[i].value, top, limit, NULL);
    return top;
}

/* Each value is the next key. They hold no pointers, so marking one puts nothing on a stack. */
static NOINLINE void make_chain(void) {
    table = calloc(N, sizeof *table);
    GC_set_on_mark_stack_empty(push_values);
    void *key = owner = GC_malloc_atomic(16);
    for (int i = 0; i < N; i++) {
        void *value = GC_malloc_atomic(16);
        table[i] = (struct ephemeron){key, value};
        watch(i, key = value);
    }
}

static NOINLINE void unchain(void) {
    for (int i = 0; i < N; i++) table[i].key = table[i].value;
    owner = NULL;
}

static void ephemerons_can_be_built_on_the_empty_stack(void) {
    make_chain();
    assert_true(GC_get_on_mark_stack_empty() == push_values);
    churn();
    assert_int_equal(count_dead(), 0);
    unchain();
    GC_gcollect();
    assert_most(count_dead());
}

static void ephemerons_last_through_incremental_cycles(void) {
    GC_enable_incremental();
    make_chain();
    static void **volatile ring[1 << 16];
    for (size_t i = 0; i < 12 * COUNT(ring); i++) ring[i % COUNT(ring)] = GC_malloc(200);
    assert_int_equal(count_dead(), 0);
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM(a_procedure_pushes_ranges_and_descriptors),
        ONLY_LOAM(a_procedure_may_push_itself_without_end),
        ONLY_LOAM(roots_are_pushed_by_descriptor),
        ONLY_LOAM(a_type_may_hold_its_descriptor_anywhere),
        ONLY_LOAM_UNSTARTED(the_program_is_shown_its_stack),
        ONLY_LOAM(a_corrected_stack_pointer_adds_roots),
        ONLY_LOAM(a_correction_to_unmapped_memory_is_not_read),
        ONLY_LOAM(ephemerons_can_be_built_on_the_empty_stack),
        ONLY_LOAM(ephemerons_last_through_incremental_cycles),
    };
    return run_isolated(tests, COUNT(tests));
}
