/* Joins the drop-in's objects into one, and marks the ends of its writable data, which is no root.
 * The final link puts .data below .bss, as src/libgc/roots.c expects. */
SECTIONS {
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .data 0 : {
        . = ALIGN(8);
        gc_data_start = .;
        *(.data .data.*)
        . = ALIGN(8);
        gc_data_end = .;
    }
    .bss 0 : {
        . = ALIGN(8);
        gc_bss_start = .;
        *(.bss .bss.*)
        . = ALIGN(8);
        gc_bss_end = .;
    }
}

/* The calls of gc_loam.h that need no adapting. src/libgc/native.c has the others. */
GC_loam_add_root_callback = loam_add_root_callback;
GC_loam_add_roots = loam_add_roots;
GC_loam_base = loam_base;
GC_loam_compare_and_swap = loam_compare_and_swap;
GC_loam_copy = loam_copy;
GC_loam_ephemeron_new = loam_ephemeron_new;
GC_loam_ephemeron_set = loam_ephemeron_set;
GC_loam_error = loam_error;
GC_loam_fiber_free = loam_fiber_free;
GC_loam_fiber_new = loam_fiber_new;
GC_loam_fiber_set_owner = loam_fiber_set_owner;
GC_loam_fiber_set_private = loam_fiber_set_private;
GC_loam_fiber_switch = loam_fiber_switch;
GC_loam_get_stats = loam_get_stats;
GC_loam_hash = loam_hash;
GC_loam_kind_of = loam_kind_of;
GC_loam_log_slow_ = loam_log_slow_;
GC_loam_on_event = loam_on_event;
GC_loam_on_fault = loam_on_fault;
GC_loam_pin = loam_pin;
GC_loam_poll_slow_ = loam_poll_slow_;
GC_loam_remove_root_callback = loam_remove_root_callback;
GC_loam_remove_roots = loam_remove_roots;
GC_loam_report_external = loam_report_external;
GC_loam_size = loam_size;
GC_loam_store_slow_ = loam_store_slow_;
GC_loam_trace = loam_trace;
GC_loam_trace_ephemeron = loam_trace_ephemeron;
GC_loam_trace_range = loam_trace_range;
GC_loam_trace_weak = loam_trace_weak;
GC_loam_unpin = loam_unpin;
GC_loam_weak_get = loam_weak_get;
GC_loam_weak_new = loam_weak_new;
GC_loam_why_alive = loam_why_alive;
GC_loam_write_snapshot = loam_write_snapshot;
