#include "runtime/system_limits.h"

#include <errno.h>

#define SMALL_HEAP (4 * MIB) /* fits any machine */

/* Reading takes about 0.1 ms, which is little beside either of these. */
#define LEAST_GROWTH (16 * MIB)
#define SHELF_LIFE (250 * MILLISECOND)

#define BETWEEN_CLOCKS MIB

void system_limits_init(struct system_limits *limits) {
    *limits = (struct system_limits){.most = SIZE_MAX,
                                     .comfortable = SIZE_MAX,
                                     .cgroup = {SIZE_MAX, SIZE_MAX},
                                     .next_size = SMALL_HEAP,
                                     .next_time = NEVER};
}

bool system_limits_are_stale(struct system_limits *limits, const struct space *space, size_t more) {
    if (more > limits->next_size || space->used_bytes > limits->next_size - more) return true;
    if (limits->next_time == NEVER || space->allocated_bytes < limits->next_allocated) return false;
    limits->next_allocated = space->allocated_bytes + BETWEEN_CLOCKS;
    return os_now() >= limits->next_time;
}

/* The heap leaves a quarter of what it could map to the rest of the program, and to the collector's
 * own work. What it has mapped already it may use in any case. */
static size_t mappable(const struct space *space) {
    size_t left = os_data_left();
    if (!space->arena.reserved) left = min_size(left, os_address_space_left());
    if (left > space->reserved * 2) return SIZE_MAX;
    return max_size((space->extent + left) / 4 * 3, max_size(space->extent, SMALL_HEAP));
}

/* The rest of the process needs some of the system's memory too, and so do the tables. */
void system_limits_read(struct system_limits *limits, const struct space *space, size_t more) {
    int saved_errno = errno;
    os_cgroup_memory("", &limits->cgroup); /* or what was last known */
    size_t machine = os_machine_memory(), addresses = mappable(space);
    errno = saved_errno;
    limits->most = min_size(min_size(machine, limits->cgroup.hard) / 8 * 7, addresses);
    limits->comfortable = min_size(min_size(machine, limits->cgroup.soft) / 8 * 6, limits->most);

    /* A request that would not fit is always worth another look. */
    size_t size = space->used_bytes + min_size(more, limits->most);
    size = min_size(size + max_size(size / 4, LEAST_GROWTH), limits->most);
    limits->next_size = max_size(size, space->used_bytes);
    limits->next_time = os_now() + SHELF_LIFE;
}
