/* Holds the list of loaded objects still. glibc holds one recursive lock while dl_iterate_phdr()
 * runs, while dlopen() lists an object that it has mapped, and while dlclose() unmaps and unlists
 * one. So inside a callback the lists stay true, in every namespace. */
#include "os/linux/glibc/glibc.h"

#include <dlfcn.h>

/* <link.h> has r_debug_extended from glibc 2.35, and <dlfcn.h> has RTLD_DI_PHDR from 2.36. */
struct namespace {
    struct r_debug debug;
    const struct namespace *next; /* only if debug.r_version is at least 2 */
};
enum { DLINFO_HEADERS = 11 };

struct hold {
    struct segments *segments;
    void (*fn)(void *);
    void *arg;
    bool ran;
};

int libc_each_object(object_fn *visit, void *arg) {
    return dl_iterate_phdr(visit, arg);
}

/* An object that the loader cannot describe is left out, or is a failure if it is `needed`. */
static bool add_mapped(struct segments *segments, struct link_map *map, bool needed) {
    /* A fork may have come between the unmapping of an object and its leaving the list. */
    if (map->l_ld && !os_can_read((uintptr_t)map->l_ld)) return true;
    struct dl_phdr_info object = {.dlpi_addr = map->l_addr, .dlpi_name = map->l_name};
    void *pending = os_set_dlerror_aside();
    int headers = dlinfo(map, DLINFO_HEADERS, (void *)&object.dlpi_phdr);
    if (headers > 0) dlinfo(map, RTLD_DI_TLS_MODID, &object.dlpi_tls_modid);
    os_put_dlerror_back(pending);
    if (headers <= 0) return !needed;
    object.dlpi_phnum = (Elf64_Half)headers;
    return segments_add(segments, &object);
}

/* dl_iterate_phdr() hides what dlmopen() has loaded, but the loader lists it for debuggers. */
static const struct namespace *first_namespace(const struct dl_phdr_info *program) {
    return (const struct namespace *)debuggers_list(program);
}

/* Counts the objects in later namespaces, and adds them to `segments` unless that is NULL. Returns
 * SIZE_MAX if there is no memory. The loads pair with the loader's release stores. */
static size_t walk_isolated(const struct namespace *space, struct segments *segments) {
    if (!space || __atomic_load_n(&space->debug.r_version, __ATOMIC_ACQUIRE) < 2) return 0;
    size_t count = 0;
    while ((space = __atomic_load_n(&space->next, __ATOMIC_ACQUIRE))) {
        struct link_map *map = __atomic_load_n(&space->debug.r_map, __ATOMIC_ACQUIRE);
        for (; map; map = map->l_next, count++)
            if (segments && !add_mapped(segments, map, false)) return SIZE_MAX;
    }
    return count;
}

static bool refresh(struct segments *segments, const struct dl_phdr_info *program) {
    /* A new namespace shows its objects a moment after they are counted as loaded. */
    const struct namespace *spaces = first_namespace(program);
    if (segments->loads && segments->loads == program->dlpi_adds &&
        segments->unloads == program->dlpi_subs &&
        segments->isolated == walk_isolated(spaces, NULL))
        return true;
    segments_clear(segments);
    if (!segments_add_listed(segments)) return false;
    segments->isolated = walk_isolated(spaces, segments);
    if (segments->isolated == SIZE_MAX) return false;
    segments->loads = program->dlpi_adds;
    segments->unloads = program->dlpi_subs;
    return true;
}

/* Makes the lists from the debuggers' list alone, while nothing can change that. */
static bool list_without_lock(struct segments *segments) {
    const struct namespace *spaces = first_namespace(os_program());
    segments_clear(segments);
    if (!spaces)
        return !elf_header_of(os_program(), PT_INTERP) && segments_add(segments, os_program());
    for (struct link_map *map = spaces->debug.r_map; map; map = map->l_next)
        if (!add_mapped(segments, map, true)) return false;
    return walk_isolated(spaces, segments) != SIZE_MAX;
}

static int run_held(struct dl_phdr_info *program, size_t size, void *arg) {
    (void)size;
    struct hold *hold = arg;
    hold->ran = refresh(hold->segments, program);
    if (hold->ran) hold->fn(hold->arg);
    return 1;
}

bool os_hold_segments(struct segments *segments, const bool *lent, void (*fn)(void *), void *arg) {
    struct hold hold = {segments, fn, arg, false};
    if (os_lock_loader(lent)) {
        dl_iterate_phdr(run_held, &hold);
        os_unlock_loader();
    } else if ((hold.ran = list_without_lock(segments))) {
        fn(arg);
    }
    return hold.ran;
}

bool os_segments_are_stale(const struct segments *segments) {
    (void)segments;
    return false;
}
