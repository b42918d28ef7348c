/* The list of loaded objects under musl, which never unloads one. Its dl_iterate_phdr() takes the
 * loader's lock only between two objects, so nothing can keep a library from being loaded. */
#include "os/linux/linux.h"

struct listing {
    object_fn *visit;
    void *arg;
    bool past_program;
};

static int visit_renamed(struct dl_phdr_info *object, size_t size, void *arg) {
    struct listing *listing = arg;
    struct dl_phdr_info renamed = *object;
    if (!listing->past_program) renamed.dlpi_name = "";
    listing->past_program = true;
    return listing->visit(&renamed, size, listing->arg);
}

int libc_each_object(object_fn *visit, void *arg) {
    return dl_iterate_phdr(visit_renamed, &(struct listing){visit, arg, false});
}

static int copy_first(struct dl_phdr_info *object, size_t size, void *copy) {
    (void)size;
    *(struct dl_phdr_info *)copy = *object;
    return 1;
}

/* Takes no lock. `dlpi_adds` counts each dlopen() that succeeds, before any constructor runs. */
static struct dl_phdr_info program_now(void) {
    struct dl_phdr_info program = {0};
    dl_iterate_phdr(copy_first, &program);
    return program;
}

bool os_hold_segments(struct segments *segments, const bool *lent, void (*fn)(void *), void *arg) {
    (void)lent;
    struct dl_phdr_info program = program_now();
    if (!program.dlpi_phdr) return false;
    if (segments->loads != program.dlpi_adds + 1) {
        segments_clear(segments);
        if (!segments_add_listed(segments)) return false;
        segments->loads = program.dlpi_adds + 1; /* 0 is for no lists */
    }
    fn(arg);
    return true;
}

/* The count also rises when a library is opened again, which must not hold up a collection for
 * ever. The listed objects begin the debuggers' list, and are safe to read. */
bool os_segments_are_stale(const struct segments *segments) {
    struct dl_phdr_info program = program_now();
    if (segments->loads == program.dlpi_adds + 1) return false;
    const struct r_debug *debug = debuggers_list(&program);
    if (!debug) return true;
    const struct link_map *map = debug->r_map;
    for (size_t i = 0; map && i < segments->objects; i++) map = map->l_next;
    return map != NULL;
}

bool os_caller_holds_loader(void) {
    return false;
}

const void *libc_frame_table(uintptr_t code) {
    return listed_frame_table(code);
}

bool libc_begin_starting(void) {
    return true;
}

void libc_end_starting(void) {}
