/* The only copies of a reference fill a frame that has returned, and Loam's own frames are then
 * laid over it. Whichever way the thread comes to be scanned, the object has to die. */
#include "support/objects.h"

enum { COPIES_OF_IT = 2048 };

static struct fixture own;
static loam_weak *weak;
static uintptr_t hidden;
static int turn;

static NOINLINE void make_object(void) {
    void *object = loam_alloc(own.self, LOAM_BYTES, 64 * KIB);
    weak = loam_weak_new(own.self, object);
    hidden = hide(object);
}

/* Fills the top of a frame, and leaves the same value in a register or two. */
static NOINLINE void leave_copies(uintptr_t hidden_value, size_t count) {
    volatile uintptr_t copies[COPIES_OF_IT];
    uintptr_t value = (uintptr_t)reveal(hidden_value);
    for (size_t i = COUNT(copies) - count; i < COUNT(copies); i++) copies[i] = value;
}

/* The caller's frame is laid on a clean stack. */
#define AFTER_DEAD_FRAME(name, call)                                                               \
    static NOINLINE void name(void) {                                                              \
        leave_copies(hidden, COPIES_OF_IT);                                                        \
        call;                                                                                      \
        __asm__ volatile("" : : : "memory"); /* not a tail call */                                 \
    }

static void *run_entry(void *entry) {
    own.self = loam_attach(own.heap);
    make_object();
    scrub_stack();
    (*(void (**)(void))entry)();
    return NULL;
}

static void open_for_exact_frames(struct fixture *f, const char *options) {
    need_optimised_frames();
    open_scanned(f, options);
    own = *f;
    turn = 0;
    assert_true(LOAM_GLOBAL(f->self, weak));
}

/* ---- The thread itself collects ---- */

static void collect_now(loam_thread *self, void *object, void *data) {
    (void)object, (void)data;
    loam_collect(self, LOAM_FULL);
}

static void collect_in_finalizer(void) {
    loam_run_finalizers(own.self);
}

static NOINLINE void doom_an_object(void) {
    loam_set_finalizer(own.self, new_node(&own, 0), collect_now, NULL, LOAM_UNORDERED);
}

AFTER_DEAD_FRAME(by_collecting, loam_collect(own.self, LOAM_FULL))
AFTER_DEAD_FRAME(by_releasing, loam_collect(own.self, LOAM_RELEASE))
AFTER_DEAD_FRAME(by_exhausting, loam_alloc(own.self, LOAM_BYTES, 8 * MIB - KIB))
AFTER_DEAD_FRAME(by_exhausting_aligned, loam_alloc_aligned(own.self, LOAM_BYTES, 8 * MIB - KIB, 64))
AFTER_DEAD_FRAME(by_finalizing, collect_in_finalizer())

static void a_dead_frame_keeps_nothing_from_its_own_threads_collection(struct fixture *f) {
    void (*entries[])(void) = {by_collecting, by_releasing, by_exhausting, by_exhausting_aligned,
                               by_finalizing};
    for (size_t i = 0; i < COUNT(entries); i++) {
        open_for_exact_frames(f, "statics=off,max-heap=8m");
        doom_an_object();
        scrub_stack();
        loam_collect(f->self, LOAM_FULL);
        run_entry(&entries[i]);
        if (loam_weak_get(f->self, weak, NULL)) fail_msg("entry %zu kept the object", i);
    }
}

/* ---- Another thread collects ---- */

static void *await_collection(void *unused) {
    pass_turn(&turn, 1);
    await_turn(&turn, 2);
    return unused;
}

static bool is_over(void) {
    return __atomic_load_n(&turn, __ATOMIC_ACQUIRE) == 2; /* pairs with pass_turn() */
}

/* glibc's string functions happen to overwrite the vector registers, and musl's do not. */
#if __has_attribute(zero_call_used_regs)
__attribute__((zero_call_used_regs("all")))
#endif
static NOINLINE void
clear_registers(void) {
    __asm__ volatile("");
}

/* A signal finds the registers in use, and the 128 bytes below the stack pointer. */
LOAM_INLINE void spin(void) {
    leave_copies(hide(NULL), 16);
    clear_registers();
    pass_turn(&turn, 1);
    while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) != 2) continue; /* pairs with pass_turn() */
}

AFTER_DEAD_FRAME(by_blocking, loam_blocking(own.self, await_collection, NULL))
AFTER_DEAD_FRAME(by_polling, for (pass_turn(&turn, 1); !is_over();) loam_poll(own.self))
AFTER_DEAD_FRAME(by_allocating,
                 for (pass_turn(&turn, 1); !is_over();) loam_alloc(own.self, LOAM_BYTES, 40 * KIB))
AFTER_DEAD_FRAME(by_signal, spin())

static void a_dead_frame_keeps_nothing_on_a_parked_thread(struct fixture *f) {
    void (*entries[])(void) = {by_blocking, by_polling, by_allocating, by_signal};
    for (size_t i = 0; i < COUNT(entries); i++) {
        open_for_exact_frames(f, entries[i] == by_signal ? "statics=off"
                                                         : "statics=off,signals=off,min-heap=1g");
        pthread_t thread = start_thread(run_entry, &entries[i]);
        while (!__atomic_load_n(&turn, __ATOMIC_ACQUIRE)) loam_poll(f->self); /* with pass_turn() */
        loam_collect(f->self, LOAM_FULL);
        bool kept = loam_weak_get(f->self, weak, NULL);
        pass_turn(&turn, 2);
        join_thread(f->self, thread);
        if (kept) fail_msg("entry %zu kept the object", i);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_dead_frame_keeps_nothing_from_its_own_threads_collection, ANY),
        TEST(a_dead_frame_keeps_nothing_on_a_parked_thread, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
