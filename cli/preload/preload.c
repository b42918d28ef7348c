/* libloam-run.so, which `loam run` preloads into every program that it starts.
 *
 * LD_LIBRARY_PATH loses to a DT_RPATH, and to a script that puts its own folder first. Preloading
 * the drop-in wins, but would also put its GC_ functions in front of those of a program that has
 * another collector, and would stop one with another C library from starting. An LD_AUDIT module
 * makes the dynamic linker fix the size of static TLS early, which breaks jemalloc and the
 * sanitizers. So this library has no GC_ name and needs no other library. Only a process that turns
 * out to have some other libgc.so.1 is started again, with the drop-in preloaded for it alone.
 *
 * The constructor runs before any other (-z initfirst), so nothing has happened yet that would
 * happen twice. Neither the C library nor a sanitizer that wraps it is ready then, which is why the
 * code calls only syscall(), and has its own functions for strings. */
#include "preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* A process need not have any of these. Only glibc has _r_debug. */
extern void *GC_malloc(size_t size);
#pragma weak GC_malloc
#pragma weak _r_debug
#pragma weak dlsym
#pragma weak syscall
#pragma weak __errno_location

#define PRELOAD "LD_PRELOAD="
/* Its value is the process's name. It is the last variable, if it is there. */
#define RESTARTED "LOAM_RESTARTED="
#define BY_DESCRIPTOR "/proc/self/fd/"

enum { PROCESS_NAME_SIZE = 16, MOST_DIGITS = 10 };

static char drop_in[PATH_MAX]; /* empty where it cannot be used */
static bool began_with_libgc;

/* ---- Strings ---- */

static size_t length_of(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

/* What follows `prefix` in `text`, or NULL if it does not start with that. */
static char *after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return NULL;
    return (char *)text;
}

static bool same(const char *a, const char *b) {
    const char *rest = after(a, b);
    return rest && !*rest;
}

static bool has(const char *text, char wanted) {
    while (*text && *text != wanted) text++;
    return *text;
}

/* Returns the copy's end. It may overlap `from`, if it starts earlier. */
static char *copy(char *to, const char *from) {
    while ((*to = *from++)) to++;
    return to;
}

static char *last_part(const char *path) {
    const char *part = path;
    for (; *path; path++)
        if (*path == '/') part = path + 1;
    return (char *)part;
}

/* Also "libgc.so.1.5.4". */
static bool names_libgc(const char *path) {
    const char *rest = after(last_part(path), DROP_IN_LIBRARY);
    return rest && (!*rest || *rest == '.');
}

/* ---- What the process was given ---- */

/* The entry that starts with `prefix`, or else the NULL after the last. */
static char **variable(char **environment, const char *prefix) {
    while (*environment && !after(*environment, prefix)) environment++;
    return environment;
}

static size_t count_of(char **list) {
    size_t count = 0;
    while (list[count]) count++;
    return count;
}

static void leave_mark(char **environment, char mark, const char *program, const char *file) {
    const char *entry = *variable(environment, "LOAM_RUN_MARK=");
    long fd = entry ? syscall(SYS_openat, AT_FDCWD, after(entry, "LOAM_RUN_MARK="),
                              O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC)
                    : -1;
    if (fd < 0) return;
    struct iovec parts[] = {
        {&mark, 1}, {(char *)program, length_of(program) + 1}, {(char *)file, length_of(file) + 1}};
    syscall(SYS_writev, fd, parts, mark == MARK_DROP_IN ? 1 : 3);
    syscall(SYS_close, fd);
}

/* The drop-in lies beside this library. */
static void locate_drop_in(void) {
    for (const struct link_map *each = _r_debug.r_map; each; each = each->l_next) {
        if (each->l_ld != _DYNAMIC || length_of(each->l_name) >= PATH_MAX - sizeof DROP_IN_LIBRARY)
            continue;
        copy(drop_in, each->l_name);
        copy(last_part(drop_in), DROP_IN_LIBRARY);
    }
}

static const struct link_map *loaded_libgc(void) {
    const struct link_map *each = _r_debug.r_map;
    while (each && !names_libgc(each->l_name)) each = each->l_next;
    return each;
}

/* A file's dynamic section comes after its code. */
static const struct link_map *file_with_code(uintptr_t address) {
    const struct link_map *found = _r_debug.r_map;
    for (const struct link_map *each = found; each; each = each->l_next)
        if (each->l_addr <= address && address < (uintptr_t)each->l_ld) found = each;
    return found;
}

/* ---- Starting again ---- */

/* Not if the dynamic linker was run as a command, since it has dropped its own arguments; nor under
 * Valgrind, which the program would leave. */
static bool can_restart(char **environment) {
    for (const struct link_map *each = _r_debug.r_map; each; each = each->l_next)
        if (after(last_part(each->l_name), "vgpreload")) return false;
    const ElfW(auxv_t) *entry = (void *)(environment + count_of(environment) + 1);
    while (entry->a_type != AT_NULL && entry->a_type != AT_BASE) entry++;
    return entry->a_type == AT_BASE && entry->a_un.a_val;
}

