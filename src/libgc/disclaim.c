/* Disclaim procedures: a kind's say before one of its objects is reclaimed.
 *
 * They free memory and take locks, so they cannot run in a stop. The stop keeps the dead objects,
 * and the procedures run when it has ended, before the lock is released. An object that is let go
 * counts as freed, and the next collection reclaims it. */
#include "libgc/adaptor.h"

static bool in_use;
static struct vec pending; /* char * */
static loam_kind finalized_kind;

void GC_register_disclaim_proc(int kind, GC_disclaim_proc proc, int marks_from_all) {
    gc_heap();
    if (GC_find_leak) return;
    LOCK_SCOPE();
    struct kind_info *info = gc_kind_info(kind);
    info->disclaim = proc;
    info->marks_from_all = marks_from_all;
    in_use = true;
}

static void each_disclaimed(struct marker *marker, bool only_marking,
                            void (*fn)(struct marker *, char *)) {
    VEC_FOREACH (struct kind *, kind, &marker->space->kinds) {
        const struct kind_info *info = *kind ? (*kind)->data : NULL;
        if (info && info->disclaim && (info->marks_from_all || !only_marking))
            gc_each_dead_cell(marker, *kind, fn);
    }
}

static void keep_contents(struct marker *marker, char *cell) {
    marker_scan(marker, gc_block(cell), cell, 0, gc_cell_size(cell));
}

void gc_mark_from_disclaimed(struct marker *marker) {
    if (!in_use) return;
    each_disclaimed(marker, true, keep_contents);
    while (!marker_drain(marker)) continue;
}

/* Without memory to note it, the object waits for a later collection. */
static void postpone(struct marker *marker, char *cell) {
    (void)VEC_PUSH(&pending, char *, cell);
    marker_keep(marker, cell);
}

void gc_find_disclaimed(struct marker *marker) {
    if (in_use) each_disclaimed(marker, false, postpone);
}

void gc_run_disclaimers(void) {
    VEC_FOREACH (char *, cell, &pending) GC_clear_mark_bit(*cell);
    VEC_FOREACH (char *, cell, &pending) {
        const struct block *block = gc_block(*cell);
        const struct kind_info *info = block->kind->data;
        if (gc_is_freed(*cell)) continue;
        if (info->disclaim && info->disclaim(*cell))
            GC_set_mark_bit(*cell);
        else
            gc_free_locked(*cell);
    }
    vec_clear(&pending);
}

/* ---- Objects that carry their finalizer in the word before them ---- */

static int finalize(void *cell) {
    const struct GC_finalizer_closure **closure = cell;
    if (*closure) (*closure)->proc(closure + 1, (*closure)->cd);
    return 0;
}

void GC_init_finalized_malloc(void) {
    gc_heap();
    LOCK_SCOPE();
    if (finalized_kind) return;
    GC_register_displacement(WORD);
    loam_kind kind =
        gc_add_described_kind("finalized", (struct kind_info){.adds_size = true}, true);
    GC_register_disclaim_proc(kind_number(kind), finalize, true);
    __atomic_store_n(&finalized_kind, kind, __ATOMIC_RELEASE); /* pairs with the load below */
}

void *GC_finalized_malloc(size_t size, const struct GC_finalizer_closure *closure) {
    if (!__atomic_load_n(&finalized_kind, __ATOMIC_ACQUIRE)) GC_init_finalized_malloc();
    if (__builtin_add_overflow(size, (size_t)WORD, &size)) size = SIZE_MAX;
    const struct GC_finalizer_closure **cell = gc_allocate(finalized_kind, size);
    if (!cell) return NULL;
    *cell = closure;
    return cell + 1;
}
