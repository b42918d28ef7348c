/* The drop-in as a guest in its process: descriptors, threads, forks, the loader and longjmp(). */
#include "isolate.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gc/gc_mark.h>
#include <link.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* From here on these names are glibc's. */
#undef pthread_create
#undef pthread_join
#undef pthread_exit
#undef dlopen

enum {
    PATIENCE = 60, /* seconds, after which a test that hangs is killed */
    WIDTH = 200000,
};

static void **volatile live;
static size_t finalized;

static void make_live_heap(int kind) {
    live = GC_MALLOC(WIDTH * sizeof *live);
    for (size_t i = 0; i < WIDTH; i++) live[i] = GC_generic_malloc(32, kind);
}

enum { NORMAL_KIND = 1 };

/* ---- Finalizers ---- */

static void close_file(void *object, void *data) {
    (void)data;
    assert_int_equal(close(*(int *)object), 0);
}

static int *open_file(void) {
    int *file = GC_MALLOC_ATOMIC(sizeof *file);
    *file = open("/dev/null", O_RDONLY);
    assert_true(*file >= 0);
    GC_register_finalizer(file, close_file, NULL, NULL, NULL);
    return file;
}

static struct files {
    rlim_t limit, held;
    bool beside_a_live_heap;
} files;

static void open_many(void) {
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.limit, files.limit}), 0);
    GC_INIT();
    if (files.beside_a_live_heap) make_live_heap(NORMAL_KIND);
    int **held = GC_MALLOC_UNCOLLECTABLE((files.held + 1) * sizeof *held);
    for (rlim_t i = 0; i < files.held; i++) held[i] = open_file();
    GC_word before = GC_get_gc_no();
    for (rlim_t i = 0; i < 4 * files.limit; i++) open_file();
    assert_in_range(GC_get_gc_no() - before, 1, files.limit);
}

static void files_never_run_out(void) {
    static const struct files each[] = {{64, 0, false},    {256, 0, false},   {1024, 0, false},
                                        {256, 0, true},    {1024, 600, true}, {1024, 900, false},
                                        {1024, 960, false}};
    for (size_t i = 0; i < COUNT(each); i++) {
        files = each[i];
        assert_int_equal(status_of(open_many), 0);
    }
}

static void *return_at_once(void *arg) {
    return arg;
}

static void nor_in_a_loop_that_blocks(void) {
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}), 0);
    for (int i = 0; i < 2000; i++) GC_do_blocking(return_at_once, open_file());
}

static void count(void *object, void *data) {
    (void)object, (void)data;
    finalized++;
}

static GC_word collections_for_finalizers(GC_word bytes_each) {
    GC_set_allocd_bytes_per_finalizer(bytes_each);
    GC_gcollect();
    GC_word before = GC_get_gc_no();
    for (int i = 0; i < 20000; i++)
        GC_register_finalizer(GC_MALLOC_ATOMIC(16), count, NULL, NULL, NULL);
    return GC_get_gc_no() - before;
}

static void the_bytes_for_each_finalizer_set_the_rate(void) {
    GC_expand_hp(8 * MIB);
    assert_int_equal(collections_for_finalizers(0), 0);
    GC_word seldom = collections_for_finalizers(2000), often = collections_for_finalizers(40000);
    assert_in_range(seldom, 1, often / 4);
}

static void finalizers_that_stay_alive_bring_few_collections(void) {
    live = GC_MALLOC(WIDTH / 2 * sizeof *live);
    for (size_t i = 0; i < WIDTH / 2; i++)
        GC_register_finalizer(live[i] = GC_MALLOC_ATOMIC(16), count, NULL, NULL, NULL);
    assert_in_range(GC_get_gc_no(), 1, 32);
    assert_int_equal(finalized, 0);
}

static void free_buffer(void *object, void *data) {
    (void)data;
    GC_FREE(*(void **)object);
}

