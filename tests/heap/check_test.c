/* The check functions pass a sound heap, and name each sort of damage. */
#include "heap/check.h"
#include "runtime/heap.h"
#include "support/objects.h"

/* Sets a variable for as long as the check takes. */
#define EXPECT(check, variable, damaged, words)                                                    \
    do {                                                                                           \
        __typeof__(variable) sound = (variable);                                                   \
        assert_null(check);                                                                        \
        (variable) = (damaged);                                                                    \
        const char *problem = (check);                                                             \
        (variable) = sound;                                                                        \
        assert_mentions(problem ? problem : "nothing", words);                                     \
    } while (0)

#define EXPECT_OF_BIT(check, bitmap, bit, words)                                                   \
    EXPECT(check, (bitmap)[(bit) / 64], (bitmap)[(bit) / 64] ^ UINT64_C(1) << (bit) % 64, words)

static node *old_list(struct fixture *f) {
    node *list = new_list(f, 10);
    LOAM_LOCAL(f->self, list);
    loam_collect(f->self, LOAM_FULL);
    return list;
}

static void a_damaged_block(struct fixture *f) {
    open_exact(f, "");
    struct space *space = &f->heap->space;
    char *cell = (char *)old_list(f);
    struct block *block = block_of(space, cell);
    size_t granule = granule_of(space, cell), page = granule * GRANULE / PAGE;
    EXPECT_OF_BIT(block_problem(space, block), space->used_pages, page, "pages");
    EXPECT_OF_BIT(block_problem(space, block), space->white, granule, "white");
    EXPECT_OF_BIT(block_problem(space, block), space->allocated, granule + 1, "out of place");
    EXPECT_OF_BIT(block_problem(space, block), space->old, granule, "is not young");
    EXPECT_OF_BIT(block_problem(space, block), space->old, granule + 1, "lost count");
    EXPECT(block_problem(space, block), block->live, block->live + 1, "lost count");
    block = block_of(space, (char *)new_node(f, 0));
    EXPECT(block_problem(space, block), block->available, true, "offered");
    EXPECT(block_problem(space, block), space->young[block->young_index - 1], NULL, "misplaced");
}

static void a_damaged_space(struct fixture *f) {
    open_exact(f, "belts=10.10.90");
    struct space *space = &f->heap->space;
    old_list(f);
    new_node(f, 0);
    struct increment *first = TAILQ_FIRST(&space->increments);
    EXPECT(space_problem(space), space->used_bytes, space->used_bytes - PAGE, "totals");
    EXPECT(space_problem(space), space->old_bytes, space->old_bytes + GRANULE, "totals");
    EXPECT(space_problem(space), space->young_count, space->young_count + 1, "young");
    EXPECT(space_problem(space), space->resident_bytes, 0, "does not have");
    EXPECT(space_problem(space), space->covered, 0, "does not have");
    EXPECT(space_problem(space), first->bytes, first->bytes + PAGE, "sizes");
    EXPECT(space_problem(space), first->rank, UINT64_MAX, "out of order");
}

static void a_damaged_allocator(struct fixture *f) {
    open_exact(f, "");
    struct allocator *allocator = &f->self->allocator;
    struct block *block = block_of(&f->heap->space, (char *)new_node(f, 0));
    run *cells = allocator_run(allocator, f->nodes, block->size_class);
    char *beyond = block->start + (size_t)block->pages * PAGE + GRANULE;
    EXPECT(allocator_problem(allocator), block->owned, false, "none of its runs");
    EXPECT(allocator_problem(allocator), cells->block, 0, "none of its runs");
    EXPECT(allocator_problem(allocator), cells->end, beyond, "outside");
    EXPECT(allocator_problem(allocator), cells->next, beyond, "outside");
}

static void a_damaged_registry(struct fixture *f) {
    (void)f;
    static char keys[100][GRANULE];
    struct registry registry = {.entry_size = sizeof(struct entry)};
    for (size_t i = 0; i < COUNT(keys); i++) assert_non_null(registry_add(&registry, keys[i]));
    struct entry *entry = registry_at(&registry, 0);
    EXPECT(registry_problem(&registry), registry.settled, COUNT(keys) + 1, "settled");
    EXPECT(registry_problem(&registry), entry->key, keys[1], "cannot find");
    registry_free(&registry);
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(a_damaged_block, "marksweep"),
        TEST_UNDER(a_damaged_space, "beltway"),
        TEST_UNDER(a_damaged_allocator, "marksweep"),
        TEST(a_damaged_registry, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
