/* Keeps the record of written pages: asynchronous write protection through userfaultfd, read with
 * the PAGEMAP_SCAN ioctl. A descriptor is used or closed only after checking that it
 * still names the file that we opened, and used only in the process that opened it: in a child it
 * would read, and change, the parent's record. */
#include "os/linux/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The interface of Linux 6.7, whose headers need not be installed. */
struct uffdio_api {
    uint64_t api, features, ioctls;
};
struct uffdio_range {
    uint64_t start, len;
};
struct uffdio_register {
    struct uffdio_range range;
    uint64_t mode, ioctls;
};
struct uffdio_writeprotect {
    struct uffdio_range range;
    uint64_t mode;
};
struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
    uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};
#define UFFD_API 0xaaU
#define UFFDIO_API _IOWR(UFFD_API, 0x3f, struct uffdio_api)
#define UFFDIO_REGISTER _IOWR(UFFD_API, 0, struct uffdio_register)
#define UFFDIO_UNREGISTER _IOR(UFFD_API, 1, struct uffdio_range)
#define UFFDIO_WRITEPROTECT _IOWR(UFFD_API, 6, struct uffdio_writeprotect)
#define SCAN_PAGEMAP _IOWR('f', 16, struct scan_request)
enum {
    UFFDIO_REGISTER_MODE_WP = 2,
    UFFDIO_WRITEPROTECT_MODE_WP = 1,
    USER_MODE_ONLY = 1,
    FEATURE_WP_UNPOPULATED = 1 << 13,
    FEATURE_WP_ASYNC = 1 << 15,
    SCAN_AND_PROTECT = 1 << 0,
    SCAN_CHECK_WPASYNC = 1 << 1,
    CATEGORY_REGISTERED = 1 << 0,
    CATEGORY_WRITTEN = 1 << 1,
};

static long control(const struct held_file *file, unsigned long request, void *arg) {
    return syscall(SYS_ioctl, file->descriptor, request, arg);
}

static bool hold(struct held_file *file, int descriptor) {
    /* A program that has closed a standard stream expects its next open() to take that place. */
    if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
        int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        os_close(descriptor);
        descriptor = moved;
    }
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0) {
        os_close(descriptor);
        return false;
    }
    *file = (struct held_file){descriptor, status.st_dev, status.st_ino};
    /* Whoever opens our pagemap gets the same inode, but would have no use for this flag. */
    fcntl(descriptor, F_SETFL, O_APPEND | O_NONBLOCK);
    return true;
}

static bool is_held(const struct held_file *file) {
    struct stat status;
    return file->descriptor > STDERR_FILENO && fstat(file->descriptor, &status) == 0 &&
           status.st_dev == file->device && status.st_ino == file->inode;
}

static bool is_usable(const struct write_record *record, const struct held_file *file) {
    return record->process == getpid() && is_held(file);
}

static void drop(struct held_file *file) {
    if (is_held(file) && (fcntl(file->descriptor, F_GETFL) & O_APPEND)) os_close(file->descriptor);
    file->descriptor = -1;
}

static struct uffdio_range whole_range(const struct write_record *record) {
    return (struct uffdio_range){(uintptr_t)record->start, round_up(record->size, os_page_size())};
}

/* Reports the pages that `request` selects. False if that may not have been all. */
static bool scan_for(struct write_record *record, struct scan_request request, struct extent range,
                     range_fn *report, void *arg) {
    const struct scan_region *regions = record->regions;
    uintptr_t end = (uintptr_t)range.high;
    request.size = sizeof request;
    request.flags |= SCAN_CHECK_WPASYNC; /* or a lost registration would read as no writes */
    request.end = round_up(end, os_page_size());
    request.regions = (uintptr_t)regions;
    request.region_count = REGIONS_AT_ONCE;
    request.return_mask = request.category_mask;
    for (request.start = (uintptr_t)range.low; request.start < end;
         request.start = request.walk_end) {
        request.walk_end = 0;
        long count = control(&record->pagemap, SCAN_PAGEMAP, &request);
        if (count < 0 || request.walk_end <= request.start) return false;
        for (long i = 0; i < count; i++)
            report(arg, (char *)regions[i].start, (char *)min_size(regions[i].end, end));
    }
    return true;
}

/* Reports what is written in the first `size` bytes. */
static bool scan(struct write_record *record, size_t size, range_fn *report, void *arg) {
    return scan_for(record, (struct scan_request){.category_mask = CATEGORY_WRITTEN},
                    (struct extent){record->start, record->start + size}, report, arg);
}

static void ignore(void *arg, char *start, char *end) {
    (void)arg, (void)start, (void)end;
}

