/* The kinds that the random mutator mixes: each way to describe references, with each freedom that
 * a kind can give the collector. */
#include "model.h"

#include "harness.h"

static const uint32_t word_0[] = {0}, word_1[] = {WORD};
static const uint32_t words_0_2[] = {0, 2 * WORD}, words_1_3[] = {WORD, 3 * WORD};

static const loam_layout two_fields = {.fields = words_0_2, .field_count = 2};
static const loam_layout typed_fields = {.fields = words_1_3, .field_count = 2};
static const loam_layout plain_tail = {
    .tail_fields = word_0, .tail_field_count = 1, .tail_start = WORD, .tail_stride = WORD};
static const loam_layout field_and_pairs = {.fields = word_0,
                                            .field_count = 1,
                                            .tail_fields = word_1,
                                            .tail_field_count = 1,
                                            .tail_start = WORD,
                                            .tail_stride = 2 * WORD};

/* These name slots more than once, as the layout of a union does. */
static const uint32_t words_1_3_1[] = {WORD, 3 * WORD, WORD}, word_0_twice[] = {0, 0};
static const loam_layout typed_union = {.fields = words_1_3_1, .field_count = 3};
static const loam_layout tail_of_unions = {
    .tail_fields = word_0_twice, .tail_field_count = 2, .tail_start = WORD, .tail_stride = WORD};

static void trace_odd_words(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)data;
    for (size_t i = 1; i < size / WORD; i += 2) loam_trace(tracer, (void **)object + i);
}

static void trace_tail(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)data;
    loam_trace_range(tracer, (void **)object + 1, size / WORD * WORD - WORD);
}

static void trace_repeatedly(loam_tracer *tracer, void *object, size_t size, void *data) {
    trace_odd_words(tracer, object, size, data);
    trace_tail(tracer, object, size, data);
    trace_odd_words(tracer, object, size, data);
}

static void trace_part_of_tail(loam_tracer *tracer, void *object, size_t size, size_t from,
                               size_t to, void *data) {
    (void)size, (void)data;
    if (from < WORD) from = WORD;
    if (from < to) loam_trace_range(tracer, (char *)object + from, to - from);
}

/* Each byte of a pattern has this tag. */
static const loam_field tagged_pair = {
    .offset = WORD, .tag_mask = 0xc0, .first_tag = 0x80, .last_tag = 0x80};

enum speciality { USUAL, RANGED, TAGGED, DESTRUCTIBLE };

static const struct shape {
    const char *name;
    unsigned flags;
    enum speciality speciality;
    const loam_layout *layout;
    loam_trace_fn *trace;
    size_t first, stride, most, least_size;
} shapes[] = {
    {"array", 0, USUAL, &plain_tail, NULL, 1, 1, SIZE_MAX, WORD},
    {"fields", 0, USUAL, &two_fields, NULL, 0, 2, 2, 3 * WORD},
    {"pairs", 0, USUAL, &field_and_pairs, NULL, 0, 2, SIZE_MAX, WORD},
    {"bytes", 0, USUAL, NULL, NULL, 0, 1, 0, 1},
    {"unzeroed", LOAM_UNZEROED, USUAL, NULL, NULL, 0, 1, 0, 1},
    {"words", LOAM_CONSERVATIVE, USUAL, NULL, NULL, 1, 1, SIZE_MAX, 1},
    {"ambiguous fields", LOAM_CONSERVATIVE, USUAL, &two_fields, NULL, 0, 2, 2, 3 * WORD},
    {"typed fields", LOAM_TYPED, USUAL, &typed_fields, NULL, 1, 2, 2, 4 * WORD},
    {"typed array", LOAM_TYPED, USUAL, &plain_tail, NULL, 1, 1, SIZE_MAX, WORD},
    {"callback", 0, USUAL, NULL, trace_odd_words, 1, 2, SIZE_MAX, 1},
    {"concurrent callback", LOAM_CONCURRENT, USUAL, NULL, trace_tail, 1, 1, SIZE_MAX, WORD},
    {"typed union", LOAM_TYPED, USUAL, &typed_union, NULL, 1, 2, 2, 4 * WORD},
    {"typed array of unions", LOAM_TYPED, USUAL, &tail_of_unions, NULL, 1, 1, SIZE_MAX, WORD},
    {"repeating callback", 0, USUAL, NULL, trace_repeatedly, 1, 1, SIZE_MAX, WORD},
    {"ranges", 0, RANGED, NULL, NULL, 1, 1, SIZE_MAX, WORD},
    {"concurrent ranges", LOAM_CONCURRENT, RANGED, NULL, NULL, 1, 1, SIZE_MAX, WORD},
    {"tagged pairs", 0, TAGGED, NULL, NULL, 1, 2, SIZE_MAX, WORD},
    {"destructible", 0, DESTRUCTIBLE, &plain_tail, NULL, 1, 1, SIZE_MAX, WORD},
};

