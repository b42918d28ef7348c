/* Reads the limits on memory and processors. One that cannot be read is no limit. None is cached,
 * since each can change while the process runs. */
#include "os/linux/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* The process's place in the hierarchy that has one controller. It is too large for a stack. */
struct cgroup {
    const char *root, *controller;
    int version;              /* 1, 2, or 0 if there is no such hierarchy */
    bool starved;             /* a file could not be opened just now */
    size_t mount_length;      /* how much of `directory` is the mount point */
    char name[PATH_MAX];      /* as /proc/self/cgroup has it */
    char directory[PATH_MAX]; /* where its files are */
    char path[PATH_MAX];      /* of the file being read */
};

enum { STATM_SIZE = 0, STATM_RESIDENT = 1, STATM_DATA = 5, MOST_NUMBERS };

/* The numbers on the first line that starts with `label`. */
struct numbers {
    const char *label;
    size_t at[MOST_NUMBERS];
};

static bool append(char path[PATH_MAX], const char *more) {
    size_t length = strlen(path);
    size_t added = strlen(more) + 1;
    if (length + added > PATH_MAX) return false;
    memcpy(path + length, more, added);
    return true;
}

/* "max" and "-1", the two ways to say that there is no limit, give SIZE_MAX. */
static size_t take_number(char **text) {
    *text += strspn(*text, " ");
    return **text >= '0' && **text <= '9' ? strtoul(*text, text, 10) : SIZE_MAX;
}

static bool match_numbers(void *arg, char *line) {
    struct numbers *numbers = arg;
    size_t length = strlen(numbers->label);
    if (strncmp(line, numbers->label, length) != 0) return true;
    line += length;
    for (int i = 0; i < MOST_NUMBERS; i++) numbers->at[i] = take_number(&line);
    return false;
}

static struct numbers no_numbers(const char *label) {
    struct numbers numbers = {.label = label};
    for (int i = 0; i < MOST_NUMBERS; i++) numbers.at[i] = SIZE_MAX;
    return numbers;
}

static void search(struct cgroup *cgroup, const char *directory, const char *file,
                   bool (*match)(void *, char *), void *arg) {
    cgroup->path[0] = '\0';
    if (!append(cgroup->path, directory) || !append(cgroup->path, file)) return;
    errno = 0;
    os_each_line(cgroup->path, match, arg);
    cgroup->starved |= errno == EMFILE || errno == ENFILE || errno == ENOMEM;
}

static size_t read_labelled(struct cgroup *cgroup, const char *directory, const char *file,
                            const char *label) {
    struct numbers numbers = no_numbers(label);
    search(cgroup, directory, file, match_numbers, &numbers);
    return numbers.at[0];
}

/* Version 1's "no limit" is the last page boundary below 2^63. */
static size_t read_limit(struct cgroup *cgroup, const char *file, const char *label) {
    size_t limit = read_labelled(cgroup, cgroup->directory, file, label);
    return limit > SIZE_MAX / 4 ? SIZE_MAX : limit;
}

static bool list_has(char *list, const char *word) {
    while (list)
        if (strcmp(strsep(&list, ","), word) == 0) return true;
    return false;
}

/* A line is "id:controllers:name". Version 2 lists none, and has those that version 1 has not. */
static bool match_membership(void *arg, char *line) {
    struct cgroup *cgroup = arg;
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line) return true;
    int version = *controllers ? 1 : 2;
    if (version == 1 && !list_has(controllers, cgroup->controller)) return true;
    cgroup->name[0] = '\0';
    cgroup->version = append(cgroup->name, strcmp(line, "/") == 0 ? "" : line) ? version : 0;
    return version == 2;
}

static bool place(struct cgroup *cgroup, const char *mount, const char *name) {
    cgroup->directory[0] = '\0';
    bool fits = append(cgroup->directory, cgroup->root) && append(cgroup->directory, mount);
    size_t mount_length = strlen(cgroup->directory);
    if (!fits || !append(cgroup->directory, name)) return false;
    size_t length = strlen(cgroup->directory);
    bool exists =
        append(cgroup->directory, "/cgroup.procs") && access(cgroup->directory, F_OK) == 0;
    cgroup->directory[length] = '\0';
    if (exists) cgroup->mount_length = mount_length;
    return exists;
}

