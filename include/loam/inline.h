/* The fast paths and the machinery of the macros in loam.h. Programs do not name anything here, but
 * they compile it in: every layout and constant in this file is part of the binary interface. */
#ifndef LOAM_INLINE_H
#define LOAM_INLINE_H

#ifndef LOAM_LOAM_H
#error "include <loam/loam.h> instead"
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum { LOAM_GRANULE_ = 16, LOAM_INLINE_MAX_ = 256, LOAM_RUNS_PER_KIND_ = 80 };

typedef uintptr_t __attribute__((may_alias)) loam_word_;

enum { LOAM_WINDOW_ = 32 };

/* Free, zeroed cells of one kind and size class: those from `next` to `end`, or else some of the
 * LOAM_WINDOW_ cells that lie before `end`. */
struct loam_run_ {
    char *next, *end;
    uint32_t holes; /* a bit for each of the latter, in order of address */
    uint32_t block; /* only the library uses these two */
    void *freed;
};

struct loam_local_ {
    struct loam_local_ *outer;
    void *slot;
    loam_thread *thread;
};

/* How every loam_thread starts. */
struct loam_fast_ {
    struct loam_run_
        *runs; /* LOAM_RUNS_PER_KIND_ for each kind, by granules up to the inline max */
    size_t run_count;
    uintptr_t heap_start;
    size_t barrier_granules; /* 0 where the collector needs no barrier */
    uint64_t *unlogged;      /* a bit a granule: a store here has to be logged */
    struct loam_local_ *locals;
    uint32_t diverted; /* every store goes out of line */
    uint32_t stop_wanted;
};

LOAM_API void *loam_alloc_slow_(loam_thread *self, loam_kind kind, size_t size);
/* The same under a later name, so that a library which has no `holes` is refused when linking. */
LOAM_API void *loam_refill_(loam_thread *self, loam_kind kind, size_t size);
LOAM_API void loam_store_slow_(loam_thread *self, void *slot, const void *value);
LOAM_API void loam_log_slow_(loam_thread *self, void *slot);
LOAM_API void loam_touch_slow_(loam_thread *self, void *object);
LOAM_API void loam_poll_slow_(loam_thread *self);

LOAM_INLINE struct loam_fast_ *loam_fast_of_(loam_thread *self) {
    return (struct loam_fast_ *)(void *)self;
}

LOAM_INLINE void loam_keep_alive(const void *object) {
    __asm__ volatile("" : : "r"(object));
}

/* A later run is likely to lie there, and zeroing it should not have to wait for memory. */
LOAM_INLINE void loam_prefetch_beyond_(const char *cell) {
    __builtin_prefetch(cell + 4096);
}

/* Takes the next cell of a run that has one. A signal may stop the thread at any instruction, so
 * the cell's own address has to be in a register before the run gives it up. */
LOAM_INLINE void *loam_bump_(struct loam_run_ *run, size_t cell_size) {
    char *cell = run->next;
    __asm__ volatile("" : "+r"(cell));
    run->next = cell + cell_size;
    /* Nor may the object's first stores happen while the run still owns it. */
    __asm__ volatile("" : "+r"(cell) : "m"(run->next));
    if (!cell) __builtin_unreachable();
    loam_prefetch_beyond_(cell);
    return cell;
}

/* Takes a hole, or returns NULL. A stop leaves a thread the runs that its registers name, so `end`
 * stays in one for as long as `holes` is being changed. */
LOAM_INLINE void *loam_take_hole_(struct loam_run_ *run, size_t cell_size) {
    char *end = run->end;
    __asm__ volatile("" : "+r"(end), "+m"(run->holes));
    uint32_t holes = run->holes;
    if (!holes) return NULL;
    char *cell = end - (size_t)(LOAM_WINDOW_ - __builtin_ctz(holes)) * cell_size;
    __asm__ volatile("" : "+r"(cell));
    run->holes = holes & (holes - 1);
    __asm__ volatile("" : "+r"(cell) : "m"(run->holes), "r"(end));
    if (!cell) __builtin_unreachable();
    loam_prefetch_beyond_(cell);
    return cell;
}

