/* Every place where a thread can keep a pointer of its own is reported, and none faults. */
#include "helpers.h"
#include "os/linux/linux.h"
#include "search.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

typedef void keep_fn(uintptr_t value);

static _Thread_local volatile uintptr_t local;
static pthread_key_t key;
static pthread_barrier_t turn;

/* A thread that keeps a value and then waits. */
struct keeper {
    keep_fn *keep;
    uintptr_t value;
    pthread_t thread;
    void *self;
};

static uintptr_t new_value(void) {
    static uintptr_t last = 0x5ca1ab1e0000;
    return ++last;
}

static void *run_keeper(void *arg) {
    struct keeper *keeper = arg;
    keeper->self = os_tls_self();
    keeper->keep(keeper->value);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return NULL;
}

static void start_keeper(struct keeper *keeper, keep_fn *keep) {
    *keeper = (struct keeper){.keep = keep, .value = new_value()};
    pthread_barrier_init(&turn, NULL, 2);
    assert_int_equal(pthread_create(&keeper->thread, NULL, run_keeper, keeper), 0);
    pthread_barrier_wait(&turn);
}

static void end_keeper(struct keeper *keeper) {
    pthread_barrier_wait(&turn);
    pthread_join(keeper->thread, NULL);
    pthread_barrier_destroy(&turn);
}

static void assert_found_in_each_thread(keep_fn *keep) {
    uintptr_t value = new_value();
    assert_false(thread_holds(os_tls_self(), value));
    keep(value);
    assert_true(thread_holds(os_tls_self(), value));

    struct keeper keeper;
    start_keeper(&keeper, keep);
    assert_true(thread_holds(keeper.self, keeper.value));
    end_keeper(&keeper);
}

static keep_fn *keeper_in(void *library) {
    assert_non_null(library);
    return (keep_fn *)dlsym(library, "plugin_keep");
}

static void keep_in_variable(uintptr_t value) {
    local = value;
}

static void keep_in_key(uintptr_t value) {
    pthread_setspecific(key, (void *)value);
}

static void variables_are_found(void **state) {
    (void)state;
    assert_found_in_each_thread(keep_in_variable);
}

static void keys_are_found_up_to_the_last(void **state) {
    (void)state;
    pthread_key_t keys[1024];
    size_t count = 0;
    while (count < 1024 && pthread_key_create(&keys[count], NULL) == 0) count++;
    const size_t picks[] = {0, 32, count / 2, count - 1};
    for (size_t i = 0; i < sizeof picks / sizeof *picks; i++) {
        key = keys[picks[i]];
        assert_found_in_each_thread(keep_in_key);
    }
    while (count) pthread_key_delete(keys[--count]);
}

static void variables_of_loaded_libraries_are_found(void **state) {
    (void)state;
    const char *paths[] = {PLUGINS "small.so", PLUGINS "large.so",
#ifdef __GLIBC__
                           PLUGINS "spare.so"
#endif
    };
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        void *library = dlopen(paths[i], RTLD_NOW);
        assert_found_in_each_thread(keeper_in(library));
        dlclose(library);
    }
}

#ifdef __GLIBC__ /* musl has one namespace, and frees no block or vector */

static void variables_in_another_namespace_are_found(void **state) {
    (void)state;
    void *library = dlmopen(LM_ID_NEWLM, PLUGINS "small.so", RTLD_NOW);
    assert_found_in_each_thread(keeper_in(library));
    dlclose(library);
}

static void a_stale_block_of_a_smaller_module_does_not_fault(void **state) {
    (void)state;
    void *library = dlopen(PLUGINS "small.so", RTLD_NOW);
    struct keeper keeper;
    start_keeper(&keeper, keeper_in(library));
    dlclose(library);
    library = dlopen(PLUGINS "large.so", RTLD_NOW);
    /* Finding the value shows that the id was reused, and the short block read as a long one. */
    assert_true(thread_holds(keeper.self, keeper.value));
    end_keeper(&keeper);
    dlclose(library);
}

/* The second word of the thread control block on x86-64, and the first on aarch64. */
static char **vector_of_caller(void) {
#ifdef __x86_64__
    return (char **)__builtin_thread_pointer() + 1;
#else
    return __builtin_thread_pointer();
#endif
}

static char **keepers_vector;
static keep_fn *keep_in_library;

static void keep_and_show_vector(uintptr_t value) {
    keep_in_library(value);
    keepers_vector = vector_of_caller();
}

/* As when a thread is stopped on its way out of realloc(), and the old vector has been reused. */
static void a_vector_that_is_being_moved_is_found(void **state) {
    (void)state;
    /* With TLS descriptors, as on aarch64, glibc would put a small block in the static TLS. */
    void *library = dlopen(PLUGINS "large.so", RTLD_NOW);
    struct keeper keeper;
    keep_in_library = keeper_in(library);
    start_keeper(&keeper, keep_and_show_vector);
    char *moved = *keepers_vector, *reused[64] = {0}, *frames[] = {NULL, moved - 16, NULL};
    struct search search = {.thread = keeper.self,
                            .frames = {(char *)frames, (char *)(frames + 3)},
                            .value = keeper.value};
    *keepers_vector = (char *)&reused[2];
    bool found_blindly = thread_holds(keeper.self, keeper.value);
    os_hold_segments(&search.segments, &(bool){false}, search_thread, &search);
    *keepers_vector = moved;
    os_free_segments(&search.segments);
    end_keeper(&keeper);
    dlclose(library);
    assert_false(found_blindly);
    assert_true(search.found);
}

#endif

static void peeking_stops_at_an_unreadable_page(void **state) {
    (void)state;
    size_t page = os_page_size();
    char *pages = os_map(2 * page);
    mprotect(pages + page, page, PROT_NONE);
    uintptr_t *last = (uintptr_t *)(void *)(pages + page) - 1;
    *last = 42;
    uintptr_t copy[2] = {0};
    assert_true(os_peek(copy, last, sizeof *copy));
    assert_int_equal(copy[0], 42);
    assert_false(os_peek(copy, last, sizeof copy));
    os_unmap(pages, 2 * page);
    assert_false(os_peek(copy, last, sizeof *copy));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_are_found),
        cmocka_unit_test(keys_are_found_up_to_the_last),
        cmocka_unit_test(variables_of_loaded_libraries_are_found),
#ifdef __GLIBC__
        cmocka_unit_test(variables_in_another_namespace_are_found),
        cmocka_unit_test(a_stale_block_of_a_smaller_module_does_not_fault),
        cmocka_unit_test(a_vector_that_is_being_moved_is_found),
#endif
        cmocka_unit_test(peeking_stops_at_an_unreadable_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