/* Pages that are added to the record count as written. */
static bool enrol(struct write_record *record, struct uffdio_range pages) {
    struct uffdio_register range = {.range = pages, .mode = UFFDIO_REGISTER_MODE_WP};
    return control(&record->faults, UFFDIO_REGISTER, &range) == 0;
}

static bool watch(struct write_record *record) {
    return enrol(record, whole_range(record));
}

static bool open_descriptors(struct write_record *record) {
    record->process = getpid();
    record->faults.descriptor = record->pagemap.descriptor = -1;
    struct uffdio_api api = {.api = UFFD_API,
                             .features = FEATURE_WP_ASYNC | FEATURE_WP_UNPOPULATED};
    return hold(&record->faults, (int)syscall(SYS_userfaultfd, O_CLOEXEC | USER_MODE_ONLY)) &&
           control(&record->faults, UFFDIO_API, &api) == 0 &&
           hold(&record->pagemap, os_open("/proc/thread-self/pagemap"));
}

bool os_record_open(struct write_record *record, char *start, size_t size) {
    record->start = start;
    record->size = size;
    if (open_descriptors(record) && watch(record) && scan(record, os_page_size(), ignore, NULL))
        return true;
    os_record_close(record);
    return false;
}

void os_record_close(struct write_record *record) {
    /* Closing alone would leave the range registered while a child has a copy of the descriptor. */
    struct uffdio_range range = whole_range(record);
    if (range.len && is_usable(record, &record->faults))
        control(&record->faults, UFFDIO_UNREGISTER, &range);
    os_record_after_fork(record);
}

void os_record_after_fork(struct write_record *record) {
    drop(&record->faults);
    drop(&record->pagemap);
}

static bool set_protection(struct write_record *record, uintptr_t start, uintptr_t end,
                           uint64_t mode) {
    struct uffdio_writeprotect request = {{start, end - start}, mode};
    return start < end && is_usable(record, &record->faults) &&
           control(&record->faults, UFFDIO_WRITEPROTECT, &request) == 0;
}

/* From /proc/self/status. Sizes are in KiB. */
struct status {
    size_t pinned, size, data;
};

static bool has_label(const char *line, const char *label) {
    return strncmp(line, label, strlen(label)) == 0;
}

static bool note_status(void *arg, char *line) {
    struct status *status = arg;
    const char *value = line + strcspn(line, "\t");
    if (has_label(line, "VmSize:")) status->size = strtoul(value, NULL, 10);
    if (has_label(line, "VmPin:")) status->pinned = strtoul(value, NULL, 10);
    if (!has_label(line, "VmData:")) return true;
    status->data = strtoul(value, NULL, 10);
    return false;
}

static bool note_ring(void *has_ring, char *line) {
    *(bool *)has_ring = strstr(line, "[io_uring]") != NULL;
    return !*(bool *)has_ring;
}

/* Whether the process could ever lock memory at will. A ring outlasts the capability that it was
 * made with, and only exec adds to those that are permitted. */
static bool exempt = true;

__attribute__((constructor(101))) static void learn_capabilities(void) {
    enum { VERSION_3 = 0x20080522, PERMITTED = 1, IPC_LOCK = 14 }; /* see capget(2) */
    uint32_t header[] = {VERSION_3, 0}, sets[2][3] = {0};
    int saved = errno;
    if (syscall(SYS_capget, header, sets) == 0) exempt = sets[0][PERMITTED] >> IPC_LOCK & 1;
    errno = saved;
}

/* Some kernels do not count what io_uring pins for a process that may lock memory at will, so there
 * any ring is suspect. The list of mappings is slow to read, and is read again only when those that
 * are not private data, as a ring is not, have changed in size. */
static bool may_have_pins(struct write_record *record) {
    struct status status = {.pinned = SIZE_MAX};
    os_each_line("/proc/thread-self/status", note_status, &status);
    if (status.pinned) return true;
    if (exempt && status.size - status.data != record->other_mappings) {
        record->other_mappings = status.size - status.data;
        record->has_ring = true;
        os_each_line("/proc/thread-self/maps", note_ring, &record->has_ring);
    }
    return record->has_ring;
}

bool os_each_written(struct write_record *record, size_t size,
                     void (*report)(void *arg, char *start, char *end), void *arg) {
    bool grown = size > record->size, was_pinned = record->pinned;
    record->size = max_size(record->size, size);
    record->pinned = may_have_pins(record);
    if (is_usable(record, &record->pagemap) && is_held(&record->faults) &&
        (!grown || watch(record))) {
        bool blind = was_pinned || record->pinned;
        if (blind && size) report(arg, record->start, record->start + size);
        if (blind || scan(record, size, report, arg)) return true;
    }
    os_record_close(record);
    /* Some kernels leave pages marked as protected when a descriptor is closed, and do not note
     * the writes that follow. */
    struct uffdio_range all = whole_range(record);
    if (os_record_open(record, record->start, record->size) &&
        !set_protection(record, all.start, all.start + all.len, 0))
        os_record_close(record);
    if (size) report(arg, record->start, record->start + size);
    return is_usable(record, &record->pagemap);
}

