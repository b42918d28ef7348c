/* A file is mapped when an address first falls in it. It is trusted only if its program headers
 * are those in memory, since it may have been replaced. Whatever fails just leaves names out. */
#include "os/linux/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct symbol {
    uintptr_t start, size;
    const char *name;
};

struct module {
    char *path; /* "" for the program */
    Elf64_Phdr *headers;
    size_t headers_size;
    uintptr_t base, low, high;
    bool opened;
    char *file;
    size_t file_size;
    struct vec symbols; /* struct symbol, by start */
};

static bool push(struct vec *modules, const struct module *module) {
    if (!vec_reserve(modules, (modules->count + 1) * sizeof *module)) return false;
    VEC_AT(modules, struct module, modules->count++) = *module;
    return true;
}

static int add_module(struct dl_phdr_info *object, size_t size, void *modules) {
    (void)size;
    struct module module = {.path = strdup(object->dlpi_name),
                            .headers_size = object->dlpi_phnum * sizeof(Elf64_Phdr),
                            .base = object->dlpi_addr,
                            .low = UINTPTR_MAX};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &object->dlpi_phdr[i];
        if (header->p_type != PT_LOAD) continue;
        module.low = min_size(module.low, module.base + header->p_vaddr);
        module.high = max_size(module.high, module.base + header->p_vaddr + header->p_memsz);
    }
    module.headers = module.high ? malloc(module.headers_size) : NULL;
    if (module.path && module.headers && push(modules, &module)) {
        memcpy(module.headers, object->dlpi_phdr, module.headers_size);
    } else {
        free(module.path);
        free(module.headers);
    }
    return 0;
}

void os_list_modules(struct symbols *symbols) {
    libc_each_object(add_module, &symbols->modules);
}

/* A runtime may map its own compiled files, as Guile does. They come after the loader's. */
static bool add_mapped_file(void *modules, char *line) {
    char *path = strchr(line, '/');
    struct module module = {.opened = true};
    if (!path) return true;
    /* A line is "low-high rwxp offset ...". sscanf() would take kilobytes of stack. */
    module.low = strtoul(line, &line, 16);
    module.high = strtoul(line + 1, &line, 16);
    module.base = module.low - strtoul(line + strlen(" rwxp"), NULL, 16);
    module.path = strdup(path);
    if (module.path && !push(modules, &module)) free(module.path);
    return true;
}

static void map_file(struct module *module) {
    int fd = open(*module->path ? module->path : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    struct stat status;
    void *file = fstat(fd, &status) == 0
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                     : MAP_FAILED;
    close(fd);
    if (file == MAP_FAILED) return;
    module->file = file;
    module->file_size = (size_t)status.st_size;
}

/* NULL unless the file has those bytes. */
static const void *part(const struct module *module, size_t offset, size_t size) {
    bool inside = module->file && offset <= module->file_size && size <= module->file_size - offset;
    return inside ? module->file + offset : NULL;
}

static void add_table(struct module *module, const Elf64_Shdr *table, const Elf64_Shdr *strings) {
    const Elf64_Sym *entries = part(module, table->sh_offset, table->sh_size);
    const char *names = part(module, strings->sh_offset, strings->sh_size);
    if (!entries || !names || !strings->sh_size || names[strings->sh_size - 1]) return;
    for (size_t i = 0; i < table->sh_size / sizeof *entries; i++) {
        const Elf64_Sym *entry = &entries[i];
        unsigned type = ELF64_ST_TYPE(entry->st_info);
        if ((type != STT_FUNC && type != STT_OBJECT) || entry->st_shndx == SHN_UNDEF ||
            !entry->st_size || entry->st_name >= strings->sh_size)
            continue;
        if (!VEC_PUSH(&module->symbols, struct symbol, entry->st_value, entry->st_size,
                      names + entry->st_name))
            return;
    }
}

static int by_start(const void *left, const void *right) {
    const struct symbol *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void read_symbols(struct module *module) {
    module->opened = true;
    map_file(module);
    const Elf64_Ehdr *elf = part(module, 0, sizeof *elf);
    const void *headers = elf ? part(module, elf->e_phoff, module->headers_size) : NULL;
    if (!headers || memcmp(headers, module->headers, module->headers_size) != 0) return;
    const Elf64_Shdr *sections = part(module, elf->e_shoff, elf->e_shnum * sizeof *sections);
    for (size_t i = 0; sections && i < elf->e_shnum; i++) {
        const Elf64_Shdr *table = &sections[i];
        if ((table->sh_type == SHT_SYMTAB || table->sh_type == SHT_DYNSYM) &&
            table->sh_link < elf->e_shnum)
            add_table(module, table, &sections[table->sh_link]);
    }
    if (module->symbols.count)
        qsort(module->symbols.items, module->symbols.count, sizeof(struct symbol), by_start);
}

static int against_symbol(const void *key, const void *item) {
    uintptr_t address = *(const uintptr_t *)key;
    const struct symbol *symbol = item;
    return address < symbol->start ? -1 : address - symbol->start >= symbol->size;
}

/* Addresses come in runs, and most of those that miss would try every module. */
static struct module *module_at(struct symbols *symbols, uintptr_t address) {
    if (address >= symbols->gap_low && address < symbols->gap_high) return NULL;
    uintptr_t low = 0, high = UINTPTR_MAX;
    VEC_FOREACH (struct module, module, &symbols->modules) {
        if (address < module->low)
            high = min_size(high, module->low);
        else if (address >= module->high)
            low = max_size(low, module->high);
        else
            return module;
    }
    symbols->gap_low = low;
    symbols->gap_high = high;
    return NULL;
}

struct place os_place_of(struct symbols *symbols, const void *address) {
    if (!symbols->has_mapped_files)
        os_each_line("/proc/self/maps", add_mapped_file, &symbols->modules);
    symbols->has_mapped_files = true;
    struct module *module = module_at(symbols, (uintptr_t)address);
    if (!module) return (struct place){0};
    if (!module->opened) read_symbols(module);
    uintptr_t offset = (uintptr_t)address - module->base;
    const char *name = *module->path ? os_base_name(module->path) : program_invocation_short_name;
    const struct symbol *symbol =
        module->symbols.count ? bsearch(&offset, module->symbols.items, module->symbols.count,
                                        sizeof *symbol, against_symbol)
                              : NULL;
    return symbol ? (struct place){name, symbol->name, offset - symbol->start}
                  : (struct place){name, NULL, offset};
}

void os_free_symbols(struct symbols *symbols) {
    VEC_FOREACH (struct module, module, &symbols->modules) {
        if (module->file) munmap(module->file, module->file_size);
        vec_free(&module->symbols);
        free(module->path);
        free(module->headers);
    }
    vec_free(&symbols->modules);
}

/* The linker puts these around the code of the file that this is part of. */
extern __attribute__((visibility("hidden"))) const char code_start[] __asm__("__ehdr_start"),
    code_end[] __asm__("_etext");

bool os_is_own_code(const void *address) {
    return (const char *)address >= code_start && (const char *)address < code_end;
}
