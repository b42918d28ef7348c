/* Loam beside the dynamic loader: its lock, and the program's pending dlerror(). */
#include "runtime/heap.h"
#undef KIB
#undef MIB
#include "support/objects.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

enum { LENGTH = 500 };

static struct fixture *shared;
static node *in_program;
static node **in_library;
static int turn;

static NOINLINE void fill_static_data(struct fixture *f) {
    in_program = new_list(f, LENGTH);
    *in_library = new_list(f, LENGTH);
}

/* The library is loaded after the last collection, so no list of Loam's has it. */
static void *open_with_library(struct fixture *f) {
    open_scanned(f, "");
    loam_collect(f->self, LOAM_FULL);
    void *library = dlopen(PLUGIN, RTLD_NOW);
    in_library = dlsym(library, "plugin_data");
    fill_static_data(f);
    scrub_stack();
    shared = f;
    turn = 0;
    return library;
}

static void assert_static_data(struct fixture *f) {
    assert_list(f, in_program, LENGTH);
    assert_list(f, *in_library, LENGTH);
}

/* ---- The first test, since the first heap of a process has the most to look up ---- */

static void a_pending_dlerror_is_kept(struct fixture *f) {
#ifdef __GLIBC__
    void *isolated = dlmopen(LM_ID_NEWLM, PLUGIN, RTLD_NOW);
#else
    void *isolated = dlopen(PLUGIN, RTLD_NOW);
#endif
    assert_non_null(isolated);
    assert_null(dlopen("libnowhere.so", RTLD_NOW));
    open_scanned(f, "sites=1b");
    new_node(f, 1);
    loam_collect(f->self, LOAM_FULL);
    const char *error = dlerror();
    assert_non_null(error);
    assert_mentions(error, "libnowhere.so");
    dlclose(isolated);
    loam_collect(f->self, LOAM_FULL);
    assert_null(dlerror());
}

/* ---- Using the heap under the loader's lock ---- */

/* It has the heap lock before the other thread goes on. */
static void *collect_against_the_lock(void *unused) {
    struct fixture own = attach_to(shared);
    await_turn(&turn, 1);
    loam_collect(own.self, LOAM_FULL);
    return unused;
}

static void notice_start(struct observer *observer, enum phase phase, struct marker *marker) {
    (void)observer, (void)marker;
    if (phase == PHASE_START) pass_turn(&turn, 2);
}

static int allocate_in_callback(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)object, (void)size, (void)unused;
    pass_turn(&turn, 1);
    await_turn(&turn, 2);
    struct fixture own = attach_to(shared);
    assert_non_null(loam_alloc(own.self, LOAM_BYTES, MIB));
    assert_static_data(&own);
    collect_every_way(&own);
    return 1;
}

static void *list_objects(void *unused) {
    dl_iterate_phdr(allocate_in_callback, NULL);
    return unused;
}

static void a_callback_of_the_loader_may_allocate_while_another_thread_collects(struct fixture *f) {
    for (int attached = 0; attached <= 1; attached++) {
        void *library = open_with_library(f);
        static struct observer observer = {.notice = notice_start};
        SLIST_INSERT_HEAD(&f->heap->observers, &observer, link);
        pthread_t collector = start_thread(collect_against_the_lock, NULL);
        if (attached)
            list_objects(NULL);
        else
            join_thread(f->self, start_thread(list_objects, NULL));
        join_thread(f->self, collector);
        assert_static_data(f);
        dlclose(library);
    }
}

/* ---- Starting threads under it, while dlopen() waits for it ---- */

#if defined __GLIBC__ && __GLIBC_MINOR__ >= 35
static void *load_in_turn(void *unused) {
    (void)unused;
    await_turn(&turn, 1);
    return dlopen(PLUGIN, RTLD_NOW);
}

static void do_nothing(void *unused) {
    (void)unused;
}

