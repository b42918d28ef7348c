/* Objects whose slots are local variables on a fiber that they own. Only the fiber writes them. */
#include "model.h"

#include "harness.h"

#include <stdlib.h>
#include <ucontext.h>

/* Memcheck would take a switch to a stack nearby for a return, and forbid all that lies between. */
#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define VALGRIND_STACK_REGISTER(low, high) 0
#define VALGRIND_STACK_DEREGISTER(id) (void)(id)
#endif

#define STACK_SIZE (64 * KIB) /* room for a sanitizer's frames, and a signal's */

struct generator {
    loam_thread *self;
    loam_fiber *fiber;
    ucontext_t context, caller;
    void **slots;
    void *word; /* what to write, and where; the caller's frame keeps it meanwhile */
    size_t index;
    unsigned stack_id;
    char stack[STACK_SIZE];
};

static void swap_in(void *generator) {
    swapcontext(&((struct generator *)generator)->caller,
                &((struct generator *)generator)->context);
}

static void swap_out(void *generator) {
    swapcontext(&((struct generator *)generator)->context,
                &((struct generator *)generator)->caller);
}

/* AddressSanitizer could move the slots off the fiber's stack. */
__attribute__((no_sanitize_address)) static void serve(unsigned high, unsigned low) {
    struct generator *generator = (struct generator *)((uintptr_t)high << 32 | low);
    void *slots[GENERATOR_SLOTS] = {NULL, NULL};
    LOAM_LOCAL(generator->self, slots[0]);
    LOAM_LOCAL(generator->self, slots[1]);
    generator->slots = slots;
    for (;;) {
        loam_fiber_switch(generator->self, generator->fiber, swap_out, generator);
        slots[generator->index] = generator->word;
    }
}

void generator_start(struct graph *graph, struct actor *actor, struct ref owner) {
    struct generator *generator = must(malloc(sizeof *generator));
    graph->generators[graph->generator_count++] = owner.record->generator = generator;
    record_set_slot_count(owner.record, GENERATOR_SLOTS);
    generator->stack_id = VALGRIND_STACK_REGISTER(generator->stack, generator->stack + STACK_SIZE);
    generator->self = actor->self;
    generator->fiber = must(loam_fiber_new(actor->self, generator->stack, STACK_SIZE));
    if (!loam_fiber_set_owner(actor->self, generator->fiber, owner.address))
        diverged(actor, owner.record, "%s", loam_error());
    getcontext(&generator->context);
    generator->context.uc_stack = (stack_t){.ss_sp = generator->stack, .ss_size = STACK_SIZE};
    makecontext(&generator->context, (void (*)(void))serve, 2,
                (unsigned)((uintptr_t)generator >> 32), (unsigned)(uintptr_t)generator);
    loam_fiber_switch(actor->self, NULL, swap_in, generator);
    loam_keep_alive(owner.address);
}

void **generator_slot(struct generator *generator, size_t index) {
    return &generator->slots[index];
}

void generator_write(struct actor *actor, struct ref owner, size_t index, void *word) {
    struct generator *generator = owner.record->generator;
    generator->index = index;
    generator->word = word;
    loam_fiber_switch(actor->self, NULL, swap_in, generator);
    loam_keep_alive(word);
    loam_keep_alive(owner.address);
}

void generators_free(struct graph *graph) {
    for (size_t i = 0; i < graph->generator_count; i++) {
        VALGRIND_STACK_DEREGISTER(graph->generators[i]->stack_id);
        free(graph->generators[i]);
    }
}