LOAM_INLINE void *loam_alloc(loam_thread *self, loam_kind kind, size_t size) {
    struct loam_fast_ *fast = loam_fast_of_(self);
    size_t granules = (size + LOAM_GRANULE_ - 1) / LOAM_GRANULE_;
    size_t index = (size_t)kind * LOAM_RUNS_PER_KIND_ + granules;
    if (__builtin_expect(size <= LOAM_INLINE_MAX_ && index < fast->run_count, 1)) {
        struct loam_run_ *run = &fast->runs[index];
        if (__builtin_expect(run->next != run->end, 1))
            return loam_bump_(run, granules * LOAM_GRANULE_);
        void *cell = loam_take_hole_(run, granules * LOAM_GRANULE_);
        if (cell) return cell;
    }
    return loam_refill_(self, kind, size);
}

LOAM_INLINE void *loam_malloc(loam_thread *self, size_t size) {
    return loam_alloc(self, LOAM_WORDS, size + (size != SIZE_MAX));
}

/* The barrier, after a store. Volatile accesses keep the test behind the store, and a thread that
 * is stopped between the two still shows the collector both ends of the new edge. */
LOAM_INLINE bool loam_is_unlogged_(loam_thread *self, const void *address) {
    struct loam_fast_ *fast = loam_fast_of_(self);
    size_t granule = ((uintptr_t)address - fast->heap_start) / LOAM_GRANULE_;
    if (granule >= fast->barrier_granules) return false;
    volatile uint64_t *word = &fast->unlogged[granule / 64];
    return (__atomic_load_n(word, __ATOMIC_RELAXED) >> granule % 64 & 1) != 0;
}

LOAM_INLINE void loam_barrier_(loam_thread *self, void *slot, const void *value) {
    if (__builtin_expect(loam_is_unlogged_(self, slot), 0)) loam_log_slow_(self, slot);
    __asm__ volatile("" : : "r"(slot), "r"(value));
}

/* Such an object is logged whole, so its first granule stands for it. */
LOAM_INLINE void loam_touch(loam_thread *self, void *object) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__builtin_expect(loam_is_unlogged_(self, object), 0)) loam_touch_slow_(self, object);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

LOAM_INLINE void loam_store(loam_thread *self, void *slot, const void *value) {
    if (__builtin_expect(loam_fast_of_(self)->diverted != 0, 0)) {
        loam_store_slow_(self, slot, value);
    } else {
        __atomic_store_n((volatile loam_word_ *)slot, (uintptr_t)value, __ATOMIC_RELAXED);
        loam_barrier_(self, slot, value);
    }
}

LOAM_INLINE void loam_init_(loam_thread *self, void *slot, const void *value) {
    if (__builtin_expect(loam_fast_of_(self)->diverted != 0, 0))
        loam_store_slow_(self, slot, value);
    else
        *(loam_word_ *)slot = (uintptr_t)value;
}

LOAM_INLINE void loam_poll(loam_thread *self) {
    if (__builtin_expect(__atomic_load_n(&loam_fast_of_(self)->stop_wanted, __ATOMIC_RELAXED), 0))
        loam_poll_slow_(self);
}

LOAM_INLINE void *loam_locals(loam_thread *self) {
    return loam_fast_of_(self)->locals;
}

/* The fences keep the chain whole for a collector that stops this thread with a signal. */
LOAM_INLINE void loam_unwind(loam_thread *self, void *locals) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    loam_fast_of_(self)->locals = (struct loam_local_ *)locals;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

LOAM_INLINE struct loam_local_ *loam_enter_(struct loam_local_ *local) {
    local->outer = loam_fast_of_(local->thread)->locals;
    loam_unwind(local->thread, local);
    return local;
}

LOAM_INLINE void loam_leave_(struct loam_local_ **local) {
    loam_unwind((*local)->thread, (*local)->outer);
}

struct loam_scoped_ {
    loam_thread *thread;
    const void *variable;
};