/* The first is the commonest, as in a runtime that has told Loam everything. */
static const unsigned freedoms[] = {
    LOAM_BARRIERED | LOAM_MOVABLE,
    LOAM_BARRIERED,
    LOAM_MOVABLE,
    0,
    LOAM_BARRIERED | LOAM_MOVABLE | LOAM_TENURED,
    LOAM_BARRIERED | LOAM_UNCOLLECTABLE,
    LOAM_UNCOLLECTABLE,
    LOAM_BARRIERED | LOAM_IMMORTAL,
};

/* Type information blocks are static for some kinds, and immortal for the others. */
static const loam_layout *type_for(struct sorts *sorts, const struct actor *actor,
                                   const loam_layout *layout, unsigned flags) {
    if (!(flags & LOAM_MOVABLE)) return layout;
    loam_kind types = loam_kind_new(actor->heap, "type", LOAM_IMMORTAL, NULL);
    loam_layout *type = loam_alloc(actor->self, types, sizeof *type);
    if (!type) diverged(actor, NULL, "no type information block: %s", loam_error());
    *type = *layout;
    sorts->immortal_types++;
    return type;
}

static void add_sort(struct sorts *sorts, const struct actor *actor, const struct shape *shape,
                     unsigned flags) {
    struct sort *sort = &sorts->all[sorts->count++];
    *sort = (struct sort){shape->name,
                          0,
                          flags,
                          shape->first,
                          shape->stride,
                          shape->most,
                          shape->least_size,
                          NULL,
                          shape->speciality == TAGGED,
                          shape->speciality == DESTRUCTIBLE};
    if (flags & LOAM_TYPED) sort->type = type_for(sorts, actor, shape->layout, flags);
    if (shape->trace)
        sort->kind = loam_kind_new_traced(actor->heap, shape->name, flags, shape->trace, NULL);
    else if (shape->speciality == RANGED)
        sort->kind =
            loam_kind_new_ranged(actor->heap, shape->name, flags, trace_part_of_tail, NULL);
    else if (sort->tagged)
        sort->kind =
            loam_kind_new_fields(actor->heap, shape->name, flags, &tagged_pair, 1, 0, 2 * WORD);
    else if (!shape->layout && (flags & ~(unsigned)LOAM_CONSERVATIVE) == 0)
        sort->kind = flags ? LOAM_WORDS : LOAM_BYTES;
    else
        sort->kind =
            loam_kind_new(actor->heap, shape->name, flags, sort->type ? NULL : shape->layout);
    if (!sort->kind || (sort->destructible &&
                        !loam_set_destructor(actor->heap, sort->kind, hand_back_destroyed, NULL)))
        diverged(actor, NULL, "no kind %s: %s", shape->name, loam_error());
}

/* ---- Weak slots ---- */

static void trace_weak_slots(loam_tracer *tracer, void *object, size_t size, void *is_ephemeron) {
    (void)size;
    if (is_ephemeron)
        loam_trace_ephemeron(tracer, object, (void **)object + 1);
    else
        loam_trace_weak(tracer, object);
}

static void trace_weak_part(loam_tracer *tracer, void *object, size_t size, size_t from, size_t to,
                            void *is_ephemeron) {
    (void)from, (void)to;
    trace_weak_slots(tracer, object, size, is_ephemeron);
}

/* One slot that is read plainly has a cycle clear them all in one stop, so some runs have none. */
static void add_weak_sorts(struct sorts *sorts, const struct actor *actor, bool ephemerons) {
    static const loam_field weak[] = {{.role = LOAM_WEAK}};
    static const loam_field pair[] = {{.role = LOAM_KEY},
                                      {.offset = WORD, .role = LOAM_VALUE_OF_KEY}};
    static const unsigned usual = LOAM_BARRIERED | LOAM_MOVABLE;
    static const unsigned flags[MAX_WEAK_SORTS] = {
        usual, usual, usual | LOAM_CONCURRENT, LOAM_BARRIERED | LOAM_TENURED, LOAM_MOVABLE, 0};
    void *data = ephemerons ? sorts : NULL;
    sorts->weak_count = actor->plan->barriered_only ? 4 : MAX_WEAK_SORTS;
    for (size_t i = 0; i < sorts->weak_count; i++) {
        struct sort *sort = &sorts->weak[ephemerons][i];
        *sort = (struct sort){
            .name = ephemerons ? "ephemeron slots" : "weak slot", .flags = flags[i], .stride = 1};
        if (actor->plan->seed % 4 || i % 2) sort->flags |= LOAM_WEAK_LOADS;
        if (i % 3 == 0)
            sort->kind = loam_kind_new_fields(actor->heap, sort->name, sort->flags,
                                              ephemerons ? pair : weak, 1 + ephemerons, 0, 0);
        else if (i % 3 == 1)
            sort->kind =
                loam_kind_new_traced(actor->heap, sort->name, sort->flags, trace_weak_slots, data);
        else
            sort->kind =
                loam_kind_new_ranged(actor->heap, sort->name, sort->flags, trace_weak_part, data);
        if (!sort->kind) diverged(actor, NULL, "no kind %s: %s", sort->name, loam_error());
    }
}

/* ---- All of them ---- */

