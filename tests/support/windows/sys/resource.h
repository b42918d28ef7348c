/* Windows has no such limits. tests/windows has the tests of its own. */
#pragma once

#include <stdint.h>

typedef uint64_t rlim_t;

struct rlimit {
    rlim_t rlim_cur, rlim_max;
};

enum { RLIMIT_CORE, RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_STACK };
#define RLIM_INFINITY UINT64_MAX

#define getrlimit(...) lacks("resource limits", __VA_ARGS__)
#define setrlimit(...) lacks("resource limits", __VA_ARGS__)