LOAM_INLINE void loam_end_scope_(const struct loam_scoped_ *scoped) {
    const void *object;
    __builtin_memcpy(&object, scoped->variable, sizeof object);
    loam_release(scoped->thread, object);
}

#ifdef __cplusplus
}
#endif

#define LOAM_JOIN_(a, b) LOAM_JOIN2_(a, b)
#define LOAM_JOIN2_(a, b) a##b

#define LOAM_LOCAL_(self, variable, n)                                                             \
    struct loam_local_ LOAM_JOIN_(loam_root_, n) = {NULL, (void *)&(variable), (self)};            \
    struct loam_local_ *LOAM_JOIN_(loam_scope_, n) __attribute__((cleanup(loam_leave_), unused)) = \
        loam_enter_(&LOAM_JOIN_(loam_root_, n))

#define LOAM_SCOPED_(self, variable, n)                                                            \
    const struct loam_scoped_ LOAM_JOIN_(loam_retained_, n)                                        \
        __attribute__((cleanup(loam_end_scope_), unused)) = {(self), &(variable)}

/* The field may be a pointer, an integer or a union, as long as it is one word. */
#define LOAM_WRITE_(write, self, object, field, value)                                             \
    LOAM_WRITE2_(write, self, object, field, value, LOAM_JOIN_(loam_value_, __COUNTER__))
#define LOAM_WRITE2_(write, self, object, field, value, copy)                                      \
    __extension__({                                                                                \
        __typeof__((object)->field) copy = (value);                                                \
        const void *loam_bits_;                                                                    \
        (void)sizeof(char[sizeof(__typeof__(copy)) == sizeof(void *) ? 1 : -1]);                   \
        __builtin_memcpy(&loam_bits_, &(copy), sizeof(void *));                                    \
        write(self, &(object)->field, loam_bits_);                                                 \
    })

/* A stop between the stores must not take the old bits for a key that has died. */
#define LOAM_STORE_TAGGED_(self, object, field, value, tag_field, tag, n)                          \
    __extension__({                                                                                \
        __typeof__((object)->field) LOAM_JOIN_(n, _value) = (value);                               \
        __typeof__((object)->tag_field) LOAM_JOIN_(n, _tag) = (tag);                               \
        __typeof__(&*(object)) n = (object);                                                       \
        __atomic_store_n((volatile loam_word_ *)&(n)->field, 0, __ATOMIC_RELAXED);                 \
        __asm__ volatile("" : "+m"((n)->tag_field));                                               \
        (n)->tag_field = LOAM_JOIN_(n, _tag);                                                      \
        __asm__ volatile("" : : "m"((n)->tag_field));                                              \
        LOAM_STORE(self, n, field, LOAM_JOIN_(n, _value));                                         \
    })

#define LOAM_KIND_(heap, flags, layout, type, ...)                                                 \
    __extension__({                                                                                \
        loam_layout loam_layout_ = layout;                                                         \
        loam_kind_new(heap, #type, flags, &loam_layout_);                                          \
    })

/* The array's last element is the offset of the one reference in a tail element. */
#define LOAM_LAYOUT_(tails, tail_start, ...)                                                       \
    __extension__({                                                                                \
        static const uint32_t loam_at_[] = {                                                       \
            LOAM_JOIN_(LOAM_MAP_, LOAM_COUNT_(__VA_ARGS__))(__VA_ARGS__) 0};                       \
        loam_layout loam_made_ = {loam_at_,                                                        \
                                  loam_at_ + LOAM_COUNT_(__VA_ARGS__) - 1,                         \
                                  LOAM_COUNT_(__VA_ARGS__) - 1,                                    \
                                  tails,                                                           \
                                  tail_start,                                                      \
                                  (tails) * sizeof(void *),                                        \
                                  LOAM_JOIN_(LOAM_NAMES_, LOAM_ARITY_(__VA_ARGS__))(__VA_ARGS__)}; \
        loam_made_;                                                                                \
    })

#define LOAM_FIRST_(first, ...) first
#define LOAM_REST_(...) LOAM_JOIN_(LOAM_REST_, LOAM_ARITY_(__VA_ARGS__))(__VA_ARGS__)
#define LOAM_REST_ONE(first)
#define LOAM_REST_MANY(first, ...) , __VA_ARGS__
#define LOAM_NAMES_ONE(type) ""
#define LOAM_NAMES_MANY(type, ...) #__VA_ARGS__
#define LOAM_PICK_(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17,     \
                   a18, a19, a20, a21, a22, a23, a24, a25, a26, n, ...)                            \
    n
