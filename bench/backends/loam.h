/* Loam's own API, with exact, barriered and movable kinds and scanned stacks. LOAM_OPTIONS picks
 * the collector. With BENCH_PAUSES set, the program also prints figures of Loam's own pauses. */
#pragma once

#include "bench.h"

#include <loam/loam.h>

typedef loam_thread mem;
typedef loam_kind mem_kind;

enum { MEM_FLAGS = LOAM_BARRIERED | LOAM_MOVABLE };

static loam_heap *mem_heap;
static loam_kind mem_bytes_kind, mem_slots_kind;

#ifndef MEM_OPTIONS
#define MEM_OPTIONS NULL
#endif

#define MEM_MANUAL 0
#define MEM_KIND(...) mem_checked(LOAM_KIND(mem_heap, MEM_FLAGS, __VA_ARGS__))
#define MEM_ARRAY_KIND(...) mem_checked(LOAM_ARRAY_KIND(mem_heap, MEM_FLAGS, __VA_ARGS__))
#define mem_copy loam_copy
#define MEM_INIT LOAM_INIT
#define MEM_STORE LOAM_STORE
#define mem_store loam_store
#define mem_new loam_alloc
#define mem_new_bytes(m, size) loam_alloc(m, mem_bytes_kind, size)
#define mem_new_slots(m, count) loam_alloc(m, mem_slots_kind, (count) * sizeof(void *))
#define mem_free(object) ((void)(object))
#define mem_collect(m) loam_collect(m, LOAM_FULL)
#define mem_release(m) loam_collect(m, LOAM_RELEASE)
#define mem_blocking loam_blocking
#define mem_leave loam_detach

static inline loam_kind mem_checked(loam_kind kind) {
    if (!kind) die(loam_error());
    return kind;
}

static inline mem *mem_enter(void) {
    loam_thread *self = loam_attach(mem_heap);
    if (!self) die(loam_error());
    return self;
}

/* No workload tests for NULL, under any backend. */
static inline bool mem_exhausted(loam_thread *self, size_t size, void *data) {
    (void)self, (void)size, (void)data;
    die("the heap is exhausted");
}

static struct { uint64_t count, within_1ms, longest_ns; } mem_pauses;

static inline void mem_count_pause(const loam_event *event, void *data) {
    (void)data;
    if (event->type != LOAM_EVENT_PAUSE) return;
    mem_pauses.count++;
    mem_pauses.within_1ms += event->duration_ns <= 1000000;
    if (event->duration_ns > mem_pauses.longest_ns) mem_pauses.longest_ns = event->duration_ns;
}

static inline void mem_print_pauses(void) {
    loam_on_event(mem_heap, NULL, NULL); /* the collector's thread may still be at work */
    printf("pauses=%" PRIu64 "\npauses_within_1ms=%" PRIu64 "\nlongest_pause_ms=%.3f\n",
           mem_pauses.count, mem_pauses.within_1ms, (double)mem_pauses.longest_ns / 1e6);
}

static inline mem *mem_start(void) {
    mem_heap = loam_heap_create(MEM_OPTIONS);
    if (!mem_heap) die(loam_error());
    loam_on_exhaustion(mem_heap, mem_exhausted, NULL);
    if (getenv("BENCH_PAUSES")) {
        loam_on_event(mem_heap, mem_count_pause, NULL);
        atexit(mem_print_pauses);
    }

    static const uint32_t first_word = 0;
    static const loam_layout slots = {
        .tail_fields = &first_word, .tail_field_count = 1, .tail_stride = sizeof(void *)};
    mem_slots_kind = mem_checked(loam_kind_new(mem_heap, "slots", MEM_FLAGS, &slots));
    mem_bytes_kind =
        mem_checked(loam_kind_new(mem_heap, "bytes", LOAM_UNZEROED | LOAM_MOVABLE, NULL));
    return mem_enter();
}
