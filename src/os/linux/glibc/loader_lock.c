/* The loader's lock. dl_iterate_phdr() can only wait for it, and sometimes that would be for ever.
 *
 * glibc does not say where the lock is. It is the one recursive mutex among the loader's data that
 * a nested dl_iterate_phdr() takes once more. If there is no such thing, it is waited for as usual.
 */
#include "os/linux/glibc/glibc.h"

#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

/* A static link resolves this, as in tls.c. */
__asm__(".hidden _dl_load_write_lock");
extern pthread_mutex_t linked_lock __asm__("_dl_load_write_lock")
    __attribute__((weak, visibility("hidden")));
__asm__(".weak _dl_load_tls_lock\n.hidden _dl_load_tls_lock"); /* though a build may not use it */
extern pthread_mutex_t linked_tls_lock __asm__("_dl_load_tls_lock")
    __attribute__((weak, visibility("hidden")));

/* Written as the library is loaded, and in a child that has one thread. */
static pthread_mutex_t *lock, *tls_lock;
static bool orphaned;
static struct dl_phdr_info program;

struct search {
    char *at, *end;
    unsigned depth; /* the candidate's count in the outer call */
};

static int is_taken_again(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)object, (void)size;
    const struct search *search = arg;
    return ((pthread_mutex_t *)search->at)->__data.__count == search->depth + 1 ? 1 : -1;
}

__attribute__((no_sanitize("thread"))) static int find_lock(struct dl_phdr_info *object,
                                                            size_t size, void *arg) {
    (void)size;
    struct search *search = arg;
    program = *object;
    program.dlpi_tls_data = NULL;
    for (int id = gettid(); search->end - search->at >= (ptrdiff_t)sizeof(pthread_mutex_t) && !lock;
         search->at += sizeof(void *)) {
        pthread_mutex_t *mutex = (pthread_mutex_t *)search->at;
        search->depth = mutex->__data.__count;
        if (mutex->__data.__owner == id && mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
            dl_iterate_phdr(is_taken_again, search) == 1)
            lock = mutex;
    }
    return 1;
}

/* Even the thread that forked is not the owner any more, since it has a new id. */
static void note_fork(void) {
    orphaned = lock->__data.__lock != 0;
}

/* From glibc 2.35 it follows the loader's lock. */
static pthread_mutex_t *find_tls_lock(const char *end) {
    if (!lock) return NULL;
    if (lock == &linked_lock) return &linked_tls_lock;
    bool follows =
        (const char *)(lock + 2) <= end && lock[1].__data.__kind == PTHREAD_MUTEX_RECURSIVE;
    return follows ? lock + 1 : NULL;
}

__attribute__((constructor(102))) static void learn_loader(void) {
    struct search search = {.at = (char *)&linked_lock};
    const Elf64_Sym *symbol = NULL;
    void *pending = os_set_dlerror_aside();
    if (!search.at && (search.at = dlsym(RTLD_DEFAULT, "_rtld_global")))
        dladdr1(search.at, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT);
    os_put_dlerror_back(pending);
    search.end =
        search.at ? search.at + (symbol ? symbol->st_size : sizeof(pthread_mutex_t)) : NULL;
    dl_iterate_phdr(find_lock, &search);
    tls_lock = find_tls_lock(search.end);
    if (lock) pthread_atfork(NULL, NULL, note_fork);
}

const struct dl_phdr_info *os_program(void) {
    return &program;
}

/* Only the caller can have stored its own id there. */
__attribute__((no_sanitize("thread"))) bool os_caller_holds_loader(void) {
    int owner = lock ? *(volatile int *)&lock->__data.__owner : 0;
    return owner && owner == gettid();
}

/* ThreadSanitizer does not know the call that takes a clock, and would miss the locking. */
static int lock_for_a_while(pthread_mutex_t *mutex) {
    struct timespec deadline;
    clock_gettime(LOAM_SANITIZED ? CLOCK_REALTIME : CLOCK_MONOTONIC, &deadline);
    deadline.tv_nsec += (long)(200 * MICROSECOND);
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    return LOAM_SANITIZED ? pthread_mutex_timedlock(mutex, &deadline)
                          : pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &deadline);
}

bool os_lock_loader(const bool *lent) {
    if (!lock) return true;
    for (int error = pthread_mutex_trylock(lock); error;) {
        if (orphaned || __atomic_load_n(lent, __ATOMIC_ACQUIRE)) return false; /* with its setter */
        error = lock_for_a_while(lock);
    }
    return true;
}

void os_unlock_loader(void) {
    if (lock) pthread_mutex_unlock(lock);
}

const void *libc_frame_table(uintptr_t code) {
#if __GLIBC_PREREQ(2, 35)
    struct dl_find_object found;
    return _dl_find_object((void *)code, &found) == 0 ? found.dlfo_eh_frame : NULL;
#else
    /* A thread that is stopping the world may hold the lock, and be waiting for this one. */
    if (orphaned || (lock && pthread_mutex_trylock(lock) != 0)) return NULL;
    const void *table = listed_frame_table(code);
    os_unlock_loader();
    return table;
#endif
}

/* A sanitizer's pthread_create() may wait for the new thread, which lists the loaded objects and
 * their thread-local data. So neither lock can be held across it, and this only looks. A callback
 * that begins just afterwards goes unseen. */
static bool loader_is_idle(void) {
    if (!lock || orphaned) return true;
    if (os_caller_holds_loader() || lock_for_a_while(lock) != 0) return false;
    pthread_mutex_unlock(lock);
    return true;
}

/* pthread_create() takes the lock of thread-local storage, which dlopen() and dlclose() hold while
 * they wait for the loader's. It is recursive, so taking it first leaves nothing to wait for. */
bool libc_begin_starting(void) {
    if (LOAM_SANITIZED) return loader_is_idle();
    if (!tls_lock) return true;
    for (int error = pthread_mutex_trylock(tls_lock); error; error = lock_for_a_while(tls_lock))
        if (!orphaned && PEEK(lock->__data.__lock)) return false;
    return true;
}

void libc_end_starting(void) {
    if (tls_lock && !LOAM_SANITIZED) pthread_mutex_unlock(tls_lock);
}