/* mountinfo writes spaces, tabs, line ends and backslashes as a backslash and three octal digits.
 */
static char *unescape(char *text) {
    char *to = text;
    for (const char *from = text; *from; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return text;
}

/* A line is "id parent device subtree mount-point options... - type source options". */
static bool match_mount(void *arg, char *line) {
    struct cgroup *cgroup = arg;
    const char *type = cgroup->version == 1 ? " - cgroup " : " - cgroup2 ";
    if (!strstr(line, type)) return true;
    if (cgroup->version == 1 && !list_has(strrchr(line, ' ') + 1, cgroup->controller)) return true;
    for (int i = 0; i < 3; i++) strsep(&line, " ");
    char *subtree = strsep(&line, " ");
    char *mount = strsep(&line, " ");
    if (!line) return true;
    size_t length = strcmp(unescape(subtree), "/") == 0 ? 0 : strlen(subtree);
    if (strncmp(cgroup->name, subtree, length) != 0) return true;
    const char *rest = cgroup->name + length;
    return (*rest && *rest != '/') || !place(cgroup, unescape(mount), rest);
}

/* The list of mounts is slow to read, so the usual mount point is tried first. */
static bool find_cgroup(struct cgroup *cgroup, const char *root, const char *controller,
                        const char *usual_v1_mount) {
    cgroup->root = root;
    cgroup->controller = controller;
    search(cgroup, root, "/proc/self/cgroup", match_membership, cgroup);
    if (!cgroup->version) return false;
    if (!place(cgroup, cgroup->version == 1 ? usual_v1_mount : "/sys/fs/cgroup", cgroup->name))
        search(cgroup, root, "/proc/self/mountinfo", match_mount, cgroup);
    return cgroup->mount_length != 0;
}

/* Goes to the parent. False at the mount point. */
static bool ascend(struct cgroup *cgroup) {
    char *slash = strrchr(cgroup->directory + cgroup->mount_length, '/');
    if (slash) *slash = '\0';
    return slash;
}

static void tighten(size_t *limit, struct cgroup *cgroup, const char *file) {
    *limit = min_size(*limit, read_limit(cgroup, file, ""));
}

/* Returns the limit on memory alone. Version 1 limits memory plus swap, and version 2 swap. */
static size_t read_v1_limits(struct cgroup *cgroup, size_t *swap) {
    /* These allow even for ancestors that a container hides. */
    size_t memory = read_limit(cgroup, "/memory.stat", "hierarchical_memory_limit ");
    size_t both = read_limit(cgroup, "/memory.stat", "hierarchical_memsw_limit ");
    do {
        tighten(&memory, cgroup, "/memory.limit_in_bytes");
        tighten(&both, cgroup, "/memory.memsw.limit_in_bytes");
    } while (ascend(cgroup));
    if (both != SIZE_MAX) *swap = both - min_size(memory, both);
    return min_size(memory, both);
}

static size_t read_v2_limits(struct cgroup *cgroup, size_t *swap, size_t *high) {
    size_t memory = SIZE_MAX;
    do {
        tighten(&memory, cgroup, "/memory.max");
        tighten(swap, cgroup, "/memory.swap.max");
        tighten(high, cgroup, "/memory.high");
    } while (ascend(cgroup));
    return memory;
}

/* A cgroup is often allowed swap that the machine does not have. */
static size_t usable_swap(struct cgroup *cgroup, size_t allowed) {
    if (!allowed) return 0;
    size_t kib = read_labelled(cgroup, cgroup->root, "/proc/meminfo", "SwapTotal:");
    if (kib <= SIZE_MAX / 4 / KIB) return min_size(allowed, kib * KIB);
    return allowed == SIZE_MAX ? 0 : allowed;
}

bool os_cgroup_memory(const char *root, struct memory_limits *limits) {
    struct cgroup *cgroup = os_map(sizeof *cgroup);
    if (!cgroup) return false;
    size_t memory = SIZE_MAX, swap = SIZE_MAX, high = SIZE_MAX;
    if (find_cgroup(cgroup, root, "memory", "/sys/fs/cgroup/memory"))
        memory = cgroup->version == 1 ? read_v1_limits(cgroup, &swap)
                                      : read_v2_limits(cgroup, &swap, &high);
    size_t hard = memory == SIZE_MAX ? SIZE_MAX : memory + usable_swap(cgroup, swap);
    bool known = !cgroup->starved;
    os_unmap(cgroup, sizeof *cgroup);
    if (known) *limits = (struct memory_limits){min_size(memory, high), hard};
    return known;
}

static size_t processor_limit(struct cgroup *cgroup) {
    bool v1 = cgroup->version == 1;
    struct numbers line = no_numbers("");
    search(cgroup, cgroup->directory, v1 ? "/cpu.cfs_quota_us" : "/cpu.max", match_numbers, &line);
    size_t quota = line.at[0];
    if (quota == SIZE_MAX) return SIZE_MAX;
    size_t period = v1 ? read_limit(cgroup, "/cpu.cfs_period_us", "") : line.at[1];
    if (period == 0 || period == SIZE_MAX) return SIZE_MAX;
    return quota / period + (quota % period != 0);
}

size_t os_cgroup_processors(const char *root) {
    struct cgroup *cgroup = os_map(sizeof *cgroup);
    size_t least = SIZE_MAX;
    for (bool more = cgroup && find_cgroup(cgroup, root, "cpu", "/sys/fs/cgroup/cpu"); more;
         more = ascend(cgroup))
        least = min_size(least, processor_limit(cgroup));
    os_unmap(cgroup, sizeof *cgroup);
    return least;
}

size_t os_machine_memory(void) {
    struct sysinfo machine;
    if (sysinfo(&machine) != 0) return SIZE_MAX;
    return (machine.totalram + machine.totalswap) * machine.mem_unit;
}

static size_t statm_bytes(int field) {
    struct numbers pages = no_numbers("");
    os_each_line("/proc/thread-self/statm", match_numbers, &pages);
    return pages.at[field] == SIZE_MAX ? 0 : pages.at[field] * os_page_size();
}

size_t os_process_memory(void) {
    return statm_bytes(STATM_RESIDENT);
}

/* Not by getppid(), which would be one more call for a sandbox to allow. */
int os_parent_id(void) {
    struct numbers parent = no_numbers("PPid:\t");
    os_each_line("/proc/thread-self/status", match_numbers, &parent);
    return parent.at[0] == SIZE_MAX ? 0 : (int)parent.at[0];
}

/* `field` is where /proc/self/statm counts the pages that are charged to the limit. */
static size_t left_under(rlim_t limit, int field) {
    return limit == RLIM_INFINITY ? SIZE_MAX : limit - min_size(statm_bytes(field), limit);
}

size_t os_address_space_left(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 ? left_under(limit.rlim_cur, STATM_SIZE) : SIZE_MAX;
}

/* For Valgrind's sake, Linux takes a soft limit of zero to mean the hard one. */
size_t os_data_left(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_DATA, &limit) != 0) return SIZE_MAX;
    return left_under(limit.rlim_cur ? limit.rlim_cur : limit.rlim_max, STATM_DATA);
}

/* Not inlined, so that the set is off the stack while files are read. */
static NOINLINE size_t allowed_processors(void) {
    cpu_set_t allowed[8]; /* Linux can be built for 8192 processors, and one set holds 1024 */
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return 1;
    return (size_t)CPU_COUNT_S(sizeof allowed, allowed);
}

unsigned os_processor_count(void) {
    size_t count = allowed_processors();
    if (count > 1) count = min_size(count, os_cgroup_processors(""));
    return (unsigned)max_size(count, 1);
}

size_t os_file_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? min_size(limit.rlim_cur, INT_MAX) : INT_MAX;
}

/* Each new descriptor is the lowest that is free. */
bool os_open_files_exceed(size_t count) {
    int saved = errno;
    bool open = fcntl((int)count, F_GETFD) >= 0;
    errno = saved;
    return open;
}
