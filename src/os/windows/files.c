/* The files that Loam writes, and its messages. Loam's names are UTF-8 and the system's are UTF-16.
 * Descriptors are the C library's, but writes go around it, since it would take a lock. */
#include "os/windows/win32.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdarg.h>
#include <string.h>

enum { WIDE_SIZE = PATH_MAX * sizeof(wchar_t), LINE_SIZE = 1536 };

static int errno_for(DWORD error) {
    switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
        return ENOENT;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        return EEXIST;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_WRITE_PROTECT:
        return EACCES;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
        return ENOMEM;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_INSUFFICIENT_BUFFER:
        return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION:
        return EILSEQ;
    case ERROR_INVALID_NAME:
        return EINVAL;
    case ERROR_INVALID_HANDLE:
        return EBADF;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
        return EPIPE;
    default:
        return EIO;
    }
}

static bool fail(void) {
    errno = errno_for(GetLastError());
    return false;
}

const char *os_error_text(int error) {
    return strerror(error);
}

/* ---- Names ---- */

bool to_utf8(const wchar_t *wide, int length, char *text, size_t size) {
    if (length < 0) length = (int)wcslen(wide);
    int used = size > 1
                   ? WideCharToMultiByte(CP_UTF8, 0, wide, length, text, (int)size - 1, NULL, NULL)
                   : 0;
    text[used] = '\0';
    return used || !length;
}

/* A name is too long for the stack. Returns a mapping with room for two, or NULL with errno. */
static wchar_t *widened(const char *name) {
    wchar_t *wide = os_map(2 * WIDE_SIZE);
    if (!wide || MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, name, -1, wide, PATH_MAX))
        return wide;
    fail();
    os_unmap(wide, 2 * WIDE_SIZE);
    return NULL;
}

bool os_absolute_path(const char *name, char *path, size_t size) {
    wchar_t *wide = widened(name);
    if (!wide) return false;
    DWORD length = GetFullPathNameW(wide, PATH_MAX, wide + PATH_MAX, NULL);
    bool fits = length && length < PATH_MAX && to_utf8(wide + PATH_MAX, (int)length, path, size);
    if (!fits) errno = length ? ENAMETOOLONG : errno_for(GetLastError());
    os_unmap(wide, 2 * WIDE_SIZE);
    return fits;
}

const char *os_base_name(const char *path) {
    const char *base = path;
    for (; *path; path++)
        if (*path == '/' || *path == '\\') base = path + 1;
    return base;
}

/* ---- Opening and writing ---- */

HANDLE open_named(const char *name, DWORD access, DWORD disposition, DWORD flags) {
    wchar_t *wide = widened(name);
    if (!wide) return INVALID_HANDLE_VALUE;
    HANDLE file = CreateFileW(wide, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                              NULL, disposition, flags, NULL);
    if (file == INVALID_HANDLE_VALUE) fail();
    os_unmap(wide, 2 * WIDE_SIZE);
    return file;
}

#ifdef _UCRT
static void ignore_bad_descriptor(const wchar_t *expression, const wchar_t *function,
                                  const wchar_t *file, unsigned line, uintptr_t reserved) {
    (void)expression, (void)function, (void)file, (void)line, (void)reserved;
}

/* This C library ends the program when it is asked about a descriptor that is not open. */
HANDLE handle_of(int file) {
    _invalid_parameter_handler usual =
        _set_thread_local_invalid_parameter_handler(ignore_bad_descriptor);
    HANDLE handle = (HANDLE)_get_osfhandle(file);
    _set_thread_local_invalid_parameter_handler(usual);
    return handle;
}
#else
HANDLE handle_of(int file) {
    return (HANDLE)_get_osfhandle(file);
}
#endif

int os_open_output(const char *name, enum file_mode mode) {
    static const DWORD dispositions[] = {
        [FILE_KEPT] = OPEN_ALWAYS, [FILE_NEW] = CREATE_NEW,      [FILE_EMPTIED] = CREATE_ALWAYS,
        [FILE_LOG] = OPEN_ALWAYS,  [FILE_AGAIN] = OPEN_EXISTING, [FILE_EXISTING] = OPEN_EXISTING,
    };
    HANDLE handle = open_named(name, GENERIC_WRITE | FILE_READ_ATTRIBUTES, dispositions[mode],
                               mode == FILE_EXISTING ? FILE_FLAG_OPEN_REPARSE_POINT : 0);
    if (handle == INVALID_HANDLE_VALUE) return -1;
    int file = _open_osfhandle((intptr_t)handle, _O_WRONLY | _O_NOINHERIT);
    if (file < 0) CloseHandle(handle);
    return file;
}

/* An offset of all ones means the file's end. */
bool os_write(int file, const void *bytes, size_t count) {
    HANDLE handle = handle_of(file);
    bool appends = GetFileType(handle) == FILE_TYPE_DISK;
    for (size_t done = 0; done < count;) {
        OVERLAPPED at_end = {.Offset = MAXDWORD, .OffsetHigh = MAXDWORD};
        DWORD written;
        if (!WriteFile(handle, (const char *)bytes + done, (DWORD)min_size(count - done, GIB),
                       &written, appends ? &at_end : NULL) ||
            !written)
            return fail();
        done += written;
    }
    return true;
}

bool os_close_output(int file) {
    return _close(file) == 0;
}

int os_move_aside(int file) {
    return file;
}

bool os_identify_file(int file, struct file_identity *identity) {
    BY_HANDLE_FILE_INFORMATION about;
    if (!GetFileInformationByHandle(handle_of(file), &about)) return fail();
    *identity = (struct file_identity){about.dwVolumeSerialNumber,
                                       (uint64_t)about.nFileIndexHigh << 32 | about.nFileIndexLow};
    return true;
}

