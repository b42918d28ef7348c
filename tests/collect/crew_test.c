/* What the crew shares in a stop: copying, sliding and jobs. */
#include "runtime/heap.h"
#include "support/objects.h"

#include <sched.h>
#include <stdlib.h>

enum { SHARED_CELLS = 20000, HOLDERS = 4 };

typedef struct box {
    uintptr_t data;
    struct box *next;
} box;

/* Keeps a marker until another has come, so that the test is of the crew on any machine. */
struct meeting {
    int helper_came;
    bool is_open;
};

static void meet_in_callback(loam_tracer *tracer, void *object, size_t size, void *data) {
    struct meeting *meeting = data;
    const struct marker *marker = (struct marker *)tracer;
    trace_node(tracer, object, size, &(size_t){0});
    if (!meeting->is_open || tracer->visit_weak != marker_visit_weak ||
        !mode_is_shared(marker->view.mode))
        return;
    const struct crew *crew = marker->context;
    if (on_marking_thread) POKE(meeting->helper_came, 1);
    while (!PEEK(meeting->helper_came) &&
           (!PEEK(crew->hungry) || PEEK(crew->helpers[crew->most - 1].shelf.count)))
        sched_yield();
}

struct web {
    array *holders[HOLDERS];
    struct meeting meeting;
};

/* Every holder leads to the same boxes in the same order, so markers race for them. Every tenth
 * box has data that looks like a forwarding word. */
static void weave(struct fixture *f, struct web *web, const char *options) {
    open_exact(f, options);
    unsigned flags = LOAM_BARRIERED | LOAM_MOVABLE;
    loam_kind boxes = LOAM_KIND(f->heap, flags, box, next);
    loam_kind links = loam_kind_new_traced(f->heap, "link", flags, meet_in_callback, &web->meeting);
    assert_true(loam_add_roots(f->self, web->holders, sizeof web->holders, 0));
    for (int h = 0; h < HOLDERS; h++) web->holders[h] = new_array(f, SHARED_CELLS);
    box *each = NULL;
    LOAM_LOCAL(f->self, each);
    for (size_t i = 0; i < SHARED_CELLS; i++) {
        loam_alloc(f->self, boxes, sizeof(box)); /* a hole to slide into */
        each = loam_alloc(f->self, boxes, sizeof(box));
        each->data = i + (i % 10 ? 0 : FORWARDING_TAG + (uintptr_t)f->heap->space.start);
        LOAM_INIT(f->self, each, next, each);
        for (int h = 0; h < HOLDERS; h++) {
            node *link = new_node_of(f, links, (long)i);
            LOAM_INIT(f->self, link, next, (node *)(void *)((char *)each + (h % 2 ? 8 : 0)));
            LOAM_STORE(f->self, web->holders[h], at[i], link);
        }
    }
}

static void assert_woven(struct fixture *f, const struct web *web) {
    for (size_t i = 0; i < SHARED_CELLS; i++) {
        const box *each = (box *)((node *)web->holders[0]->at[i])->next;
        uintptr_t disguise = i % 10 ? 0 : FORWARDING_TAG + (uintptr_t)f->heap->space.start;
        assert_true(each->data == i + disguise && each->next == each);
        assert_ptr_equal(loam_base(f->heap, each), each);
        for (int h = 1; h < HOLDERS; h++)
            assert_ptr_equal(((node *)web->holders[h]->at[i])->next,
                             (char *)each + (h % 2 ? 8 : 0));
    }
}

static void move_together(struct fixture *f, const char *options) {
    struct web web = {0};
    weave(f, &web, options);
    loam_collect(f->self, LOAM_FULL); /* which shows that a crew will pay */
    uint64_t moved = stats_of(f).moved_bytes;
    for (size_t i = 0; i < SHARED_CELLS; i++) new_node(f, 0);
    web.meeting.is_open = true;
    assert_int_equal(survivors(f), HOLDERS + (HOLDERS + 1) * SHARED_CELLS);
    web.meeting.is_open = false;
    assert_true(web.meeting.helper_came);
    assert_true(stats_of(f).moved_bytes > moved || !f->heap->collector->copy_reserve);
    assert_woven(f, &web);
    collect_every_way(f);
    assert_woven(f, &web);
}

static void markers_that_race_for_a_cell_agree_on_its_place(struct fixture *f) {
    move_together(f, "markers=3");
}

static void they_agree_when_there_is_no_room_for_every_copy(struct fixture *f) {
    move_together(f, "markers=3,max-heap=5m");
}

/* Enough that its chain is cut into parts. */
static void the_parts_of_a_long_chain_slide_side_by_side(struct fixture *f) {
    enum { LENGTH = NODES_IN(7 * MIB) };
    open_exact(f, "markers=3,min-heap=32m");
    node *list = new_list(f, 2L * LENGTH);
    LOAM_LOCAL(f->self, list);
    loam_collect(f->self, LOAM_FULL);
    long value = LENGTH;
    for (node *each = list; each; each = each->next) {
        LOAM_STORE(f->self, each, next, each->next->next);
        each->value = value--;
    }
    loam_collect(f->self, LOAM_FULL);
    assert_list(f, list, LENGTH);
    assert_int_equal(f->heap->collection.crew.size, 2);
    assert_in_range(f->heap->space.used_bytes, 7 * MIB, 7 * MIB + 256 * KIB);
}

