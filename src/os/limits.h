/* What the machine, the cgroup and the resource limits allow this process. These run inside an
 * allocation, so they take little stack, and use neither stdio nor malloc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In bytes, or SIZE_MAX. */
struct memory_limits {
    size_t soft; /* beyond this the process is throttled, or swapped out */
    size_t hard; /* beyond this it is killed */
};

/* Physical memory plus swap. */
size_t os_machine_memory(void);

/* The tightest limits of the process's cgroup (v1 or v2) and its ancestors, by the /proc and /sys
 * that lie under the directory `root`. False if there is no memory or descriptor to find out with.
 */
bool os_cgroup_memory(const char *root, struct memory_limits *limits);

/* The most that the process can use without being killed. */
static inline size_t os_memory_allowed(void) {
    struct memory_limits cgroup = {SIZE_MAX, SIZE_MAX};
    size_t machine = os_machine_memory();
    return os_cgroup_memory("", &cgroup) && cgroup.hard < machine ? cgroup.hard : machine;
}

/* The processors that the cgroup's quota amounts to, or SIZE_MAX. */
size_t os_cgroup_processors(const char *root);

/* What RLIMIT_AS still lets the process map, or SIZE_MAX. */
size_t os_address_space_left(void);

/* The same for RLIMIT_DATA, which counts writable mappings even if they are never touched. */
size_t os_data_left(void);

/* How many threads can run at once, by affinity and by the cgroup's CPU quota. At least 1. */
unsigned os_processor_count(void);

/* How many files the process may have open, and whether more than `count` seem to be. The second is
 * one quick system call. */
size_t os_file_limit(void);
bool os_open_files_exceed(size_t count);