bool os_can_write_here(void) {
    HANDLE folder = open_named(".", FILE_ADD_FILE, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    return folder != INVALID_HANDLE_VALUE && CloseHandle(folder);
}

/* Opening a name follows a link, so it is the target that goes. */
void os_remove_file(const char *name) {
    int saved = errno;
    HANDLE file = open_named(name, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE);
    if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
    errno = saved;
}

/* ---- Claims ---- */

static bool is_recent(const FILETIME *time) {
    FILETIME began = {0}, unused;
    GetProcessTimes(GetCurrentProcess(), &began, &unused, &unused, &unused);
    return CompareFileTime(time, &began) > 0;
}

/* A lock keeps readers out too, so it is on a byte far beyond the end. */
int os_claim_file(int file, bool keep_old) {
    HANDLE handle = handle_of(file);
    OVERLAPPED far_away = {.OffsetHigh = INT32_MAX};
    BY_HANDLE_FILE_INFORMATION about;
    if (GetFileType(handle) != FILE_TYPE_DISK) return ESPIPE;
    if (!LockFileEx(handle, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                    &far_away) &&
        GetLastError() == ERROR_LOCK_VIOLATION)
        return EEXIST;
    if (!GetFileInformationByHandle(handle, &about)) return errno_for(GetLastError());
    if ((about.nFileSizeLow || about.nFileSizeHigh) &&
        (keep_old || is_recent(&about.ftLastWriteTime)))
        return EEXIST;
    return SetEndOfFile(handle) ? 0 : errno_for(GetLastError());
}

/* The lock lasts as long as any handle that was made from the first. */
void os_keep_claim(int file) {
    HANDLE kept, process = GetCurrentProcess();
    DuplicateHandle(process, handle_of(file), process, &kept, 0, FALSE, DUPLICATE_SAME_ACCESS);
}

/* A named object lasts until its last handle is closed, as the process ends. */
bool os_claim_name(char *path, uint64_t hash) {
    char name[48];
    for (const char *at = path, *base = os_base_name(path); at < base; at++)
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001b3);
    snprintf(name, sizeof name, "Local\\loam-file-%016llx", (unsigned long long)hash);
    HANDLE claim = CreateEventA(NULL, FALSE, FALSE, name);
    if (!claim || GetLastError() != ERROR_ALREADY_EXISTS) return true;
    CloseHandle(claim);
    return false;
}

/* ---- Text ---- */

void os_print_line(const char *first, ...) {
    char line[LINE_SIZE];
    size_t used = 0;
    va_list more;
    va_start(more, first);
    for (const char *part = first; part; part = va_arg(more, const char *)) {
        for (; *part; line[used++] = *part++) {
            if (used < sizeof line - 1) continue;
            os_write(2, line, used);
            used = 0;
        }
    }
    va_end(more);
    line[used++] = '\n';
    os_write(2, line, used);
}

/* The C library has no streams in memory. A temporary file stays in the cache, and goes when it is
 * closed. */
static FILE *open_scratch(void) {
    wchar_t folder[MAX_PATH + 1], name[MAX_PATH];
    if (!GetTempPathW(MAX_PATH + 1, folder) || !GetTempFileNameW(folder, L"loa", 0, name))
        return NULL;
    FILE *file = _wfopen(name, L"w+bTD");
    if (!file) DeleteFileW(name);
    return file;
}

char *os_printed_text(void (*print)(FILE *out, void *arg), void *arg) {
    FILE *file = open_scratch();
    if (!file) return NULL;
    print(file, arg);
    long size = fflush(file) == 0 ? ftell(file) : -1;
    char *text = size < 0 || fseek(file, 0, SEEK_SET) != 0 ? NULL : malloc((size_t)size + 1);
    if (text) text[fread(text, 1, (size_t)size, file)] = '\0';
    fclose(file);
    return text;
}

/* The system has no such files as this is used for. */
void os_each_line(const char *path, bool (*visit)(void *arg, char *line), void *arg) {
    (void)path, (void)visit, (void)arg;
}

/* Each value that has been handed out is kept, once, in UTF-8. */
struct value {
    struct value *next;
    char text[];
};

static const char *keep_value(const char *text) {
    static struct value *values; /* a push publishes its value to the load below */
    struct value *first = __atomic_load_n(&values, __ATOMIC_ACQUIRE);
    for (struct value *value = first; value; value = value->next)
        if (strcmp(value->text, text) == 0) return value->text;
    struct value *value = HeapAlloc(GetProcessHeap(), 0, sizeof *value + strlen(text) + 1);
    if (!value) return NULL;
    memcpy(value->text, text, strlen(text) + 1);
    value->next = first;
    while (!__atomic_compare_exchange_n(&values, &value->next, value, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return value->text;
}

const char *os_environment(const char *name) {
    enum { NAME_SIZE = 64 };
    wchar_t wide_name[NAME_SIZE];
    if (!MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, NAME_SIZE)) return NULL;
    DWORD room = GetEnvironmentVariableW(wide_name, NULL, 0);
    size_t text_size = 3 * (size_t)room + 1;
    wchar_t *wide = room ? HeapAlloc(GetProcessHeap(), 0, room * sizeof *wide + text_size) : NULL;
    if (!wide) return NULL;
    char *text = (char *)(wide + room);
    DWORD length = GetEnvironmentVariableW(wide_name, wide, room);
    const char *kept =
        length < room && to_utf8(wide, (int)length, text, text_size) ? keep_value(text) : NULL;
    HeapFree(GetProcessHeap(), 0, wide);
    return kept;
}
