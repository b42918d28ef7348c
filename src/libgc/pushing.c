/* More ways for a program to take part in marking: pushing by range or descriptor, correcting
 * stack pointers, and pushing again once all that is reachable has been marked. */
#include "libgc/adaptor.h"

/* ---- From a mark procedure ---- */

struct GC_ms_entry *GC_ms_push_all(void *low, void *high, struct GC_ms_entry *top,
                                   struct GC_ms_entry *limit) {
    (void)limit;
    tracer_visit((loam_tracer *)top, low, high);
    return top;
}

struct GC_ms_entry *GC_ms_push_obj_descr(void *object, GC_word descriptor, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit) {
    (void)limit;
    char *cell = gc_cell(object);
    size_t size = cell ? (size_t)(cell + gc_cell_size(cell) - (char *)object) : PTRDIFF_MAX;
    gc_trace_described((loam_tracer *)top, object, size, descriptor);
    return top;
}

/* The names that these had for two years. The second is now the name of a type. */
struct GC_ms_entry *GC_custom_push_range(void *low, void *high, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit) {
    return GC_ms_push_all(low, high, top, limit);
}

struct GC_ms_entry *push_described(GC_word descriptor, void *object, struct GC_ms_entry *top,
                                   struct GC_ms_entry *limit) __asm__("GC_custom_push_proc");
struct GC_ms_entry *push_described(GC_word descriptor, void *object, struct GC_ms_entry *top,
                                   struct GC_ms_entry *limit) {
    return GC_ms_push_obj_descr(object, descriptor, top, limit);
}

/* ---- From the procedure that pushes roots ---- */

/* Goes through GC_push_all_eager(), which keeps the record of a stop's roots. */
struct relay {
    loam_tracer tracer, *target;
};

static void relay_slots(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    loam_tracer *outer = gc_tracer;
    gc_tracer = ((struct relay *)tracer)->target;
    GC_push_all_eager(slot, end);
    gc_tracer = outer;
}

void GC_push_obj_descr(void *object, GC_word descriptor) {
    if (!gc_tracer) return;
    struct relay relay = {{.visit = relay_slots, .strength = AMBIGUOUS}, gc_tracer};
    loam_tracer *tracer = gc_tracer->visit == relay_slots ? gc_tracer : &relay.tracer;
    GC_ms_push_obj_descr(object, descriptor, (struct GC_ms_entry *)tracer, NULL);
}

void GC_push_proc(GC_word descriptor, void *object) {
    GC_push_obj_descr(object, descriptor);
}

static NOINLINE void push_callers(GC_custom_push_proc push, void *data, void *base, void *cold) {
    void **low = __builtin_frame_address(0), **high = (void **)round_down((uintptr_t)base, WORD);
    void **middle = (void **)round_up((uintptr_t)cold, WORD);
    if (middle <= low || middle > high) middle = high;
    push(low, middle, data, GC_CUSTOM_PUSH_HINT_EAGER);
    if (middle < high) push(middle, high, data, 0);
    __asm__ volatile("" : : : "memory"); /* not a tail call */
}

/* Every register that may hold a reference is saved in this frame, above the callee's. */
NOINLINE void GC_custom_push_regs_and_stack(GC_custom_push_proc push, void *data,
                                            const struct GC_stack_base *base, void *cold) {
    __builtin_unwind_init();
    push_callers(push, data, base->mem_base, cold);
    __asm__ volatile("" : : : "memory"); /* not a tail call */
}

/* ---- Corrected stack pointers ---- */

static void push_frames(void *arg, char *low, char *high) {
    (void)arg;
    if (low < high) GC_push_all_eager(low, high);
}

/* What libgc would scan for this stack pointer, less what cannot be read. */
static void push_stack_from(const loam_thread *thread, char *pointer) {
    struct extent own = thread->home.stack;
    char *bottom = thread->stack_bottom ? PEEK(*thread->stack_bottom) : own.high;
    char *cell = gc_cell(pointer);
    if (cell) {
        gc_push_cell(cell);
        push_frames(NULL, pointer, cell + gc_cell_size(cell));
    } else if (extent_holds(own, pointer) || extent_holds(own, bottom - 1)) {
        char *in_use = os_stack_low_water(own);
        push_frames(NULL, pointer > in_use ? pointer : in_use, own.high);
    } else if (pointer < bottom) {
        os_each_used_range(pointer, bottom, push_frames, NULL);
    }
}

/* Loam scans what it would have anyway, so a correction can add roots but never remove one. */
void gc_push_corrected_stacks(void) {
    loam_thread *thread;
    if (!gc.correct_stack || !gc_tracer) return;
    LIST_FOREACH (thread, &gc.heap->world.threads, link) {
        if (thread->gone) continue;
        void *pointer = thread->stack_pointer;
        gc.correct_stack(&pointer, (void *)(uintptr_t)thread->pthread);
        if (pointer != thread->stack_pointer) push_stack_from(thread, pointer);
    }
}

/* ---- When the mark stack is empty ---- */

struct watcher {
    loam_tracer tracer;
    bool found_more;
};

static void watch_slots(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    for (; slot < end; slot++) {
        char *cell = cell_referred_to(&gc.heap->space, read_slot(slot), tracer->strength);
        if (cell && marker_is_dead(gc.marker, cell)) ((struct watcher *)tracer)->found_more = true;
        marker_visit(gc.marker, slot, tracer->strength);
    }
}

void gc_offer_empty_stack(struct marker *marker) {
    if (!gc.on_stack_empty) return;
    struct watcher watcher = {{.visit = watch_slots, .strength = AMBIGUOUS}, true};
    gc.marker = marker;
    while (watcher.found_more) {
        watcher.found_more = false;
        gc_tracer = &watcher.tracer;
        gc.on_stack_empty((struct GC_ms_entry *)gc_tracer, gc_stack_limit(gc_tracer));
        gc_tracer = NULL;
        while (!marker_drain(marker)) continue;
    }
    gc.marker = NULL;
}
