/* Reads the limits on memory and processors. One that cannot be read is no limit. None is cached,
 * since each can change while the process runs. */
#include "os/limits.h"

#include "os/memory.h"
#include "os/probe.h"

#include <linux/limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* The process's place in the hierarchy that has one controller. */
struct cgroup {
    const char *root, *controller;
    int version;              /* 1, 2, or 0 if there is no such hierarchy */
    char name[PATH_MAX];      /* as /proc/self/cgroup has it */
    char directory[PATH_MAX]; /* where its files are */
    size_t mount_length;      /* how much of `directory` is the mount point */
};

/* The first two numbers on the first line that starts with `label`. */
struct numbers {
    const char *label;
    size_t first, second;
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
    numbers->first = take_number(&line);
    numbers->second = take_number(&line);
    return false;
}

static struct numbers read_numbers(const char *directory, const char *file, const char *label) {
    struct numbers numbers = {label, SIZE_MAX, SIZE_MAX};
    char path[PATH_MAX];
    path[0] = '\0';
    if (append(path, directory) && append(path, file)) os_each_line(path, match_numbers, &numbers);
    return numbers;
}

static size_t read_number(const char *directory, const char *file) {
    return read_numbers(directory, file, "").first;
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

static void search(struct cgroup *cgroup, const char *file, bool (*match)(void *, char *)) {
    char path[PATH_MAX];
    path[0] = '\0';
    if (append(path, cgroup->root) && append(path, file)) os_each_line(path, match, cgroup);
}

/* The list of mounts is slow to read, so the usual mount point is tried first. */
static bool find_cgroup(struct cgroup *cgroup, const char *usual_v1_mount) {
    search(cgroup, "/proc/self/cgroup", match_membership);
    if (!cgroup->version) return false;
    if (!place(cgroup, cgroup->version == 1 ? usual_v1_mount : "/sys/fs/cgroup", cgroup->name))
        search(cgroup, "/proc/self/mountinfo", match_mount);
    return cgroup->mount_length != 0;
}

/* The least limit from the cgroup up to its mount point. */
static size_t tightest(struct cgroup *cgroup, size_t (*limit)(const struct cgroup *)) {
    size_t least = limit(cgroup);
    for (char *slash; (slash = strrchr(cgroup->directory + cgroup->mount_length, '/'));) {
        *slash = '\0';
        least = min_size(least, limit(cgroup));
    }
    return least;
}

static size_t memory_limit(const struct cgroup *cgroup) {
    if (cgroup->version == 1) return read_number(cgroup->directory, "/memory.limit_in_bytes");
    return min_size(read_number(cgroup->directory, "/memory.max"),
                    read_number(cgroup->directory, "/memory.high"));
}

static size_t processor_limit(const struct cgroup *cgroup) {
    bool v1 = cgroup->version == 1;
    struct numbers line =
        read_numbers(cgroup->directory, v1 ? "/cpu.cfs_quota_us" : "/cpu.max", "");
    size_t quota = line.first;
    if (quota == SIZE_MAX) return SIZE_MAX;
    size_t period = v1 ? read_number(cgroup->directory, "/cpu.cfs_period_us") : line.second;
    if (period == 0 || period == SIZE_MAX) return SIZE_MAX;
    return quota / period + (quota % period != 0);
}

size_t os_cgroup_memory_under(const char *root) {
    struct cgroup cgroup = {.root = root, .controller = "memory"};
    if (!find_cgroup(&cgroup, "/sys/fs/cgroup/memory")) return SIZE_MAX;
    size_t limit = SIZE_MAX;
    /* Version 1 gives the answer in one file, even for ancestors that a container hides. */
    if (cgroup.version == 1)
        limit = read_numbers(cgroup.directory, "/memory.stat", "hierarchical_memory_limit ").first;
    if (limit == SIZE_MAX) limit = tightest(&cgroup, memory_limit);
    /* Its "no limit" is the last page boundary below 2^63. */
    return limit > SIZE_MAX / 4 ? SIZE_MAX : limit;
}

size_t os_cgroup_processors_under(const char *root) {
    struct cgroup cgroup = {.root = root, .controller = "cpu"};
    if (!find_cgroup(&cgroup, "/sys/fs/cgroup/cpu")) return SIZE_MAX;
    return tightest(&cgroup, processor_limit);
}

size_t os_cgroup_memory(void) {
    return os_cgroup_memory_under("");
}

size_t os_machine_memory(void) {
    struct sysinfo machine;
    if (sysinfo(&machine) != 0) return SIZE_MAX;
    return (machine.totalram + machine.totalswap) * machine.mem_unit;
}

size_t os_address_space_left(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
    size_t pages = read_number("/proc/self", "/statm");
    size_t used = pages == SIZE_MAX ? 0 : pages * os_page_size();
    return limit.rlim_cur - min_size(used, limit.rlim_cur);
}

size_t os_data_limit(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur ? limit.rlim_cur : SIZE_MAX;
}

unsigned os_processor_count(void) {
    cpu_set_t allowed[8]; /* Linux can be built for 8192 processors, and one set holds 1024 */
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return 1;
    size_t count = (size_t)CPU_COUNT_S(sizeof allowed, allowed);
    if (count > 1) count = min_size(count, os_cgroup_processors_under(""));
    return (unsigned)max_size(count, 1);
}
