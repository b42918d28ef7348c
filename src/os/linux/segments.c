/* Finds the static and thread-local data of ELF objects. */
#include "os/linux/linux.h"

const Elf64_Phdr *elf_header_of(const struct dl_phdr_info *object, Elf64_Word type) {
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type) return &object->dlpi_phdr[i];
    return NULL;
}

static bool add_data(struct segments *segments, const struct dl_phdr_info *object, size_t start,
                     size_t end) {
    return start >= end ||
           VEC_PUSH(&segments->data, struct segment, (char *)(object->dlpi_addr + start),
                    (char *)(object->dlpi_addr + end), object->dlpi_name, *object->dlpi_name != 0,
                    false);
}

/* Such a library has many megabytes of static data, and no references. */
static bool is_sanitizer_library(const struct dl_phdr_info *object) {
    for (size_t i = 0; i < object->dlpi_phnum && *object->dlpi_name; i++) {
        const Elf64_Phdr *header = &object->dlpi_phdr[i];
        if (header->p_type == PT_LOAD &&
            os_is_sanitizer(object->dlpi_addr + header->p_vaddr, header->p_memsz))
            return true;
    }
    return false;
}

bool segments_add(struct segments *segments, const struct dl_phdr_info *object) {
    segments->objects++;
    if (is_sanitizer_library(object)) return true;
    const Elf64_Phdr *relro = elf_header_of(object, PT_GNU_RELRO);
    size_t fixed_start = relro ? relro->p_vaddr : 0;
    size_t fixed_end = relro ? relro->p_vaddr + relro->p_memsz : 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &object->dlpi_phdr[i];
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_W)) continue;
        size_t start = header->p_vaddr;
        size_t end = start + header->p_memsz;
        if (!add_data(segments, object, start, min_size(end, fixed_start)) ||
            !add_data(segments, object, max_size(start, fixed_end), end))
            return false;
    }
    const Elf64_Phdr *tls = elf_header_of(object, PT_TLS);
    if (!tls || !object->dlpi_tls_modid) return true;
    uintptr_t block = (uintptr_t)object->dlpi_tls_data;
    return VEC_PUSH(&segments->tls, struct tls_module, object->dlpi_tls_modid, tls->p_memsz,
                    block ? (ptrdiff_t)(block - (uintptr_t)pthread_self()) : 0);
}

static int add_listed(struct dl_phdr_info *object, size_t size, void *segments) {
    (void)size;
    return !segments_add(segments, object);
}

bool segments_add_listed(struct segments *segments) {
    return libc_each_object(add_listed, segments) == 0;
}

void segments_clear(struct segments *segments) {
    segments->loads = 0;
    segments->objects = 0;
    segments->data.count = 0;
    segments->tls.count = 0;
}

/* It is found as debuggers find it, since the symbol _r_debug may name a stale copy. */
const struct r_debug *debuggers_list(const struct dl_phdr_info *program) {
    const Elf64_Phdr *dynamic = elf_header_of(program, PT_DYNAMIC);
    if (!dynamic) return NULL;
    const Elf64_Dyn *entry = (const Elf64_Dyn *)(program->dlpi_addr + dynamic->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != DT_DEBUG) entry++;
    return entry->d_tag == DT_DEBUG ? (const struct r_debug *)entry->d_un.d_ptr : NULL;
}

bool os_reserve_segments(struct segments *segments) {
    return vec_reserve(&segments->data, 1024 * sizeof(struct segment)) &&
           vec_reserve(&segments->tls, 128 * sizeof(struct tls_module));
}

void os_free_segments(struct segments *segments) {
    vec_free(&segments->data);
    vec_free(&segments->tls);
    *segments = (struct segments){0};
}

struct table_search {
    uintptr_t code;
    const void *table;
};

static int find_frame_table(struct dl_phdr_info *object, size_t size, void *arg) {
    struct table_search *search = arg;
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &object->dlpi_phdr[i];
        if (header->p_type != PT_LOAD ||
            search->code - object->dlpi_addr - header->p_vaddr >= header->p_memsz)
            continue;
        header = elf_header_of(object, PT_GNU_EH_FRAME);
        if (header) search->table = (const void *)(object->dlpi_addr + header->p_vaddr);
        return 1;
    }
    return 0;
}

const void *listed_frame_table(uintptr_t code) {
    struct table_search search = {code, NULL};
    libc_each_object(find_frame_table, &search);
    return search.table;
}