void os_protect(struct write_record *record, char *start, char *end) {
    if (record->pinned) return; /* the faults would be for nothing */
    set_protection(record, round_up((uintptr_t)start, os_page_size()),
                   round_down((uintptr_t)end, os_page_size()), UFFDIO_WRITEPROTECT_MODE_WP);
}

/* ---- Memory of the program's ---- */

enum { MOST_LISTINGS = 4 }; /* in a stop: enough for a program and its large libraries */

/* What was registered with descriptors that are lost fails is_ours(). */
bool os_record_is_reliable(struct write_record *record) {
    if (!is_usable(record, &record->pagemap) || !is_held(&record->faults)) {
        os_record_close(record);
        if (!open_descriptors(record)) {
            os_record_close(record);
            return false;
        }
    }
    bool was_pinned = record->pinned;
    record->listings = 0;
    record->pinned = may_have_pins(record);
    return !was_pinned && !record->pinned;
}

static struct uffdio_range range_of(struct extent pages) {
    return (struct uffdio_range){(uintptr_t)pages.low, (uintptr_t)(pages.high - pages.low)};
}

/* The search looks at no page, and fails unless some descriptor has them all. Registering then
 * changes nothing, and fails unless that is ours. */
static bool is_ours(struct write_record *record, struct extent pages) {
    struct scan_request unregistered = {.category_inverted = CATEGORY_REGISTERED,
                                        .category_mask = CATEGORY_REGISTERED};
    return scan_for(record, unregistered, pages, ignore, NULL) && enrol(record, range_of(pages));
}

struct mappings {
    struct extent wanted, found; /* the second is empty if some of them are shared */
    bool allows_files;
};

/* Takes in the next mapping up, and returns whether to go on. */
static bool add_mapping(struct mappings *mappings, char *low, char *high, bool is_private,
                        uint64_t inode) {
    is_private = is_private && (!inode || mappings->allows_files);
    if (high <= mappings->wanted.low) return true;
    if (mappings->found.low) low = mappings->found.low;
    mappings->found = is_private ? (struct extent){low, high} : (struct extent){0};
    return is_private && high < mappings->wanted.high;
}

/* A line begins "start-end rwxp offset device inode". */
static bool note_mapping(void *mappings, char *line) {
    const size_t sharing = sizeof " rwx" - 1;
    char *low = (char *)strtoul(line, &line, 16);
    char *high = *line ? (char *)strtoul(line + 1, &line, 16) : NULL;
    const char *device = strchr(line, ':'), *inode = device ? strchr(device, ' ') : NULL;
    return add_mapping(mappings, low, high, strlen(line) > sharing && line[sharing] == 'p',
                       inode ? strtoul(inode, NULL, 10) : 1);
}

/* An older kernel has to list all the mappings, which takes milliseconds if they are many. */
static struct extent private_mappings_of(struct write_record *record, struct extent pages,
                                         bool allows_files) {
    struct mappings mappings = {.wanted = pages, .allows_files = allows_files};
    struct mapping_query query = {.end = (uintptr_t)pages.low};
    int maps = os_open("/proc/thread-self/maps");
    bool answered;
    do {
        query = (struct mapping_query){.size = sizeof query, .address = query.end};
        answered = syscall(SYS_ioctl, maps, QUERY_MAPPING, &query) == 0;
    } while (answered && add_mapping(&mappings, (char *)query.start, (char *)query.end,
                                     !(query.flags & MAPPING_SHARED), query.inode));
    os_close(maps);
    if (!answered && record->listings++ < MOST_LISTINGS)
        os_each_line("/proc/thread-self/maps", note_mapping, &mappings);
    return mappings.found;
}

/* Shared memory can be written through another mapping. Whole mappings are registered, since
 * mremap() would fail on one that this had cut in two. They may have marks from an earlier record.
 */
bool os_record_add(struct write_record *record, struct extent pages, bool is_static) {
    if (is_ours(record, pages)) return true;
    struct extent whole = private_mappings_of(record, pages, is_static);
    return whole.low <= pages.low && whole.high >= pages.high && enrol(record, range_of(whole)) &&
           set_protection(record, (uintptr_t)whole.low, (uintptr_t)whole.high, 0);
}

bool os_take_written(struct write_record *record, struct extent pages, range_fn *report,
                     void *arg) {
    struct scan_request written = {.flags = SCAN_AND_PROTECT, .category_mask = CATEGORY_WRITTEN};
    return is_ours(record, pages) && scan_for(record, written, pages, report, arg);
}