void sorts_make(struct sorts *sorts, const struct actor *actor) {
    _Static_assert(COUNT(freedoms) * COUNT(shapes) <= MAX_SORTS, "room for every sort");
    for (size_t i = 0; i < COUNT(freedoms); i++)
        for (const struct shape *shape = shapes; shape < shapes + COUNT(shapes); shape++)
            if (!actor->plan->barriered_only || (freedoms[i] & LOAM_BARRIERED) || !shape->most)
                add_sort(sorts, actor, shape, shape->flags | freedoms[i]);
    add_weak_sorts(sorts, actor, false);
    add_weak_sorts(sorts, actor, true);
    sorts->generator =
        (struct sort){.name = "generator",
                      .kind = loam_kind_new(actor->heap, "generator", LOAM_MOVABLE, NULL),
                      .flags = LOAM_MOVABLE,
                      .first = SIZE_MAX,
                      .stride = 2};
}

const struct sort *sort_pick(struct actor *actor) {
    size_t among = 3;
    if (by_chance(actor, 4)) among = COUNT(shapes);
    if (by_chance(actor, 8)) among = actor->sorts->count;
    return &actor->sorts->all[draw(actor, among)];
}

size_t sort_slot_count(const struct sort *sort, size_t size) {
    size_t words = size / WORD; /* and a stride is 1 or 2 */
    size_t fit = words > sort->first ? ((words - sort->first - 1) >> (sort->stride - 1)) + 1 : 0;
    return fit < sort->most ? fit : sort->most;
}

/* ---- Patterns. Sizes and sorts are random, so the loops avoid branching on them. ---- */

/* All ones if the word is no slot, and otherwise zero. */
static inline uint64_t unless_slot(const struct record *record, size_t word) {
    const struct sort *sort = record->sort;
    size_t past = word - sort->first;
    return (uint64_t)((word >= sort->first) & ((past & (sort->stride - 1)) == 0) &
                      (past < record->slot_count * sort->stride)) -
           1;
}

/* The bytes of an object's last word that lie within its size. */
static inline uint64_t within(size_t size) {
    return UINT64_MAX >> (-size % WORD * 8);
}

/* Every byte is from 0x80 to 0xbf, so that no word or part of one is an address or a NaN box. */
static inline uint64_t pattern_at(const struct record *record, size_t word) {
    const struct sort *sort = record->sort;
    if ((sort->type || sort->destructible) && word == 0)
        return sort->type ? (uintptr_t)sort->type : (uintptr_t)record;
    uint64_t bits = (record->id << 20 ^ word) * 0x9e3779b97f4a7c15;
    return ((bits ^ bits >> 29) & 0x3f3f3f3f3f3f3f3f) | 0x8080808080808080;
}

/* The seal is the first word that is no slot, or the next such if that one only gives the type. */
static void choose_seal(struct record *record) {
    size_t words = (record->size + WORD - 1) / WORD, word = record->sort->first == 0;
    if (record->sort->type && record->sort->stride == 2) word = 2;
    if (!record->sort->most) word = 0;
    uint64_t mask = word + 1 < words ? UINT64_MAX : within(record->size);
    record->seal = word < words ? (struct seal){pattern_at(record, word) & mask, mask, word}
                                : (struct seal){0};
}

/* Relaxed, and paired with nothing: a marker may be reading a conservative object. */
static inline void put(struct ref object, size_t word, uint64_t bits) {
    __atomic_store_n((loam_word_ *)(void *)object.address + word, bits, __ATOMIC_RELAXED);
}

static inline uint64_t get(struct ref object, size_t word) {
    return ((const loam_word_ *)(void *)object.address)[word];
}

void pattern_write(struct ref object) {
    struct record *record = object.record;
    size_t last = (record->size - 1) / WORD;
    for (size_t i = 0; i <= last; i++)
        if (unless_slot(record, i))
            put(object, i, pattern_at(record, i) & (i < last ? UINT64_MAX : within(record->size)));
    choose_seal(record);
}

void pattern_begin(const struct actor *actor, struct ref object) {
    if (object.record->sort->flags & LOAM_UNZEROED) {
        pattern_write(object);
        return;
    }
    const struct record *record = object.record;
    size_t last = (record->size - 1) / WORD;
    uint64_t set = get(object, last) & within(record->size);
    for (size_t i = 0; i < last; i++) {
        set |= get(object, i);
        put(object, i, pattern_at(record, i) & unless_slot(record, i));
    }
    put(object, last, pattern_at(record, last) & unless_slot(record, last) & within(record->size));
    if (set) diverged(actor, record, "new %p has bits %#zx set", (void *)object.address, set);
    choose_seal(object.record);
}

void pattern_check(const struct actor *actor, struct ref object, size_t size) {
    for (size_t i = 0; i * WORD < size; i++) {
        uint64_t expected = pattern_at(object.record, i), found = get(object, i);
        uint64_t mask = size - i * WORD < WORD ? within(size) : UINT64_MAX;
        if ((found ^ expected) & mask & unless_slot(object.record, i))
            diverged(actor, object.record, "%p holds %#zx at offset %zu, not %#zx",
                     (void *)object.address, found, i * WORD, expected);
    }
}
