/* Lists the loaded objects' data. glibc holds one recursive lock while dl_iterate_phdr() runs,
 * while dlopen() lists an object that it has mapped, and while dlclose() unmaps and unlists one. So
 * inside a callback the lists stay true, in every namespace. */
#include "os/segments.h"

#include "os/checker.h"
#include "os/loader.h"
#include "os/memory.h"
#include "os/probe.h"
#include "os/tls.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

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

static const Elf64_Phdr *find_header(const struct dl_phdr_info *object, Elf64_Word type) {
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type) return &object->dlpi_phdr[i];
    return NULL;
}

static bool add_data(struct segments *segments, const struct dl_phdr_info *object, size_t start,
                     size_t end) {
    return start >= end ||
           VEC_PUSH(&segments->data, struct segment, (char *)(object->dlpi_addr + start),
                    (char *)(object->dlpi_addr + end), object->dlpi_name, *object->dlpi_name != 0,
                    false);
}

/* Such a library has many megabytes of static data, and no references. */
static bool is_sanitizer_library(const struct dl_phdr_info *object) {
    for (size_t i = 0; i < object->dlpi_phnum && *object->dlpi_name; i++) {
        const Elf64_Phdr *header = &object->dlpi_phdr[i];
        if (header->p_type == PT_LOAD &&
            os_is_sanitizer(object->dlpi_addr + header->p_vaddr, header->p_memsz))
            return true;
    }
    return false;
}

static bool add_object(struct segments *segments, const struct dl_phdr_info *object) {
    if (is_sanitizer_library(object)) return true;
    const Elf64_Phdr *relro = find_header(object, PT_GNU_RELRO);
    size_t fixed_start = relro ? relro->p_vaddr : 0;
    size_t fixed_end = relro ? relro->p_vaddr + relro->p_memsz : 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &object->dlpi_phdr[i];
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_W)) continue;
        size_t start = header->p_vaddr;
        size_t end = start + header->p_memsz;
        if (!add_data(segments, object, start, min_size(end, fixed_start)) ||
            !add_data(segments, object, max_size(start, fixed_end), end))
            return false;
    }
    const Elf64_Phdr *tls = find_header(object, PT_TLS);
    if (!tls || !object->dlpi_tls_modid) return true;
    uintptr_t block = (uintptr_t)object->dlpi_tls_data;
    return VEC_PUSH(&segments->tls, struct tls_module, object->dlpi_tls_modid, tls->p_memsz,
                    block ? (ptrdiff_t)(block - pthread_self()) : 0);
}

static int add_listed(struct dl_phdr_info *object, size_t size, void *segments) {
    (void)size;
    return !add_object(segments, object);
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
    return add_object(segments, &object);
}

/* dl_iterate_phdr() hides what dlmopen() has loaded, but the loader lists it for debuggers. That
 * list is found as they find it, since the symbol _r_debug may name a stale copy. */
static const struct namespace *first_namespace(const struct dl_phdr_info *program) {
    const Elf64_Phdr *dynamic = find_header(program, PT_DYNAMIC);
    if (!dynamic) return NULL;
    const Elf64_Dyn *entry = (const Elf64_Dyn *)(program->dlpi_addr + dynamic->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != DT_DEBUG) entry++;
    return entry->d_tag == DT_DEBUG ? (const struct namespace *)entry->d_un.d_ptr : NULL;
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
    segments->loads = 0;
    segments->data.count = 0;
    segments->tls.count = 0;
    if (dl_iterate_phdr(add_listed, segments) != 0) return false;
    segments->isolated = walk_isolated(spaces, segments);
    if (segments->isolated == SIZE_MAX) return false;
    segments->loads = program->dlpi_adds;
    segments->unloads = program->dlpi_subs;
    return true;
}

/* Makes the lists from the debuggers' list alone, while nothing can change that. */
static bool list_without_lock(struct segments *segments) {
    const struct namespace *spaces = first_namespace(os_program());
    segments->loads = 0;
    segments->data.count = 0;
    segments->tls.count = 0;
    if (!spaces) return !find_header(os_program(), PT_INTERP) && add_object(segments, os_program());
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

bool os_reserve_segments(struct segments *segments) {
    return vec_reserve(&segments->data, 1024 * sizeof(struct segment)) &&
           vec_reserve(&segments->tls, 128 * sizeof(struct tls_module));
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

void os_free_segments(struct segments *segments) {
    vec_free(&segments->data);
    vec_free(&segments->tls);
    *segments = (struct segments){0};
}
