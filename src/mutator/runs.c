/* What a stop may take from a thread's inline fast paths, and what it has to tell them.
 *
 * An interrupted thread may have read a run's `next` or `end` and be about to act on it, or its
 * compiler may keep them in registers across a loop. Either way a word on its stack or among its
 * saved registers names the run or its cells, just as one names any object that it is using. Every
 * other run is taken, so that idle threads do not fill the heap with blocks. */
#include "mutator/roots.h"

struct run_finder {
    loam_tracer tracer;
    struct allocator *allocator;
    struct block_list kept;
};

static void find_runs(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct run_finder *finder = (struct run_finder *)tracer;
    bool watched = finder->allocator->space->checker == MEMCHECK;
    for (; slot < end; slot++) {
        uintptr_t word = read_slot(slot);
        allocator_set_aside(finder->allocator, watched ? os_initialised(word) : word,
                            &finder->kept);
    }
}

void thread_suspend_runs(loam_thread *thread) {
    struct run_finder finder = {{.visit = find_runs}, &thread->allocator, {NULL}};
    if (thread->interrupted && !thread->gone && !LIST_EMPTY(&thread->allocator.owned)) {
        os_mute_checker(); /* stacks have gaps that Memcheck allows nobody to read */
        thread_visit_stacks(thread, &finder.tracer);
        os_unmute_checker();
    }
    allocator_suspend(&thread->allocator);
    allocator_keep(&thread->allocator, &finder.kept);
}

/* The barrier reads `unlogged` for any address below its bound, so that follows the tables. */
void thread_resume_runs(loam_thread *thread) {
    size_t granules = thread->allocator.space->covered / GRANULE;
    allocator_resume(&thread->allocator);
    if (thread->fast.barrier_granules && thread->fast.barrier_granules != granules)
        thread->fast.barrier_granules = granules;
}
