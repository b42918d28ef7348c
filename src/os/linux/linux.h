/* What the files of the Linux port share. The rules of os/os.h hold here too. */
#pragma once

#include "os/os.h"

#include <link.h>

/* ---- memory.c ---- */

/* Inaccessible address space aligned to a huge page, or NULL; os_commit() makes parts usable. */
void *os_reserve(size_t size);
bool os_commit(void *start, size_t size, bool executable);
void os_decommit(void *start, size_t size);

/* Like os_map(), at a given address that is not mapped. A system may always refuse. */
bool os_map_at(void *start, size_t size, bool executable);

/* ---- owned.c: where each of Loam's own mappings starts ----
 *
 * The scan of a stack whose top is unknown can end there. */

/* Both allow NULL. A mapping goes unlisted if there is no memory for a longer list. */
void os_own(const void *start);
void os_disown(const void *start);

/* The lowest start in (`low`, `high`), or else `high`. */
char *os_first_owned(const char *low, char *high);

/* ---- probe.c: none is a cancellation point ---- */

/* Whether an aligned word can be read; true if the system will not say. It costs a system call. */
bool os_can_read(uintptr_t address);

/* A read-only descriptor that exec closes, or -1. */
int os_open(const char *path);
void os_close(int descriptor);

/* Linux 6.11's struct procmap_query. */
struct mapping_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint64_t unused[4];
};
#define QUERY_MAPPING _IOWR('f', 17, struct mapping_query)
enum { MAPPING_READABLE = 1, MAPPING_WRITABLE = 2, MAPPING_SHARED = 8 };

/* ---- limits.c ---- */

/* The processors that the cgroup's quota amounts to, or SIZE_MAX. */
size_t os_cgroup_processors(const char *root);

/* ---- stack.c ---- */

/* As far as the first thread's stack may grow. */
struct extent os_main_stack(void);

/* What pthread_getattr_np() says of the calling thread. May use malloc. */
bool os_pthread_stack(struct extent *stack);

/* ---- segments.c ---- */

const Elf64_Phdr *elf_header_of(const struct dl_phdr_info *object, Elf64_Word type);

/* The .eh_frame_hdr of the object that holds some code, or NULL. Takes the loader's lock. */
const void *listed_frame_table(uintptr_t code);

/* The list of objects that the loader keeps for debuggers, or NULL. */
const struct r_debug *debuggers_list(const struct dl_phdr_info *program);

/* These fail only for want of memory. The second takes the loader's lock. */
void segments_clear(struct segments *segments);
bool segments_add(struct segments *segments, const struct dl_phdr_info *object);
bool segments_add_listed(struct segments *segments);

/* ---- What each C library's folder has, besides its part of os/os.h ---- */

/* The signal that pthread_cancel() sends. */
extern const int libc_cancel_signal;

/* An address at the top of the first thread's stack, above all its frames. */
uintptr_t libc_stack_start(void);

/* Like dl_iterate_phdr(), but the program's name is "". */
typedef int object_fn(struct dl_phdr_info *object, size_t size, void *arg);
int libc_each_object(object_fn *visit, void *arg);

/* Like listed_frame_table(), but with no lock where the C library has a way. */
const void *libc_frame_table(uintptr_t code);

/* Starts a thread that has `blocked` blocked. The caller has to stay open to the stop signal: it
 * may wait here for a lock of the C library's that a thread stopped by another heap holds. */
bool libc_start_thread(pthread_t *thread, const sigset_t *blocked, void *(*fn)(void *), void *arg);

/* Around that. The first fails if starting would have to wait for a callback of the loader. */
bool libc_begin_starting(void);
void libc_end_starting(void);
