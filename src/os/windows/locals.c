/* Loam's own thread-local data, keys, and what the loader says of threads that start and end.
 *
 * A callback of FlsAlloc() would also run when a fiber is deleted, so this uses the loader's. */
#include "os/windows/win32.h"

#include <string.h>

enum { MOST_KEYS = 8, ROOM = 256 };

struct locals {
    void *values[MOST_KEYS];
    struct extent stack;
    _Alignas(16) char variables[ROOM];
};

/* The loader gives every thread a copy of this section, before the thread runs. */
__attribute__((section(".tls$LOAM"), used)) static struct locals pattern = {0};

extern ULONG _tls_index;

static struct locals *own_locals(void) {
    char **blocks;
    __asm__("movq %%gs:0x58, %0" : "=r"(blocks) : : "memory"); /* a new DLL may move the vector */
    struct locals *locals;
    __asm__("leaq %c2@secrel32(%1), %0" : "=r"(locals) : "r"(blocks[_tls_index]), "i"(&pattern));
    return locals;
}

/* Only the numbers matter, so nothing is ordered. Loam's variables all start as zero. */
static NOINLINE size_t place_variable(struct emulated_variable *variable) {
    static size_t used;
    size_t size = round_up(variable->size, 16), none = 0;
    size_t start = __atomic_fetch_add(&used, size, __ATOMIC_RELAXED);
    if (start + size > ROOM || variable->initial) abort();
    size_t place = offsetof(struct locals, variables) + start;
    return __atomic_compare_exchange_n(&variable->place, &none, place, false, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED)
               ? place
               : none;
}

void *os_thread_local(struct emulated_variable *variable);
void *os_thread_local(struct emulated_variable *variable) {
    size_t place = PEEK(variable->place);
    if (UNLIKELY(!place)) place = place_variable(variable);
    return (char *)own_locals() + place;
}

/* ---- Keys ---- */

static void (*destructors[MOST_KEYS])(void *);

/* Whoever hands the key to another thread publishes its destructor. */
bool os_make_key(os_key *key, void (*destroy)(void *)) {
    static unsigned made;
    *key = __atomic_fetch_add(&made, 1, __ATOMIC_RELAXED);
    if (*key >= MOST_KEYS) return false;
    destructors[*key] = destroy;
    return true;
}

void *os_key_value(os_key key) {
    return own_locals()->values[key];
}

bool os_set_key(os_key key, const void *value) {
    own_locals()->values[key] = (void *)value;
    return true;
}

static void destroy_values(void) {
    for (int round = 0; round < OS_KEY_ROUNDS; round++) {
        for (os_key key = 0; key < MOST_KEYS; key++) {
            void *value = os_key_value(key);
            os_set_key(key, NULL);
            if (value && destructors[key]) destructors[key](value);
        }
    }
}

/* ---- Threads' starts and ends ---- */

/* The system only tells of the current fiber's stack, so it is asked as a thread starts. One that
 * is older than the DLL is asked when it first attaches. */
bool os_own_stack(struct extent *stack) {
    struct extent *own = &own_locals()->stack;
    if (!own->high) {
        ULONG_PTR low, high;
        GetCurrentThreadStackLimits(&low, &high);
        *own = (struct extent){(char *)low, (char *)high};
    }
    *stack = *own;
    return true;
}

static void start_parts(void) {
    threads_start();
    suspending_start();
    modules_start();
}

void port_start(void) {
    static os_once_flag once;
    os_once(&once, start_parts);
}

/* The loader's lock orders these, and other threads read them only as hints. */
static void (*when_thread_starts)(void), (*when_others_killed)(void);
static unsigned calls_of_loader;

void on_thread_start(void (*fn)(void)) {
    POKE(when_thread_starts, fn);
}

void os_on_others_killed(void (*fn)(void)) {
    POKE(when_others_killed, fn);
}

bool loader_is_calling(void) {
    return PEEK(calls_of_loader) != 0;
}

static void NTAPI hear_loader(void *module, DWORD event, void *reserved) {
    (void)module, (void)reserved;
    __atomic_fetch_add(&calls_of_loader, 1, __ATOMIC_RELAXED);
    if (event == DLL_PROCESS_ATTACH || event == DLL_THREAD_ATTACH) {
        os_own_stack(&(struct extent){0});
        port_start();
    }
    if (event == DLL_THREAD_ATTACH && PEEK(when_thread_starts) && !is_own_thread())
        PEEK(when_thread_starts)();
    if (event == DLL_THREAD_DETACH) {
        destroy_values();
        stop_accepting_interrupts();
    }
    /* The module is pinned, so the process is ending. */
    if (event == DLL_PROCESS_DETACH && PEEK(when_others_killed)) PEEK(when_others_killed)();
    __atomic_fetch_sub(&calls_of_loader, 1, __ATOMIC_RELAXED);
}

/* The linker sorts these by name, so the C library's destructors, which may use a heap, come first.
 */
__attribute__((section(".CRT$XLY"), used)) static const PIMAGE_TLS_CALLBACK listener = hear_loader;
