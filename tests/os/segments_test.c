/* The list of static data follows the loader, and holds still while it is in use. */
#include "helpers.h"
#include "os/linux/linux.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

static struct segments segments;
static int initialised = 1;
static int zeroed;
static int *const relocated = &zeroed;

static void count_call(void *calls) {
    ++*(int *)calls;
}

static const char *owner_of(const void *address) {
    int calls = 0;
    assert_true(os_hold_segments(&segments, &(bool){false}, count_call, &calls));
    assert_int_equal(calls, 1);
    VEC_FOREACH (struct segment, segment, &segments.data)
        if ((const char *)address >= segment->start && (const char *)address < segment->end)
            return segment->object;
    return NULL;
}

static void only_writable_data_is_listed(void **state) {
    (void)state;
    assert_string_equal(owner_of(&initialised), "");
    assert_string_equal(owner_of(&zeroed), "");
    assert_null(owner_of(&relocated));
    assert_null(owner_of("constant"));
}

static void assert_listed_until_closed(void *library) {
    assert_non_null(library);
    void *data = dlsym(library, "plugin_data");
    assert_non_null(owner_of(data));
    assert_string_equal(owner_of(data), PLUGINS "small.so");
    dlclose(library);
#ifdef __GLIBC__ /* musl unloads nothing */
    assert_null(owner_of(data));
#endif
}

static void a_library_is_listed_while_it_is_loaded(void **state) {
    (void)state;
    for (int round = 0; round < 2; round++) {
        assert_listed_until_closed(dlopen(PLUGINS "small.so", RTLD_NOW));
#ifdef __GLIBC__
        assert_listed_until_closed(dlmopen(LM_ID_NEWLM, PLUGINS "small.so", RTLD_NOW));
#endif
    }
}

static void *load_and_unload(void *done) {
    for (int i = 0; i < 200; i++) dlclose(dlopen(PLUGINS "small.so", RTLD_NOW));
    *(atomic_bool *)done = true;
    return NULL;
}

static void count_unreadable(void *count) {
    uintptr_t word;
    VEC_FOREACH (struct segment, segment, &segments.data) {
        void *last = (void *)round_down((uintptr_t)segment->end - 1, sizeof word);
        *(int *)count += !os_peek(&word, last, sizeof word);
    }
}

static void nothing_listed_is_unmapped_during_a_hold(void **state) {
    (void)state;
    atomic_bool done = false;
    pthread_t thread;
    int unreadable = 0;
    assert_int_equal(pthread_create(&thread, NULL, load_and_unload, &done), 0);
    /* The lock is not fair, so without a bound the other thread might never finish. */
    for (int i = 0; i < 5000 && !done; i++) {
        os_hold_segments(&segments, &(bool){false}, count_unreadable, &unreadable);
        sched_yield();
    }
    pthread_join(thread, NULL);
    assert_int_equal(unreadable, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_writable_data_is_listed),
        cmocka_unit_test(a_library_is_listed_while_it_is_loaded),
        cmocka_unit_test(nothing_listed_is_unmapped_during_a_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
