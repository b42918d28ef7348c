/* Times requests as the program sees them, and Loam's pauses by the clock and by processor time.
 * One thread makes the requests, so every pause is on that thread. */
#pragma once

#include "bench.h"

#include <loam/loam.h>

enum { GOAL_NS = 1000000 };

/* The processor's clock costs a system call, so it is read only this often. */
enum { BETWEEN_READINGS_NS = 50000 };

static struct {
    uint64_t began, before, worst, stalls;
    uint64_t read_at, processor;
    uint64_t pauses, within_goal, longest, busiest;
    const char *busiest_name;
} latency;

static inline uint64_t processor_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

static inline void latency_note_pause(const loam_event *event, void *data) {
    (void)data;
    if (event->type != LOAM_EVENT_PAUSE) return;
    uint64_t processor = processor_ns(), used = processor - latency.processor;
    if (used > event->duration_ns) used = event->duration_ns;
    latency.processor = processor;
    latency.pauses++;
    latency.within_goal += used <= GOAL_NS;
    if (event->duration_ns > latency.longest) latency.longest = event->duration_ns;
    if (used <= latency.busiest) return;
    latency.busiest = used;
    latency.busiest_name = event->name;
}

static inline void latency_begin(loam_heap *heap) {
    loam_on_event(heap, latency_note_pause, NULL);
    latency.busiest_name = "none";
    latency.processor = processor_ns();
    latency.began = latency.before = now_ns();
}

static inline void latency_end_request(void) {
    uint64_t after = now_ns(), taken = after - latency.before;
    if (taken > latency.worst) latency.worst = taken;
    latency.stalls += taken >= GOAL_NS;
    latency.before = after;
    if (after - latency.read_at < BETWEEN_READINGS_NS) return;
    latency.read_at = after;
    latency.processor = processor_ns();
}

static inline void latency_print(void) {
    printf("loop_s=%.3f\n", (double)(latency.before - latency.began) / 1e9);
    printf("max_ms=%.3f\nstalls=%" PRIu64 "\n", (double)latency.worst / 1e6, latency.stalls);
    printf("pauses=%" PRIu64 "\n", latency.pauses);
    printf("pauses_within_1ms=%" PRIu64 "\n", latency.within_goal);
    printf("longest_pause_ms=%.3f\n", (double)latency.longest / 1e6);
    printf("busiest_pause_ms=%.3f\n", (double)latency.busiest / 1e6);
    if (getenv("BENCH_PAUSES")) printf("busiest_pause=%s\n", latency.busiest_name);
}