#define LOAM_COUNT_(...)                                                                           \
    LOAM_PICK_(__VA_ARGS__, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, \
               8, 7, 6, 5, 4, 3, 2, 1, ~)
#define LOAM_ARITY_(...)                                                                           \
    LOAM_PICK_(__VA_ARGS__, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY,      \
               MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, MANY, \
               ONE, ~)
#define LOAM_MAP_1(t)
#define LOAM_MAP_2(t, f) offsetof(t, f),
#define LOAM_MAP_3(t, f, ...) offsetof(t, f), LOAM_MAP_2(t, __VA_ARGS__)
#define LOAM_MAP_4(t, f, ...) offsetof(t, f), LOAM_MAP_3(t, __VA_ARGS__)
#define LOAM_MAP_5(t, f, ...) offsetof(t, f), LOAM_MAP_4(t, __VA_ARGS__)
#define LOAM_MAP_6(t, f, ...) offsetof(t, f), LOAM_MAP_5(t, __VA_ARGS__)
#define LOAM_MAP_7(t, f, ...) offsetof(t, f), LOAM_MAP_6(t, __VA_ARGS__)
#define LOAM_MAP_8(t, f, ...) offsetof(t, f), LOAM_MAP_7(t, __VA_ARGS__)
#define LOAM_MAP_9(t, f, ...) offsetof(t, f), LOAM_MAP_8(t, __VA_ARGS__)
#define LOAM_MAP_10(t, f, ...) offsetof(t, f), LOAM_MAP_9(t, __VA_ARGS__)
#define LOAM_MAP_11(t, f, ...) offsetof(t, f), LOAM_MAP_10(t, __VA_ARGS__)
#define LOAM_MAP_12(t, f, ...) offsetof(t, f), LOAM_MAP_11(t, __VA_ARGS__)
#define LOAM_MAP_13(t, f, ...) offsetof(t, f), LOAM_MAP_12(t, __VA_ARGS__)
#define LOAM_MAP_14(t, f, ...) offsetof(t, f), LOAM_MAP_13(t, __VA_ARGS__)
#define LOAM_MAP_15(t, f, ...) offsetof(t, f), LOAM_MAP_14(t, __VA_ARGS__)
#define LOAM_MAP_16(t, f, ...) offsetof(t, f), LOAM_MAP_15(t, __VA_ARGS__)
#define LOAM_MAP_17(t, f, ...) offsetof(t, f), LOAM_MAP_16(t, __VA_ARGS__)
#define LOAM_MAP_18(t, f, ...) offsetof(t, f), LOAM_MAP_17(t, __VA_ARGS__)
#define LOAM_MAP_19(t, f, ...) offsetof(t, f), LOAM_MAP_18(t, __VA_ARGS__)
#define LOAM_MAP_20(t, f, ...) offsetof(t, f), LOAM_MAP_19(t, __VA_ARGS__)
#define LOAM_MAP_21(t, f, ...) offsetof(t, f), LOAM_MAP_20(t, __VA_ARGS__)
#define LOAM_MAP_22(t, f, ...) offsetof(t, f), LOAM_MAP_21(t, __VA_ARGS__)
#define LOAM_MAP_23(t, f, ...) offsetof(t, f), LOAM_MAP_22(t, __VA_ARGS__)
#define LOAM_MAP_24(t, f, ...) offsetof(t, f), LOAM_MAP_23(t, __VA_ARGS__)
#define LOAM_MAP_25(t, f, ...) offsetof(t, f), LOAM_MAP_24(t, __VA_ARGS__)

#endif