/* Only finalizers free the buffers, and each has to wait for the finalizer of its owner's owner. */
static void due_finalizers_run_before_an_allocation_fails(void) {
    GC_set_max_heap_size(16 * MIB);
    GC_set_allocd_bytes_per_finalizer(0);
    for (int i = 0; i < 60; i++) {
        void **owner = GC_MALLOC(sizeof *owner);
        assert_non_null(*owner = GC_MALLOC_ATOMIC_UNCOLLECTABLE(2 * MIB));
        GC_register_finalizer(owner, free_buffer, NULL, NULL, NULL);
        for (int depth = 0; depth < 12; depth++) {
            void **outer = GC_MALLOC(sizeof *outer);
            assert_non_null(outer);
            *outer = owner;
            GC_register_finalizer(owner = outer, count, NULL, NULL, NULL);
        }
    }
}

#define assert_no_memory(call) (errno = 0, assert_null(call), assert_int_equal(errno, ENOMEM))

static void a_failed_allocation_leaves_enomem(void) {
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_set_max_heap_size(16 * MIB);
    static const size_t sizes[] = {64 * MIB, SIZE_MAX / 2, SIZE_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_no_memory(GC_malloc(sizes[i]));
        assert_no_memory(GC_malloc_atomic(sizes[i]));
        assert_no_memory(GC_malloc_uncollectable(sizes[i]));
        assert_no_memory(GC_malloc_ignore_off_page(sizes[i]));
        assert_no_memory(GC_memalign(64, sizes[i]));
        assert_no_memory(GC_realloc(GC_malloc(16), sizes[i]));
    }
    for (void **next; (next = GC_malloc(1000)); live = next) *next = live;
    assert_no_memory(GC_malloc(1000));
}

static jmp_buf escape;

static void jump_out(void *object, void *data) {
    count(object, data);
    longjmp(escape, 1);
}

static void allocate_inside(void *object, void *data) {
    static bool inside;
    assert_false(inside);
    inside = true;
    count(object, data);
    GC_MALLOC_ATOMIC(MIB / 16);
    inside = false;
}

static NOINLINE void drop_finalizable(GC_finalization_proc fn) {
    for (int i = 0; i < N; i++) GC_register_finalizer(GC_MALLOC(16), fn, NULL, NULL, NULL);
}

static void finalizers_go_on_after_a_longjmp_and_do_not_nest(void) {
    static int tries;
    drop_finalizable(jump_out);
    if (!setjmp(escape)) GC_gcollect();
    while (tries++ < N) GC_MALLOC_ATOMIC(MIB / 16);
    assert_most(finalized);
    drop_finalizable(allocate_inside);
    finalized = 0;
    GC_gcollect();
    assert_in_range(finalized, N - N / 8, N + N / 8);
}

/* ---- Threads ---- */

static int thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    int entries = 0;
    for (const struct dirent *entry; (entry = readdir(tasks));) entries += entry->d_name[0] != '.';
    closedir(tasks);
    return entries;
}

static pthread_t lead;
static atomic_bool watching;
static atomic_size_t by_helpers, failed_writes;
static int sink;

/* The lead gives way until a helper has had a turn, so one processor is enough. */
static struct GC_ms_entry *mark_and_write(GC_word *object, struct GC_ms_entry *top,
                                          struct GC_ms_entry *limit, GC_word env) {
    (void)object, (void)limit, (void)env;
    if (!watching || by_helpers) return top;
    if (pthread_equal(pthread_self(), lead)) {
        usleep(1);
    } else {
        failed_writes += write(sink, "x", 1) != 1;
        by_helpers++;
    }
    return top;
}

/* The descriptor is newer than any helper that the first collections started. */
static void expect_help_in_marking(void) {
    make_live_heap(
        (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_and_write), 0), 0, 1));
    GC_gcollect();
    GC_gcollect();
    sink = open("/dev/null", O_WRONLY);
    lead = pthread_self();
    by_helpers = 0;
    watching = true;
    GC_gcollect();
    watching = false;
    assert_int_not_equal(by_helpers, 0);
    assert_int_equal(failed_writes, 0);
}

static void a_mark_procedure_on_a_helper_can_write(void) {
    unsetenv("LOAM_OPTIONS"); /* `verify` walks the heap alone, with nobody to give way to */
    GC_set_markers_count(2);
    GC_INIT();
    GC_start_mark_threads();
    expect_help_in_marking();
}

static int threads_at_first; /* an emulator has some of its own */

static bool has_processors;

/* For a child: its status says whether the system allows more than one marker. */
static void exit_with_markers(void) {
    GC_INIT();
    GC_start_mark_threads();
    _exit(GC_get_parallel() > 0);
}

