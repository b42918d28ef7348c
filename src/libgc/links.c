/* Disappearing links, long links and toggle references: words that follow an object's fate.
 *
 * No cell that a table names is reused before a collection has taken it out of the table, even if
 * the program frees it. So a link is never cleared in memory that belongs to something else. */
#include "libgc/adaptor.h"

/* Keyed by the link's address. */
struct link {
    struct entry entry;
    char *target; /* a cell, or NULL for an object that never dies */
};

static struct registry short_links = {.entry_size = sizeof(struct link)};
static struct registry long_links = {.entry_size = sizeof(struct link)};

/* Keyed by object; `extra` is whether the reference is strong. */
static struct registry toggles = {.entry_size = sizeof(struct entry)};

/* ---- Registering ---- */

/* An entry that changes is added afresh, so that the next minor collection sees it. There is room
 * for it whenever it replaces another. */
static bool put(struct registry *links, struct link *replaced, void **address, char *target) {
    struct link *link = replaced;
    if (link && (void *)link >= registry_at(links, links->settled)) {
        if (link->entry.key != address) registry_rekey(links, link, address);
    } else {
        if (link) registry_remove(links, link);
        link = registry_add(links, address);
        if (!link) return false;
    }
    link->target = target;
    gc_attach_to(gc_cell(address));
    return true;
}

static int add(struct registry *links, void **address, const void *object) {
    gc_heap();
    if (GC_find_leak) return GC_UNIMPLEMENTED;
    if (!address) gc_abort("a disappearing link cannot be at address 0");
    LOCK_SCOPE();
    struct link *known = registry_find(links, address);
    char *target = gc_cell(object);
    if (!put(links, known, address, target)) return GC_NO_MEMORY;
    gc_attach_to(target);
    return known ? GC_DUPLICATE : GC_SUCCESS;
}

static int move(struct registry *links, void **from, void **to) {
    LOCK_SCOPE();
    struct link *link = registry_find(links, from);
    if (!link) return GC_NOT_FOUND;
    if (from == to) return GC_SUCCESS;
    if (registry_find(links, to)) return GC_DUPLICATE;
    return put(links, link, to, link->target) ? GC_SUCCESS : GC_NO_MEMORY;
}

static int drop(struct registry *links, void **address) {
    LOCK_SCOPE();
    struct link *link = registry_find(links, address);
    if (link) registry_remove(links, link);
    return link != NULL;
}

int GC_general_register_disappearing_link(void **link, const void *object) {
    return add(&short_links, link, object);
}

int GC_register_disappearing_link(void **link) {
    if (!gc_cell(link)) gc_abort("GC_register_disappearing_link: the link is not in an object");
    return add(&short_links, link, link);
}

int GC_move_disappearing_link(void **from, void **to) {
    return move(&short_links, from, to);
}

int GC_unregister_disappearing_link(void **link) {
    return drop(&short_links, link);
}

int GC_register_long_link(void **link, const void *object) {
    return add(&long_links, link, object);
}

int GC_move_long_link(void **from, void **to) {
    return move(&long_links, from, to);
}

int GC_unregister_long_link(void **link) {
    return drop(&long_links, link);
}

int GC_toggleref_add(void *object, int strong) {
    gc_heap();
    LOCK_SCOPE();
    if (!gc.toggle) return GC_SUCCESS;
    struct entry *toggle = registry_find(&toggles, object);
    if (!toggle) toggle = registry_add(&toggles, object);
    if (!toggle) return GC_NO_MEMORY;
    toggle->extra = strong != 0;
    gc_attach_to(gc_cell(object));
    return GC_SUCCESS;
}

/* ---- In a collection ---- */

void gc_ask_toggles(void) {
    for (size_t i = registry_count(&toggles); gc.toggle && i-- > 0;) {
        struct entry *toggle = registry_at(&toggles, i);
        char *cell = gc_cell(toggle->key);
        GC_ToggleRefStatus status =
            cell && gc_is_freed(cell) ? GC_TOGGLE_REF_DROP : gc.toggle(toggle->key);
        toggle = registry_at(&toggles, i); /* the callback may have added some */
        toggle->extra = status == GC_TOGGLE_REF_STRONG;
        if (status == GC_TOGGLE_REF_DROP) registry_remove(&toggles, toggle);
    }
}

void gc_visit_toggles(loam_tracer *tracer) {
    for (size_t i = 0; i < registry_count(&toggles); i++) {
        struct entry *toggle = registry_at(&toggles, i);
        if (toggle->extra) tracer_visit(tracer, &toggle->key, &toggle->key + 1);
    }
}

static bool is_gone(const struct marker *marker, const char *cell) {
    return cell && (marker_is_dead(marker, cell) || gc_is_freed(cell));
}

/* A minor collection can free nothing that a settled entry names. */
static size_t first_at_risk(const struct marker *marker, const struct registry *links) {
    return marker->role == MARKER_OF_STOP && gc.heap->collection.scope == NURSERY ? links->settled
                                                                                  : 0;
}

static void clear_links_to_dead(const struct marker *marker, struct registry *links) {
    for (size_t i = registry_count(links), first = first_at_risk(marker, links); i-- > first;) {
        struct link *link = registry_at(links, i);
        if (!is_gone(marker, link->target)) continue;
        char *holder = cell_at(marker->space, link->entry.key);
        if (!holder || !gc_is_freed(holder)) memset(link->entry.key, 0, sizeof(void *));
        registry_remove(links, link);
    }
}

static void drop_keys_in_dead(const struct marker *marker, struct registry *table) {
    for (size_t i = registry_count(table), first = first_at_risk(marker, table); i-- > first;) {
        struct entry *entry = registry_at(table, i);
        if (is_gone(marker, cell_at(marker->space, entry->key))) registry_remove(table, entry);
    }
}

void gc_clear_short_links(const struct marker *marker) {
    clear_links_to_dead(marker, &short_links);
}

/* Only now is it known which holders of links a finalizer can reach. */
void gc_clear_long_links(const struct marker *marker) {
    clear_links_to_dead(marker, &long_links);
    drop_keys_in_dead(marker, &long_links);
    drop_keys_in_dead(marker, &short_links);
    drop_keys_in_dead(marker, &toggles);
}

static bool link_is_tenured(void *space, void *entry) {
    const struct link *link = entry;
    return is_tenured(space, link->entry.key) && is_tenured(space, link->target);
}

/* Stops, where none is whole: a table that each cycle empties must not shrink between them. */
enum { TRIM_INTERVAL = 64 };

void gc_settle_links(void) {
    struct space *space = &gc.heap->space;
    if (gc.heap->collection.scope == WHOLE_HEAP || !(GC_gc_no % TRIM_INTERVAL)) {
        registry_trim(&short_links);
        registry_trim(&long_links);
        registry_trim(&toggles);
    }
    if (!gc.heap->sticky_marks) return;
    registry_settle(&short_links, link_is_tenured, space);
    registry_settle(&long_links, link_is_tenured, space);
}

static void dump(const char *title, const struct registry *links) {
    GC_printf("%s: %zu\n", title, registry_count(links));
    for (size_t i = 0; i < registry_count(links); i++) {
        const struct link *link = registry_at(links, i);
        GC_printf("  link %p to object %p\n", link->entry.key, (void *)link->target);
    }
}

void gc_dump_links(void) {
    dump("Disappearing links", &short_links);
    dump("Long links", &long_links);
}