static int mark_in_callback(struct dl_phdr_info *object, size_t size, void *f) {
    (void)object, (void)size;
    struct os_thread thread;
    pass_turn(&turn, 1);
    while (os_start_thread(&thread, "probe", do_nothing, NULL)) os_join_thread(&thread);
    start_cycle(f);
    finish_cycle(f);
    return thread.declined;
}

static void a_thread_that_would_wait_for_the_loader_is_started_later(struct fixture *f) {
    open_scanned(f, "");
    turn = 0;
    pthread_t loader = start_thread(load_in_turn, NULL);
    assert_true(dl_iterate_phdr(mark_in_callback, f));
    assert_false(f->heap->pacer.has_thread);
    dlclose(join_thread(f->self, loader));
    start_cycle(f);
    assert_true(f->heap->pacer.has_thread);
}
#endif

/* ---- Forking under it ---- */

static int collect_in_child(void *f) {
    collect_every_way(f);
    assert_static_data(f);
    _exit(0); /* a leak checker would wait for the lock */
}

static int hold_for_a_turn(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)object, (void)size, (void)unused;
    pass_turn(&turn, 1);
    await_turn(&turn, 2);
    return 1;
}

static void *hold_the_lock(void *unused) {
    dl_iterate_phdr(hold_for_a_turn, NULL);
    return unused;
}

static int fork_in_callback(struct dl_phdr_info *object, size_t size, void *f) {
    (void)object, (void)size;
    return status_of_child(collect_in_child, f) == 0 ? 1 : -1;
}

static void a_child_collects_though_the_loaders_lock_was_held_at_the_fork(struct fixture *f) {
    need_threads_across_fork();
    void *library = open_with_library(f);
    pthread_t holder = start_thread(hold_the_lock, NULL);
    await_turn(&turn, 1);
    int status = status_of_child(collect_in_child, f);
    pass_turn(&turn, 2);
    join_thread(f->self, holder);
    assert_int_equal(status, 0);
    assert_int_equal(dl_iterate_phdr(fork_in_callback, f), 1);
    dlclose(library);
}

/* ---- Loading a library between the listing and the stop, which glibc's lock rules out ---- */

#ifndef __GLIBC__
static node **out_of_sight;

static bool load_and_hand_over(const struct segment *segment) {
    (void)segment;
    if (!*out_of_sight) return true;
    in_library = dlsym(dlopen(LATE_PLUGIN, RTLD_NOW), "plugin_data");
    *in_library = *out_of_sight;
    *out_of_sight = NULL;
    return true;
}

static NOINLINE void fill_out_of_sight(struct fixture *f) {
    *out_of_sight = new_list(f, LENGTH);
}

static void a_library_that_comes_just_before_a_stop_is_a_root(struct fixture *f) {
    open_scanned(f, "stacks=off");
    out_of_sight = calloc(1, sizeof(node *));
    fill_out_of_sight(f);
    f->heap->roots.is_scanned = load_and_hand_over;
    loam_collect(f->self, LOAM_FULL);
    for (int i = 0; i < 4 * LENGTH; i++) new_node(f, -1);
    assert_list(f, *in_library, LENGTH);
    free(out_of_sight);
}
#endif

int main(void) {
    static const struct test tests[] = {
        TEST(a_pending_dlerror_is_kept, DEFAULT),
        TEST(a_callback_of_the_loader_may_allocate_while_another_thread_collects, ANY),
        TEST(a_child_collects_though_the_loaders_lock_was_held_at_the_fork, ANY),
#if defined __GLIBC__ && __GLIBC_MINOR__ >= 35
        TEST_UNDER(a_thread_that_would_wait_for_the_loader_is_started_later, "concurrent"),
#endif
#ifndef __GLIBC__
        TEST(a_library_that_comes_just_before_a_stop_is_a_root, DEFAULT),
#endif
    };
    return run_under_collectors(tests, COUNT(tests));
}