/* Adds the drop-in's name in a form that LD_PRELOAD can hold, in which a space ends a name. Returns
 * the descriptor that this took, or -1. */
static long name_drop_in(char **end) {
    long fd = has(drop_in, ' ') ? syscall(SYS_openat, AT_FDCWD, drop_in, O_RDONLY) : -1;
    *end = copy(*end, fd < 0 ? drop_in : BY_DESCRIPTOR);
    char digits[MOST_DIGITS + 1], *first = digits + MOST_DIGITS;
    *first = '\0';
    for (long rest = fd; rest > 0 || (rest == 0 && !*first); rest /= 10)
        *--first = (char)('0' + rest % 10);
    *end = copy(*end, first);
    return fd;
}

/* Returns only if that fails. */
static void restart(char **arguments, char **environment) {
    char **preload = variable(environment, PRELOAD);
    char program[PATH_MAX];
    long length = syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
    if (length < 0 || !*preload || !can_restart(environment)) return;
    program[length] = '\0';

    size_t count = count_of(environment);
    size_t size = (count + 2) * sizeof *environment + length_of(*preload) + PATH_MAX +
                  sizeof RESTARTED + PROCESS_NAME_SIZE;
    char **changed = (char **)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
    if (changed == MAP_FAILED) return;
    for (size_t i = 0; i < count; i++) changed[i] = environment[i];
    char *end = changed[preload - environment] = (char *)(changed + count + 2);
    end = copy(end, PRELOAD);
    long fd = name_drop_in(&end);
    changed[count] = copy(copy(end, ":"), after(*preload, PRELOAD)) + 1;
    syscall(SYS_prctl, PR_GET_NAME, copy(changed[count], RESTARTED));

    syscall(SYS_execve, program, arguments, changed);
    if (fd >= 0) syscall(SYS_close, fd);
    syscall(SYS_munmap, changed, size);
}

/* Undoes what restart() changed, so that neither the program nor its children see any of it. */
static void settle(char **environment, char **restarted) {
    syscall(SYS_prctl, PR_SET_NAME, after(*restarted, RESTARTED));
    *restarted = NULL;
    char *entry = *variable(environment, PRELOAD);
    if (!entry || !has(entry, ':')) return;
    char *list = after(entry, PRELOAD), *rest = list;
    const char *digit = after(list, BY_DESCRIPTOR);
    if (digit) {
        long fd = 0;
        for (; *digit != ':'; digit++) fd = fd * 10 + *digit - '0';
        syscall(SYS_close, fd);
    }
    while (*rest++ != ':') continue;
    copy(list, rest);
}

static void reach_libgc(char **arguments, char **environment) {
    const char *program = *arguments ? *arguments : "";
    const struct link_map *libgc = loaded_libgc();
    char **restarted = variable(environment, RESTARTED);
    began_with_libgc = libgc || *restarted;
    if (*restarted || (libgc && same(libgc->l_name, drop_in))) {
        if (*restarted) settle(environment, restarted);
        leave_mark(environment, MARK_DROP_IN, "", "");
    } else if (libgc) {
        restart(arguments, environment);
        leave_mark(environment, MARK_NOT_RESTARTED, program, libgc->l_name);
    } else if (GC_malloc) {
        const char *file = file_with_code((uintptr_t)GC_malloc)->l_name;
        leave_mark(environment, *file ? MARK_OTHER_NAME : MARK_BUILT_IN, program, file);
    }
}

/* glibc gives a constructor the arguments of main(). */
__attribute__((constructor)) static void begin(int count, char **arguments, char **environment) {
    (void)count;
    if (!&_r_debug || !syscall) return;
    int saved = errno;
    locate_drop_in();
    if (*drop_in) reach_libgc(arguments, environment);
    errno = saved;
}

/* ---- What is loaded later ---- */

typedef void *opener(const char *file, int mode);

/* A plugin may need libgc.so.1 and have a DT_RPATH too, and by then it is too late to start again.
 * The dynamic linker takes a library of that name that it already has, so the drop-in is loaded
 * first, in a scope of its own where it hides nobody's names. Threads may race to do that.
 *
 * The last call must be a jump: dlopen() searches the paths of the file that it returns to. */
void *dlopen(const char *file, int mode) {
    static opener *found;
    opener *next = __atomic_load_n(&found, __ATOMIC_ACQUIRE); /* pairs with the store below */
    if (!next) {
        if (!dlsym || !(next = (opener *)dlsym(RTLD_NEXT, "dlopen"))) return NULL;
        if (*drop_in && !began_with_libgc) next(drop_in, RTLD_NOW | RTLD_LOCAL);
        __atomic_store_n(&found, next, __ATOMIC_RELEASE);
    }
    return next(file && *drop_in && names_libgc(file) ? DROP_IN_LIBRARY : file, mode);
}

/* AddressSanitizer refuses to start behind a preloaded library, in case that wraps malloc(). `loam
 * run` also says this in ASAN_OPTIONS; a script may replace those, and a program this function. */
const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return ASAN_IN_ANY_ORDER;
}
