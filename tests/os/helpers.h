/* What the tests of src/os share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static inline void assert_true_in_child(bool (*check)(void)) {
    pid_t child = fork();
    if (child == 0) _exit(!check());
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* Sets a soft limit, and returns what it was. */
static inline rlim_t set_limit(int resource, rlim_t value) {
    struct rlimit limit;
    assert_int_equal(getrlimit(resource, &limit), 0);
    assert_int_equal(setrlimit(resource, &(struct rlimit){value, limit.rlim_max}), 0);
    return limit.rlim_cur;
}