/* Short pauses, which other runs of this file ask for, need a thread. */
static void use_the_defaults(void) {
    unsetenv("LOAM_OPTIONS");
    has_processors = status_of(exit_with_markers) != 0;
}

static void expect_no_more_threads(void *object, void *data) {
    count(object, data);
    assert_int_equal(thread_count(), threads_at_first);
}

static void stay_alone(void) {
    threads_at_first = thread_count();
    GC_INIT();
    for (int i = 0; i < 400000; i++) {
        void **cell = GC_MALLOC(48);
        *cell = live;
        live = cell;
        if (i % 4000) continue;
        GC_register_finalizer(GC_MALLOC(16), expect_no_more_threads, NULL, NULL, NULL);
        assert_int_equal(thread_count(), threads_at_first);
    }
    if (has_processors) expect_help_in_marking();
    GC_gcollect();
    assert_int_equal(thread_count(), threads_at_first);
    assert_int_not_equal(finalized, 0);
}

static void one_thread_stays_one_and_marks_in_parallel(void) {
    use_the_defaults();
    stay_alone();
}

static sem_t ready, go;

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore)) continue;
}

/* qemu 7.2 fails an assertion of its own when the child of a threaded process starts a thread. */
#ifndef EMULATED

static void *wait_for_ever(void *arg) {
    sem_post(&ready);
    for (;;) pause();
    return arg;
}

static void a_forked_child_has_one_thread(void) {
    use_the_defaults();
    GC_set_handle_fork(1);
    GC_INIT();
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, wait_for_ever, NULL), 0);
    wait_for(&ready);
    make_live_heap(NORMAL_KIND);
    GC_gcollect();
    GC_gcollect();
    assert_int_equal(status_of(stay_alone), 0);
}

#endif

static void *collect_a_live_heap(void *arg) {
    make_live_heap(NORMAL_KIND);
    GC_gcollect();
    GC_gcollect();
    return arg;
}

static void the_process_ends_with_its_last_thread(void) {
    alarm(PATIENCE);
    GC_set_markers_count(2);
    GC_INIT();
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, collect_a_live_heap, NULL), 0);
    collect_a_live_heap(NULL);
    pthread_exit(NULL);
}

/* ---- Forks ---- */

static void *collect_when_told(void *arg) {
    wait_for(&go);
    GC_gcollect();
    sem_post(&ready);
    return arg;
}

/* As when it waits for a mutex under which another thread allocates. */
static void wait_for_the_other_thread(void) {
    sem_post(&go);
    wait_for(&ready);
}

static void do_nothing(void) {}

static void a_fork_handler_of_the_programs_comes_before_the_lock(void) {
    alarm(PATIENCE);
    assert_int_equal(pthread_atfork(wait_for_the_other_thread, NULL, NULL), 0);
    GC_set_handle_fork(1);
    GC_INIT();
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, collect_when_told, NULL), 0);
    assert_int_equal(status_of(GC_gcollect), 0);
}

static void *hold_until_told(void *arg) {
    sem_post(&ready);
    wait_for(&go);
    return arg;
}

static void *hold_the_lock(void *arg) {
    return GC_call_with_alloc_lock(hold_until_told, arg);
}

static void a_fork_that_is_not_handled_takes_no_lock(void) {
    alarm(PATIENCE);
    GC_set_handle_fork(0);
    GC_INIT();
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, hold_the_lock, NULL), 0);
    wait_for(&ready);
    assert_int_equal(status_of(do_nothing), 0);
    sem_post(&go);
    assert_int_equal(GC_pthread_join(thread, NULL), 0);
    GC_gcollect();
}

static void *set_finalizers_for_ever(void *object) {
    sem_post(&ready);
    for (;;) GC_register_finalizer(object, count, NULL, NULL, NULL);
    return NULL;
}

static void register_once(void *object) {
    alarm(PATIENCE);
    GC_alloc_unlock();
    GC_register_finalizer(object, NULL, NULL, NULL, NULL);
    _exit(0);
}

static void the_lock_alone_makes_a_fork_safe(void) {
    GC_set_handle_fork(0);
    GC_INIT();
    void *object = GC_MALLOC_UNCOLLECTABLE(16);
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, set_finalizers_for_ever, object), 0);
    wait_for(&ready);
    for (int i = 0, status; i < 20; i++) {
        GC_alloc_lock();
        pid_t child = fork();
        if (!child) register_once(object);
        GC_alloc_unlock();
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
}

