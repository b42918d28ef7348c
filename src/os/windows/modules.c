/* The program and its DLLs, and their static data.
 *
 * The loader tells Loam of each DLL before its code runs, and again before it is unmapped. So the
 * port keeps its own table, which is read with no lock. Loading never waits; unloading waits for
 * the table's readers. The loader makes one call at a time, and all that is shared is sequentially
 * consistent: an unloader clears an entry and then counts the readers, and a reader does the
 * opposite. */
#include "os/windows/win32.h"

#include <string.h>

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_SEQ_CST)

enum { ENTRIES = 60 }; /* in the 64 KiB that the system hands out at least */

struct shelf {
    struct shelf *next;
    char *bases[ENTRIES]; /* NULL if vacant */
    char paths[ENTRIES][MODULE_NAME_SIZE];
};

static struct shelf *shelves;
static char *program;
static unsigned long long loads, unloads;
static uint32_t readers; /* futex */
static unsigned unnoted; /* modules for which there was no memory */

static bool is_another(void *base, const struct module *module) {
    return module->base != base;
}

/* A DLL that was being loaded as the port started comes twice. */
static void note(char *base, const UNICODE_STRING *path) {
    if (!each_module(is_another, base)) return;
    for (struct shelf **link = &shelves;; link = &(*link)->next) {
        if (!*link) STORE(*link, os_map(sizeof **link));
        if (!*link) break;
        for (size_t i = 0; i < ENTRIES; i++) {
            if ((*link)->bases[i]) continue;
            char *name = (*link)->paths[i];
            if (!to_utf8(path->Buffer, path->Length / 2, name, MODULE_NAME_SIZE))
                memcpy(name, "?", 2);
            STORE((*link)->bases[i], base);
            ADD(loads, 1);
            return;
        }
    }
    ADD(unnoted, 1);
    ADD(loads, 1);
}

static void forget(const char *base) {
    bool found = false;
    for (struct shelf *shelf = shelves; shelf; shelf = shelf->next) {
        for (size_t i = 0; i < ENTRIES; i++) {
            if (shelf->bases[i] != base) continue;
            STORE(shelf->bases[i], NULL);
            found = true;
        }
    }
    if (!found) return;
    ADD(unloads, 1);
    for (uint32_t count; (count = LOAD(readers));) os_wait(&readers, count, NEVER);
}

/* As these and LdrRegisterDllNotification() are documented; no header has them. */
__declspec(dllimport) BOOLEAN NTAPI RtlDllShutdownInProgress(void);

enum { LOADED = 1, UNLOADED = 2 };

struct notice {
    ULONG flags;
    const UNICODE_STRING *path, *name;
    char *base;
    ULONG size;
};

typedef void CALLBACK notice_fn(ULONG reason, const struct notice *notice, void *arg);
typedef NTSTATUS NTAPI register_fn(ULONG flags, notice_fn *fn, void *arg, void **cookie);

static void CALLBACK on_notice(ULONG reason, const struct notice *notice, void *arg) {
    (void)arg;
    if (reason == LOADED) note(notice->base, notice->path);
    /* An ending process unmaps nothing, and may have killed a reader. */
    if (reason == UNLOADED && !RtlDllShutdownInProgress()) forget(notice->base);
}

/* The caller has the loader's lock. Loam's own module is pinned, since the loader now calls it. */
void modules_start(void) {
    HMODULE own;
    void *cookie;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       (const wchar_t *)&shelves, &own);
    program = (char *)GetModuleHandleW(NULL);
    LIST_ENTRY *head =
        &((TEB *)os_thread_pointer())->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList;
    for (LIST_ENTRY *link = head->Flink; link != head; link = link->Flink) {
        LDR_DATA_TABLE_ENTRY *entry =
            CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
        note(entry->DllBase, &entry->FullDllName);
    }
    register_fn *listen =
        (void *)GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification");
    if (!listen || listen(0, on_notice, NULL, &cookie) != 0) ADD(unnoted, 1);
}

bool modules_hold(void) {
    port_start();
    ADD(readers, 1);
    return !LOAD(unnoted);
}

void modules_release(void) {
    if (ADD(readers, -1) == 0) os_wake(&readers, INT_MAX);
}

bool each_module(bool (*visit)(void *arg, const struct module *module), void *arg) {
    for (struct shelf *shelf = LOAD(shelves); shelf; shelf = LOAD(shelf->next)) {
        for (size_t i = 0; i < ENTRIES; i++) {
            char *base = LOAD(shelf->bases[i]);
            if (base && !visit(arg, &(struct module){base, base == program, shelf->paths[i]}))
                return false;
        }
    }
    return true;
}

const char *os_program_name(void) {
    port_start();
    struct shelf *shelf = LOAD(shelves);
    return shelf && shelf->bases[0] == program ? os_base_name(shelf->paths[0]) : "";
}

/* ---- Static data ---- */

/* A program may have taken access away from some of its pages. */
static bool add_section(struct segments *segments, const struct module *module,
                        const IMAGE_SECTION_HEADER *section) {
    char *at = module->base + section->VirtualAddress, *end = at + section->Misc.VirtualSize;
    while (at < end) {
        struct region region = region_at(at);
        struct extent part = {at, region.high < end ? region.high : end};
        at = part.high;
        if (!region.readable) continue;
        if (!VEC_PUSH(&segments->data, struct segment, part.low, part.high,
                      module->is_program ? "" : module->path, !module->is_program, false))
            return false;
    }
    at = module->base + section->VirtualAddress;
    return tls_add_emulated(
        segments, module,
        (struct extent){at, at + min_size(section->SizeOfRawData, section->Misc.VirtualSize)});
}

static bool add_module(void *arg, const struct module *module) {
    struct segments *segments = arg;
    const IMAGE_NT_HEADERS *headers = headers_of(module->base);
    const IMAGE_SECTION_HEADER *sections = IMAGE_FIRST_SECTION(headers);
    if (headers->OptionalHeader.Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC) return true;
    segments->objects++;
    for (size_t i = 0; i < headers->FileHeader.NumberOfSections; i++)
        if ((sections[i].Characteristics & IMAGE_SCN_MEM_WRITE) &&
            !add_section(segments, module, &sections[i]))
            return false;
    return tls_add_native(segments, module);
}

static bool update(struct segments *segments) {
    unsigned long long loaded = LOAD(loads), unloaded = LOAD(unloads);
    if (segments->loads == loaded && segments->unloads == unloaded) return true;
    segments->loads = segments->objects = segments->data.count = segments->tls.count = 0;
    if (!each_module(add_module, segments)) return false;
    segments->loads = loaded;
    segments->unloads = unloaded;
    return true;
}

bool os_hold_segments(struct segments *segments, const bool *lent, void (*fn)(void *), void *arg) {
    (void)lent;
    bool listed = modules_hold() && update(segments);
    if (listed) fn(arg);
    modules_release();
    return listed;
}

bool os_segments_are_stale(const struct segments *segments) {
    return segments->loads != LOAD(loads);
}

bool os_caller_holds_loader(void) {
    return false;
}

bool os_reserve_segments(struct segments *segments) {
    return vec_reserve(&segments->data, 1024 * sizeof(struct segment)) &&
           vec_reserve(&segments->tls, 512 * sizeof(struct tls_module));
}

void os_free_segments(struct segments *segments) {
    vec_free(&segments->data);
    vec_free(&segments->tls);
    *segments = (struct segments){0};
}
