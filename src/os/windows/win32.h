/* What the files of the Windows port share. It needs Windows 8 or later.
 *
 * A suspended thread may hold any lock that the system keeps in user space: the process heap's, the
 * loader's, or one behind WaitOnAddress(). So a stop uses only calls that go straight to the
 * kernel. An exiting thread holds the loader's lock while it waits for a heap's, so nothing here
 * takes the loader's lock once the port has started. */
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#include <winternl.h>

#include "os/os.h"

/* ---- locals.c ---- */

/* Runs as the program or the DLL is loaded, or earlier if Loam is called earlier. */
void port_start(void);

/* Whether some thread is in Loam's handler for a thread's start or end, where it has the loader's
 * lock. No new thread can begin meanwhile. */
bool loader_is_calling(void);

/* Has `fn` called on each of the program's threads that starts from now on. */
void on_thread_start(void (*fn)(void));

/* ---- threads.c ---- */

void threads_start(void);
bool is_own_thread(void);

/* ---- suspend.c ---- */

void suspending_start(void);
void stop_accepting_interrupts(void);
bool caller_is_suspending(void);

/* ---- memory.c ---- */

/* The run of alike pages from the one that holds `address`. */
struct region {
    char *low, *high;
    void *allocation;
    bool readable;
};

struct region region_at(const void *address);

/* Like os_peek(), but it asks the system only about pages outside `known`, which starts zeroed. */
bool peek_within(struct region *known, void *to, const void *from, size_t size);

/* ---- modules.c ---- */

enum { MODULE_NAME_SIZE = 1024 };

struct module {
    char *base;
    bool is_program;
    const char *path;
};

void modules_start(void);

/* Between these no module is unmapped. The first is false if one could not be noted. */
bool modules_hold(void);
void modules_release(void);

/* Stops when `visit` returns false, and then returns false. */
bool each_module(bool (*visit)(void *arg, const struct module *module), void *arg);

static inline const IMAGE_NT_HEADERS *headers_of(const char *base) {
    return (const IMAGE_NT_HEADERS *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
}

/* ---- tls.c ---- */

/* Adds a module's own thread-local data, and the variables that GCC emulates in a part of it. */
bool tls_add_native(struct segments *segments, const struct module *module);
bool tls_add_emulated(struct segments *segments, const struct module *module, struct extent data);

/* What GCC keeps of such a variable. `place` is the run-time library's to set. */
struct emulated_variable {
    size_t size, alignment, place;
    const char *initial;
};

/* ---- files.c ---- */

/* The handle behind a descriptor of the C library, or INVALID_HANDLE_VALUE. */
HANDLE handle_of(int file);

/* CreateFileW() for a name in UTF-8. A failure sets errno. */
HANDLE open_named(const char *name, DWORD access, DWORD disposition, DWORD flags);

/* `length` is in characters, or -1. Text that does not fit gives "", and false. */
bool to_utf8(const wchar_t *wide, int length, char *text, size_t size);
