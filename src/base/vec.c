#include "base/vec.h"

#include "os/os.h"

bool vec_grow(struct vec *vec, size_t bytes) {
    size_t size = round_up(max_size(bytes, vec->mapped * 2), os_page_size());
    void *items = os_remap(vec->items, vec->mapped, size);
    if (!items) return false;
    /* Its far end is mostly room to grow. */
    if (size >= HUGE_PAGE && vec->mapped < HUGE_PAGE) os_set_huge_pages(items, size, false);
    vec->items = items;
    vec->mapped = size;
    return true;
}

void vec_free(struct vec *vec) {
    os_unmap(vec->items, vec->mapped);
    *vec = (struct vec){0};
}

void vec_clear(struct vec *vec) {
    if (vec->mapped > MIB) vec_free(vec);
    vec->count = 0;
}
