#include "heap/size_class.h"

#include "os/os.h"

enum {
    RUN_SIZE =
        2048, /* is zeroed at a time: enough to repay the call, and still in the cache when used */
    BLOCK_PAGES = 8, /* fewer would take the lock more often, and more would idle in each thread */
    WASTE_DIVISOR = 64, /* a block grows until its last, partial cell is under this part of it */
};

_Static_assert((int)CLASS_COUNT <= (int)LOAM_RUNS_PER_KIND_, "a run for each class");

struct size_class size_classes[CLASS_COUNT];

static void fill_table(void) {
    for (uint32_t index = 1; index < CLASS_COUNT; index++) {
        uint32_t size =
            index <= 16 ? index * GRANULE : (9 + (index - 17) % 8) << (5 + (index - 17) / 8);
        uint32_t pages = BLOCK_PAGES;
        while (pages * PAGE % size > pages * PAGE / WASTE_DIVISOR) pages++;
        uint64_t starts = 0;
        for (uint32_t granule = 0; granule < 64; granule += size / GRANULE)
            starts |= (uint64_t)1 << granule;
        size_classes[index] = (struct size_class){
            .size = size,
            .inverse = UINT32_MAX / size + 1,
            .starts = starts,
            .run_size = size > RUN_SIZE ? size : RUN_SIZE / size * size,
            .block_pages = pages,
        };
    }
}

void size_classes_init(void) {
    static os_once_flag once;
    os_once(&once, fill_table);
}

unsigned size_class_aligned(size_t size, size_t alignment) {
    if (size > SMALL_MAX || alignment > PAGE) return LARGE;
    unsigned index = size_class_of(size ? size : 1);
    while (size_classes[index].size & (alignment - 1)) index++;
    return index;
}
