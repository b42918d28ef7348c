/* The plain calls of posix.h and the headers beside it. */
#include "dlfcn.h"
#include "fnmatch.h"
#include "sys/mman.h"

#include <windows.h>

#include <direct.h>
#include <psapi.h>
#include <stdbool.h>
#include <sys/stat.h>

int setenv(const char *name, const char *value, int replace) {
    if (!replace && getenv(name)) return 0;
    /* To the C library, an empty value means none. */
    return _putenv_s(name, value) || !SetEnvironmentVariableA(name, value) ? -1 : 0;
}

int unsetenv(const char *name) {
    SetEnvironmentVariableA(name, NULL);
    return _putenv_s(name, "") ? -1 : 0;
}

void *reallocarray(void *items, size_t count, size_t size) {
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : realloc(items, bytes);
}

char *stpcpy(char *to, const char *from) {
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

void *memrchr(const void *bytes, int byte, size_t size) {
    for (const char *at = (const char *)bytes + size; at > (const char *)bytes;)
        if (*--at == (char)byte) return (void *)at;
    return NULL;
}

void *memmem(const void *bytes, size_t size, const void *part, size_t length) {
    for (size_t at = 0; at + length <= size; at++)
        if (memcmp((const char *)bytes + at, part, length) == 0) return (char *)bytes + at;
    return NULL;
}

char *mkdtemp(char *pattern) {
    char *end = pattern + strlen(pattern) - 6;
    for (unsigned number = GetTickCount(), tries = 0; tries < 100; tries++) {
        snprintf(end, 7, "%06x", (number + tries) & 0xffffff);
        if (_mkdir(pattern) == 0) return pattern;
    }
    return NULL;
}

int memfd_create(const char *name, unsigned flags) {
    char folder[MAX_PATH + 1], path[MAX_PATH];
    (void)flags;
    if (!GetTempPathA(sizeof folder, folder) || !GetTempFileNameA(folder, name, 0, path)) return -1;
    return _open(path, _O_RDWR | _O_BINARY | _O_TEMPORARY);
}

FILE *fmemopen(void *bytes, size_t size, const char *mode) {
    int file = memfd_create("mem", 0);
    if (file < 0 || write(file, bytes, (unsigned)size) < 0 || lseek(file, 0, SEEK_SET) != 0)
        return NULL;
    return fdopen(file, mode);
}

ssize_t pread(int file, void *bytes, size_t count, off_t at) {
    return lseek(file, at, SEEK_SET) == at ? read(file, bytes, (unsigned)count) : -1;
}

int open_as_posix(const char *name, int flags, ...) {
    return _open(strcmp(name, "/dev/null") ? name : "NUL", flags | _O_BINARY, _S_IREAD | _S_IWRITE);
}

/* No signal needs room on a stack. */
long sysconf(int name) {
    SYSTEM_INFO about;
    GetSystemInfo(&about);
    if (name == _SC_MINSIGSTKSZ) return 0;
    return (long)(name == _SC_PAGESIZE ? about.dwPageSize : about.dwNumberOfProcessors);
}

int fnmatch(const char *pattern, const char *text, int flags) {
    if (*pattern == '*')
        return fnmatch(pattern + 1, text, flags) && (!*text || fnmatch(pattern, text + 1, flags));
    if (!*pattern || !*text) return *pattern != *text;
    return (*pattern != '?' && *pattern != *text) || fnmatch(pattern + 1, text + 1, flags);
}

/* ---- Memory ---- */

static DWORD access_for(int protection) {
    return protection & PROT_WRITE ? PAGE_READWRITE : protection ? PAGE_READONLY : PAGE_NOACCESS;
}

void *mmap(void *hint, size_t size, int protection, int flags, int file, long offset) {
    (void)flags, (void)file, (void)offset;
    void *start = VirtualAlloc(hint, size, MEM_RESERVE | MEM_COMMIT, access_for(protection));
    return start ? start : MAP_FAILED;
}

int munmap(void *start, size_t size) {
    (void)size;
    return VirtualFree(start, 0, MEM_RELEASE) ? 0 : -1;
}

int mprotect(void *start, size_t size, int protection) {
    DWORD before;
    return VirtualProtect(start, size, access_for(protection), &before) ? 0 : -1;
}

int mincore(void *start, size_t size, unsigned char *resident) {
    size_t page = (size_t)getpagesize();
    for (size_t i = 0; i < size / page; i++) {
        PSAPI_WORKING_SET_EX_INFORMATION about = {.VirtualAddress = (char *)start + i * page};
        if (!K32QueryWorkingSetEx(GetCurrentProcess(), &about, sizeof about)) return -1;
        resident[i] = about.VirtualAttributes.Valid;
    }
    return 0;
}

/* ---- Libraries ---- */

void *dlopen(const char *path, int mode) {
    (void)mode;
    return LoadLibraryA(path);
}

void *dlsym(void *library, const char *name) {
    return (void *)GetProcAddress(library ? library : GetModuleHandleA("libgc-1.dll"), name);
}

int dlclose(void *library) {
    return FreeLibrary(library) ? 0 : -1;
}

const char *dlerror(void) {
    return "the library cannot be loaded";
}

/* With no address, it names the program. */
int dladdr(const void *address, Dl_info *about) {
    static char path[PATH_MAX];
    HMODULE module = NULL;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                           GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       address, &module);
    bool found = GetModuleFileNameA(module, path, sizeof path) != 0;
    for (char *slash; (slash = strchr(path, '\\'));) *slash = '/';
    about->dli_fname = path;
    return found;
}
