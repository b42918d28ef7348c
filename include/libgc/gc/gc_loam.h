/* loam.h for the heap that libgc's calls use. Only Loam's libgc has this header.
 *
 * Include it in place of <loam/loam.h>, and link with -lgc alone. Objects from either interface may
 * refer to each other, and the GC_ calls take both. Objects never move and stores need no barrier,
 * so LOAM_MOVABLE and LOAM_BARRIERED are accepted and ignored. */
#ifndef GC_LOAM_H
#define GC_LOAM_H

#include "gc.h"

/* libgc has a collector of its own inside it. Its functions are linked under other names than
 * libloam's, so that a process can have both. */
#ifndef GC_BUILD
#ifdef LOAM_LOAM_H
#error "include <gc/gc_loam.h> in place of <loam/loam.h>, or before it"
#endif
#define loam_add_root_callback GC_loam_add_root_callback
#define loam_add_roots GC_loam_add_roots
#define loam_alloc_aligned GC_loam_alloc_aligned
#define loam_alloc_many GC_loam_alloc_many
#define loam_alloc_slow_ GC_loam_alloc_slow_
#define loam_refill_ GC_loam_alloc_slow_
#define loam_attach GC_loam_attach
#define loam_base GC_loam_base
#define loam_compare_and_swap GC_loam_compare_and_swap
#define loam_copy GC_loam_copy
#define loam_ephemeron_new GC_loam_ephemeron_new
#define loam_ephemeron_set GC_loam_ephemeron_set
#define loam_error GC_loam_error
#define loam_fiber_free GC_loam_fiber_free
#define loam_fiber_new GC_loam_fiber_new
#define loam_fiber_set_owner GC_loam_fiber_set_owner
#define loam_fiber_set_private GC_loam_fiber_set_private
#define loam_fiber_switch GC_loam_fiber_switch
#define loam_get_stats GC_loam_get_stats
#define loam_hash GC_loam_hash
#define loam_kind_new GC_loam_kind_new
#define loam_kind_new_traced GC_loam_kind_new_traced
#define loam_kind_of GC_loam_kind_of
#define loam_log_slow_ GC_loam_log_slow_
#define loam_on_event GC_loam_on_event
#define loam_on_fault GC_loam_on_fault
#define loam_pin GC_loam_pin
#define loam_poll_slow_ GC_loam_poll_slow_
#define loam_remove_root_callback GC_loam_remove_root_callback
#define loam_remove_roots GC_loam_remove_roots
#define loam_report_external GC_loam_report_external
#define loam_size GC_loam_size
#define loam_store_slow_ GC_loam_store_slow_
#define loam_trace GC_loam_trace
#define loam_trace_ephemeron GC_loam_trace_ephemeron
#define loam_trace_range GC_loam_trace_range
#define loam_trace_weak GC_loam_trace_weak
#define loam_unpin GC_loam_unpin
#define loam_weak_get GC_loam_weak_get
#define loam_weak_new GC_loam_weak_new
#define loam_why_alive GC_loam_why_alive
#define loam_write_snapshot GC_loam_write_snapshot
#endif

#include <loam/loam.h>

/* These are not offered, since libgc's calls on the right do their work. */
#ifndef GC_BUILD
#pragma GCC poison loam_heap_create loam_heap_destroy loam_options_help /* GC_INIT */
#pragma GCC poison loam_on_exhaustion                                   /* GC_set_oom_fn */
#pragma GCC poison loam_detach                  /* GC_unregister_my_thread */
#pragma GCC poison loam_blocking loam_unblocked /* GC_do_blocking, GC_call_with_gc_active */
#pragma GCC poison loam_realloc loam_free       /* GC_realloc, GC_free */
#pragma GCC poison loam_retain loam_release loam_weak_retain /* none: use loam_pin */
#pragma GCC poison loam_set_finalizer                        /* GC_register_finalizer */
#pragma GCC poison loam_run_finalizers                       /* GC_invoke_finalizers */
#pragma GCC poison loam_collect loam_step                    /* GC_gcollect, GC_collect_a_little */
#pragma GCC poison loam_collect_step                         /* GC_start_incremental_collection */
#pragma GCC poison loam_disable loam_enable                  /* GC_disable, GC_enable */
#pragma GCC poison loam_set_options                          /* the setters */
#pragma GCC poison loam_set_destructor                       /* GC_finalized_malloc */
#pragma GCC poison loam_finalize_all                         /* GC_finalize_all */
#pragma GCC poison loam_on_marked                            /* GC_set_on_collection_event */
#pragma GCC poison loam_survivor                             /* GC_is_marked */
#pragma GCC poison loam_walk                   /* GC_enumerate_reachable_objects_inner */
#pragma GCC poison loam_kind_new_fields        /* none: use loam_kind_new_traced */
#pragma GCC poison loam_kind_new_ranged        /* the same */
#pragma GCC poison loam_touch loam_touch_slow_ /* none: leave LOAM_BARRIERED out */
#pragma GCC poison loam_weak_load              /* none: a plain load is safe */
#endif

GC_BEGIN_C_

/* The one heap, which is started if need be. loam_attach() on it registers the calling thread. */
loam_heap *GC_get_loam_heap(void);

GC_END_C_

#endif