static void long_logs_and_root_ranges_are_shared(struct fixture *f) {
    enum { SLOTS = 1 << 19, STRIDE = 64 };
    open_exact(f, "markers=3,min-heap=64m,nursery=32m");
    struct crew *crew = &f->heap->collection.crew;
    bool shares = !f->heap->space.checker; /* which can be muted on only one thread */
    array *table = new_array(f, SLOTS);
    void **words = calloc(SLOTS, sizeof *words);
    assert_true(LOAM_GLOBAL(f->self, table));
    for (int i = 0; i < 2; i++) loam_collect(f->self, LOAM_FULL);
    crew_start(crew, &f->heap->space, MAX_MARKERS);
    for (size_t i = 0; i < SLOTS; i += STRIDE) /* too scattered for cards */
        LOAM_STORE(f->self, table, at[i * 4099 % SLOTS], new_node(f, (long)(i * 4099 % SLOTS)));
    loam_collect(f->self, LOAM_MINOR);
    if (!f->heap->collector->copy_reserve)
        assert_int_equal(crew->job_size >= SLOTS / STRIDE, shares);

    assert_true(loam_add_roots(f->self, words, SLOTS * sizeof *words, LOAM_CONSERVATIVE));
    for (size_t i = 0; i < SLOTS; i += STRIDE) words[i] = new_node(f, (long)i);
    crew->job_size = 0;
    loam_collect(f->self, LOAM_MINOR);
    assert_int_equal(crew->job_size != 0, shares);
    for (size_t i = 0; i < SLOTS; i += STRIDE) {
        assert_node(f, table->at[i], (long)i);
        assert_node(f, words[i], (long)i);
    }
    close_heap(f);
    free(words);
}

/* The C library keeps the values of later keys apart, and Loam reads those through a buffer. */
static void thread_data_is_scanned_while_it_is_there(struct fixture *f) {
    pthread_key_t keys[100];
    open_scanned(f, "markers=2");
    crew_start(&f->heap->collection.crew, &f->heap->space, MAX_MARKERS);
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_int_equal(pthread_key_create(&keys[i], NULL), 0);
        pthread_setspecific(keys[i], new_node(f, (long)i));
    }
    scrub_stack();
    loam_collect(f->self, LOAM_FULL);
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_node(f, pthread_getspecific(keys[i]), (long)i);
        pthread_key_delete(keys[i]);
    }
}

static void count_indices(struct marker *marker, size_t from, size_t to, void *counts) {
    (void)marker;
    for (size_t index = from; index < to; index++) ((char *)counts)[index]++;
}

static void a_job_does_each_index_once(struct fixture *f) {
    open_exact(f, "markers=4");
    struct collection *c = &f->heap->collection;
    char counts[1000] = {0};
    crew_start(&c->crew, &f->heap->space, MAX_MARKERS);
    for (size_t grain = 1; grain <= 100; grain++)
        crew_for_each(&c->crew, &c->marker, COUNT(counts), grain, count_indices, counts);
    for (size_t index = 0; index < COUNT(counts); index++) assert_int_equal(counts[index], 100);
}

static void *allocate_beside(void *arg) {
    struct fixture own = attach_to(arg);
    own.self->takes_left = INT32_MAX; /* or the clock would add turns, for a quiet heap's sake */
    uint64_t before = own.heap->world.acquisitions;
    churn(&own, 8 * MIB);
    return (void *)(uintptr_t)(own.heap->world.acquisitions - before);
}

static void threads_take_several_blocks_for_each_turn_of_the_lock(struct fixture *f) {
    open_exact(f, "min-heap=32m");
    uintptr_t turns = (uintptr_t)join_thread(f->self, start_thread(allocate_beside, f));
    assert_in_range(turns, 1, 8 * 6);
    assert_int_equal(survivors(f), 0);
    assert_int_equal(f->heap->space.used_bytes, 0);
}

static void *allocate_between_stops(void *arg) {
    struct fixture own = attach_to(arg);
    churn(&own, MIB);
    for (size_t bytes = 128 * KIB; bytes <= MIB; bytes += 16 * KIB) {
        loam_collect(own.self, LOAM_FULL);
        uint64_t before = own.heap->space.allocated_bytes;
        churn(&own, bytes);
        assert_in_range(own.heap->space.allocated_bytes - before, 0, bytes + bytes / 8 + 48 * KIB);
    }
    return NULL;
}

static void but_few_that_they_do_not_use(struct fixture *f) {
    open_exact(f, "min-heap=32m");
    join_thread(f->self, start_thread(allocate_between_stops, f));
}

int main(void) {
    static const struct test tests[] = {
        TEST(markers_that_race_for_a_cell_agree_on_its_place, COPIES),
        TEST_UNDER(markers_that_race_for_a_cell_agree_on_its_place, "compact"),
        TEST(they_agree_when_there_is_no_room_for_every_copy, COPIES),
        TEST_UNDER(the_parts_of_a_long_chain_slide_side_by_side, "compact"),
        TEST_UNDER(long_logs_and_root_ranges_are_shared, "incremental"),
        TEST_UNDER(long_logs_and_root_ranges_are_shared, "appel"),
        TEST(thread_data_is_scanned_while_it_is_there, DEFAULT),
        TEST(a_job_does_each_index_once, DEFAULT),
        TEST_UNDER(threads_take_several_blocks_for_each_turn_of_the_lock, "marksweep"),
        TEST_UNDER(but_few_that_they_do_not_use, "marksweep"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