/* ---- The loader ---- */

static int stop_at_once(struct dl_phdr_info *library, size_t size, void *data) {
    (void)library, (void)size, (void)data;
    return 1;
}

/* It is no thread of the collector's, so it runs during a stop. */
static void *use_the_loader_when_told(void *arg) {
    for (;;) {
        wait_for(&go);
        dl_iterate_phdr(stop_at_once, NULL);
        sem_post(&ready);
    }
    return arg;
}

static unsigned starts, events, toggles;

static void on_start(void) {
    starts++;
    wait_for_the_other_thread();
}

static void on_event(GC_EventType event) {
    events |= 1U << event;
    wait_for_the_other_thread();
}

static GC_ToggleRefStatus on_toggle(void *object) {
    (void)object;
    toggles++;
    wait_for_the_other_thread();
    return GC_TOGGLE_REF_STRONG;
}

static void callbacks_run_without_the_loaders_lock(void) {
    alarm(PATIENCE);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, use_the_loader_when_told, NULL), 0);
    GC_set_toggleref_func(on_toggle);
    assert_int_equal(GC_toggleref_add(GC_MALLOC(16), 1), GC_SUCCESS);
    GC_set_start_callback(on_start);
    GC_set_on_collection_event(on_event);
    GC_gcollect();
    assert_true(starts && toggles);
    assert_true(events >> GC_EVENT_MARK_START & events >> GC_EVENT_END & 1);
}

static struct cell *volatile *in_library, *volatile *unscanned;
static GC_EventType moment;

static void move_into_library(GC_EventType event) {
    for (int i = 0; event == moment && i < N; i++) in_library[i] = unscanned[i];
}

static void an_event_callback_may_store_into_a_librarys_data(void) {
    static const GC_EventType moments[] = {GC_EVENT_START, GC_EVENT_PRE_STOP_WORLD,
                                           GC_EVENT_POST_STOP_WORLD, GC_EVENT_MARK_START};
    in_library = dlsym(dlopen(PLUGIN, RTLD_NOW), "plugin_slots");
    unscanned = calloc(N, sizeof(void *));
    assert_true(in_library && unscanned);
    for (size_t i = 0; i < COUNT(moments); i++) {
        GC_disable();
        fill(unscanned, N);
        GC_enable();
        moment = moments[i];
        GC_set_on_collection_event(move_into_library);
        GC_gcollect();
        GC_set_on_collection_event(NULL);
        churn();
        assert_int_equal(lost(in_library, N), 0);
    }
}

int main(void) {
    static const struct test tests[] = {
        ONLY_LOAM_UNSTARTED(files_never_run_out),
        ONLY_LOAM(nor_in_a_loop_that_blocks),
        ONLY_LOAM(the_bytes_for_each_finalizer_set_the_rate),
        ONLY_LOAM(finalizers_that_stay_alive_bring_few_collections),
        ONLY_LOAM(due_finalizers_run_before_an_allocation_fails),
        ONLY_LOAM(a_failed_allocation_leaves_enomem),
        ONLY_LOAM(finalizers_go_on_after_a_longjmp_and_do_not_nest),
        ONLY_LOAM_UNSTARTED(a_mark_procedure_on_a_helper_can_write),
        ONLY_LOAM_UNSTARTED(one_thread_stays_one_and_marks_in_parallel),
#ifndef EMULATED
        ONLY_LOAM_UNSTARTED(a_forked_child_has_one_thread),
#endif
        ONLY_LOAM_UNSTARTED(the_process_ends_with_its_last_thread),
        ONLY_LOAM_UNSTARTED(a_fork_handler_of_the_programs_comes_before_the_lock),
        CONTRACT_UNSTARTED(a_fork_that_is_not_handled_takes_no_lock),
        ONLY_LOAM_UNSTARTED(the_lock_alone_makes_a_fork_safe),
        CONTRACT(callbacks_run_without_the_loaders_lock),
        CONTRACT(an_event_callback_may_store_into_a_librarys_data),
    };
    sem_init(&ready, 0, 0);
    sem_init(&go, 0, 0);
    return run_isolated(tests, COUNT(tests));
}
