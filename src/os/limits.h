/* What the machine, the cgroup and the resource limits allow this process. These run when a heap is
 * made, so they are cheap, and use neither stdio nor malloc. */
#pragma once

#include <stddef.h>

/* Physical memory plus swap. */
size_t os_machine_memory(void);

/* The tightest memory limit of the process's cgroup (v1 or v2) and its ancestors, or SIZE_MAX. */
size_t os_cgroup_memory(void);

/* What RLIMIT_AS still lets the process map, or SIZE_MAX. */
size_t os_address_space_left(void);

/* What `ulimit -d` allows, or SIZE_MAX. Writable mappings count even if they are never touched. */
size_t os_data_limit(void);

/* How many threads can run at once, by affinity and by the cgroup's CPU quota. At least 1. */
unsigned os_processor_count(void);

/* The cgroup's limits, or SIZE_MAX, by the /proc and /sys that lie under the directory `root`. */
size_t os_cgroup_memory_under(const char *root);
size_t os_cgroup_processors_under(const char *root);
