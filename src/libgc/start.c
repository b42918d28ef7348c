/* Making the heap, and keeping its configuration in line with libgc's settings.
 * LOAM_OPTIONS has the last word on whatever it sets. */
#include "api/options.h"
#include "base/error.h"
#include "inspect/output.h"
#include "libgc/adaptor.h"

#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_DIVISOR = 3 };

#define DEFAULT_PAUSE (5 * MILLISECOND)
#define ROOM_FOR_DIVISOR_ONE 2.5 /* times the live data */
#define LEAST_GROWTH 1.1

static struct config options;

static double wanted_growth(void) {
    GC_word divisor = PEEK(GC_free_space_divisor);
    if (PEEK(GC_dont_expand)) return LEAST_GROWTH;
    if (divisor == DEFAULT_DIVISOR || !divisor) return 0;
    double growth = 1 + ROOM_FOR_DIVISOR_ONE / (double)divisor;
    return growth > LEAST_GROWTH ? growth : LEAST_GROWTH;
}

static uint64_t wanted_pause(void) {
    struct GC_timeval_s limit = GC_get_time_limit_tv();
    if (!gc.incremental) return 0;
    if (limit.tv_ms >= GC_TIME_UNLIMITED) return DEFAULT_PAUSE;
    return max_size(limit.tv_ms * MILLISECOND + limit.tv_nsec, 100 * MICROSECOND);
}

static void configure(struct config *config) {
    size_t max_heap = options.max_heap ? options.max_heap : gc.max_heap;
    size_t min_heap = options.min_heap ? options.min_heap : gc.min_heap;
    config->max_heap = max_heap;
    POKE(config->min_heap, max_heap ? min_size(min_heap, max_heap) : min_heap);
    config->growth = options.growth > 0 ? options.growth : wanted_growth();
    config->pause_ns = options.pause_ns ? options.pause_ns : wanted_pause();
    config->markers = options.markers ? options.markers : gc.markers;
    config->statics = !PEEK(GC_no_dls);
}

/* A program with one thread may rely on being alone, as unshare() does. */
static bool has_asked_for_threads(const loam_heap *heap) {
    return heap->config.pause_ns || heap->config.markers > 1 || gc.wants_markers ||
           heap->pacer.worker == THREAD_ALWAYS;
}

static void apply_settings(loam_heap *heap) {
    configure(&heap->config);
    heap->least_attached = has_asked_for_threads(heap) ? 1 : 2;
    POKE(gc.padding, PEEK(GC_all_interior_pointers) != 0);
    heap->space.displacements = gc.padding ? NULL : gc.displacements;
    /* Written only if it changes, since a cycle's marker may be reading it. */
    struct masking *masking = &heap->space.masking;
    if (masking->cleared != gc.masking.cleared || masking->shift != gc.masking.shift) {
        *masking = gc.masking;
        heap->space.masked = true;
    }
    sizing_apply_limits(heap);
}

void gc_apply_settings(void) {
    if (gc.heap && !gc.collecting) apply_settings(gc.heap);
}

static __attribute__((noreturn)) void give_up(void) {
    GC_err_printf("loam: %s\n", last_error());
    GC_on_abort(NULL);
    _exit(EXIT_FAILURE);
}

static void warn(loam_heap *heap, const char *message) {
    (void)heap;
    gc_warn(WARNING("%s"), (GC_word)message);
}

/* A configuration is large, and reading the environment puts another on the caller's stack. */
static NOINLINE loam_heap *create_configured(void) {
    struct config config = options;
    configure(&config);
    /* It sizes the reservation, and the program may raise its own. */
    config.max_heap = options.max_heap;
    return heap_create(&config);
}

static void make_heap(void) {
    output_leave_mark(MARK_DROP_IN);
    gc_read_environment();
    options_default(&options);
    if (!options_apply(&options, NULL)) give_up();
    loam_heap *heap = create_configured();
    if (!heap) give_up();
    world_lock(&heap->world, NULL); /* a signal may already ask for a snapshot */
    if (!gc_make_first_kinds(heap) || !gc_start_roots(heap)) give_up();
    heap->world.warn = warn;
    heap->space.executable = gc.executable;
    gc_start_observing(heap);
    GC_least_plausible_heap_addr = heap->space.start;
    GC_greatest_plausible_heap_addr = heap->space.start + heap->space.reserved;

    apply_settings(heap);
    __atomic_store_n(&gc.heap, heap, __ATOMIC_RELEASE); /* pairs with gc_heap_if_any() */
    if (gc.dumps) GC_dump_named("start");
    world_unlock(&heap->world);
    if (GC_find_leak) atexit(GC_gcollect);
}

loam_thread *gc_attach(void) {
    static os_once_flag once;
    os_once(&once, make_heap);
    struct world *world = &gc.heap->world;
    if (own_threads || world_is_locked_by_caller(world)) return own_threads;
    loam_thread *self = world_attach(world, gc.heap);
    if (self) gc_thread_attached(self);
    return self;
}

void GC_init(void) {
    gc_self();
}

int GC_is_init_called(void) {
    return gc_heap_if_any() != NULL;
}

/* Objects stay valid after this, as they do with libgc, so only free memory can go. */
void GC_deinit(void) {
    LOCK_SCOPE();
    if (locked) sizing_release_all(gc.heap);
}

/* Programs compare this with the headers that they were built against. */
unsigned GC_get_version(void) {
    return GC_VERSION_MAJOR << 16 | GC_VERSION_MINOR << 8 | GC_VERSION_MICRO;
}
