/* No write is missed, whatever happens to the descriptors or the mapping. */
#include "helpers.h"
#include "os/linux/linux.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { PAGES = 2048 };

static struct write_record record;
static char *heap;
static size_t size;
static bool written[2 * PAGES];

static char *page(size_t index) {
    return heap + index * os_page_size();
}

static void note(void *arg, char *start, char *end) {
    (void)arg;
    for (; start < end; start += os_page_size()) written[(start - heap) / os_page_size()] = true;
}

static size_t count_written(void) {
    memset(written, 0, sizeof written);
    os_each_written(&record, size, note, NULL);
    size_t count = 0;
    for (size_t i = 0; i < sizeof written; i++) count += written[i];
    return count;
}

static int make_heap(void **state) {
    size = PAGES * os_page_size();
    heap = os_reserve(4 * size);
    os_commit(heap, size, false);
    *state = os_record_open(&record, heap, size) ? &record : NULL;
    os_set_huge_pages(heap, size / 2, true);
    memset(heap, 1, size);
    os_protect(&record, heap, heap + size);
    return 0;
}

static int free_heap(void **state) {
    (void)state;
    os_record_close(&record);
    os_unmap(heap, 4 * (PAGES * os_page_size()));
    return 0;
}

/* After a mishap everything counts as written, until it is protected again. */
static bool recovers(void) {
    for (int i = 0; i < 2; i++)
        if (count_written() != PAGES) return false;
    os_protect(&record, heap, heap + size);
    *page(9) = 2;
    return count_written() == 1 && written[9];
}

static void exactly_the_written_pages_are_reported(void **state) {
    if (!*state) skip();
    assert_int_equal(count_written(), 0);
    for (size_t i = 1; i < PAGES; i += 2) *page(i) = 2;
    assert_int_equal(count_written(), PAGES / 2);
    for (size_t i = 1; i < PAGES; i += 2) assert_true(written[i]);
}

static void writes_by_the_kernel_count(void **state) {
    if (!*state) skip();
    int zeros = open("/dev/zero", O_RDONLY);
    assert_int_equal(read(zeros, page(5), 8), 8);
    close(zeros);
    assert_int_equal(count_written(), 1);
    assert_true(written[5]);
}

static void part_of_a_page_is_never_protected(void **state) {
    if (!*state) skip();
    *page(1) = *page(2) = *page(3) = 2;
    assert_int_equal(count_written(), 3);
    os_protect(&record, page(1) + 1, page(3) + 1);
    assert_int_equal(count_written(), 2);
    assert_true(written[1] && written[3]);
}

static void writes_to_released_and_new_pages_count(void **state) {
    if (!*state) skip();
    os_release(heap, size);
    *page(7) = *page(PAGES - 1) = 2;
    os_commit(heap + size, size, false);
    size *= 2;
    count_written();
    os_protect(&record, page(PAGES), page(PAGES + 8));
    *page(PAGES + 1) = *page(2 * PAGES - 1) = 2;
    count_written();
    assert_true(written[7] && written[PAGES - 1] && written[PAGES + 1] && written[2 * PAGES - 1]);
    assert_false(written[PAGES + 2]);
}

static void pages_count_as_written_while_they_may_be_pinned(void **state) {
    int ring = *state ? (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}) : -1;
    if (ring < 0) skip();
    void *queue = mmap(NULL, os_page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
    assert_ptr_not_equal(queue, MAP_FAILED);
    struct iovec buffer = {page(PAGES - 2), os_page_size()};
    assert_int_equal(syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1), 0);
    for (int i = 0; i < 2; i++) {
        os_protect(&record, heap, heap + size);
        count_written();
        assert_true(written[PAGES - 2]);
    }
    assert_int_equal(syscall(SYS_io_uring_register, ring, IORING_UNREGISTER_BUFFERS, NULL, 0), 0);
    munmap(queue, os_page_size());
    close(ring);
    assert_int_equal(count_written(), PAGES);
    os_protect(&record, heap, heap + size);
    assert_int_equal(count_written(), 0);
}

static bool sees_pins_after_dropping_capabilities(void) {
    int ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    struct iovec buffer = {page(PAGES - 2), os_page_size()};
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {0};
    if (mmap(NULL, os_page_size(), PROT_READ, MAP_SHARED, ring, 0) == MAP_FAILED ||
        syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1) != 0 ||
        syscall(SYS_capset, &header, none) != 0)
        return false;
    count_written();
    os_protect(&record, heap, heap + size);
    return count_written() == PAGES;
}

static void a_ring_may_outlast_the_right_to_lock_memory(void **state) {
    int ring = *state ? (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}) : -1;
    if (ring < 0) skip();
    close(ring);
    assert_true_in_child(sees_pins_after_dropping_capabilities);
}

static void a_reused_descriptor_is_left_alone(void **state) {
    if (!*state) skip();
    const int *ours[] = {&record.faults.descriptor, &record.pagemap.descriptor};
    for (size_t i = 0; i < 2; i++) {
        int other = open("/dev/null", O_WRONLY | O_APPEND);
        int reused = dup2(other, *ours[i]);
        assert_true(recovers());
        assert_int_equal(write(reused, "x", 1), 1);
        close(reused);
        close(other);
    }
}

static void standard_streams_are_not_taken(void **state) {
    if (!*state) skip();
    int input = dup(STDIN_FILENO);
    close(STDIN_FILENO);
    close(record.faults.descriptor);
    close(record.pagemap.descriptor);
    assert_true(recovers());
    assert_int_equal(dup(input), STDIN_FILENO);
    close(input);
}

static void a_lost_registration_is_noticed(void **state) {
    if (!*state) skip();
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    assert_ptr_equal(mmap(heap, size, PROT_READ | PROT_WRITE, flags, -1, 0), heap);
    memset(heap, 1, size);
    assert_true(recovers());
}

static bool recovers_when_told(void) {
    os_record_after_fork(&record);
    return recovers();
}

static bool recovers_untold(void) {
    os_protect(&record, heap, heap + size);
    return recovers();
}

static void a_child_leaves_its_parents_record_alone(void **state) {
    if (!*state) skip();
    *page(3) = 2;
    assert_true_in_child(recovers_when_told);
    assert_true_in_child(recovers_untold);
    assert_int_equal(count_written(), 1);
    assert_true(written[3]);
}

static void without_descriptors_everything_is_written(void **state) {
    (void)state;
    os_record_close(&record);
    rlim_t files = set_limit(RLIMIT_NOFILE, 0);
    size_t count = count_written();
    set_limit(RLIMIT_NOFILE, files);
    assert_int_equal(count, PAGES);
}

#define ON_HEAP(test) cmocka_unit_test_setup_teardown(test, make_heap, free_heap)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_HEAP(exactly_the_written_pages_are_reported),
        ON_HEAP(writes_by_the_kernel_count),
        ON_HEAP(part_of_a_page_is_never_protected),
        ON_HEAP(writes_to_released_and_new_pages_count),
        ON_HEAP(pages_count_as_written_while_they_may_be_pinned),
        ON_HEAP(a_ring_may_outlast_the_right_to_lock_memory),
        ON_HEAP(a_reused_descriptor_is_left_alone),
        ON_HEAP(standard_streams_are_not_taken),
        ON_HEAP(a_lost_registration_is_noticed),
        ON_HEAP(a_child_leaves_its_parents_record_alone),
        ON_HEAP(without_descriptors_everything_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
