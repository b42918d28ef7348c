/* Names for addresses, from the table of symbols that MinGW's linker leaves in a file. A module
 * that has none, as with Microsoft's linker, is named with an offset. */
#include "os/windows/win32.h"

#include <string.h>

struct symbol {
    size_t offset, end; /* in the module; the second is its section's */
    size_t name;        /* in `names` */
};

struct named_module {
    char *base;
    size_t size;
    uintptr_t linked_at;
    bool is_read;
    struct vec symbols, names;
    char path[MODULE_NAME_SIZE];
};

static bool add_module(void *arg, const struct module *module) {
    struct vec *modules = &((struct symbols *)arg)->modules;
    if (!vec_reserve(modules, (modules->count + 1) * sizeof(struct named_module))) return false;
    struct named_module *named = &VEC_AT(modules, struct named_module, modules->count++);
    named->base = module->base;
    named->size = headers_of(module->base)->OptionalHeader.SizeOfImage;
    memcpy(named->path, module->path, MODULE_NAME_SIZE);
    return true;
}

void os_list_modules(struct symbols *symbols) {
    modules_hold();
    each_module(add_module, symbols);
    modules_release();
}

static void add_symbol(struct named_module *module, const IMAGE_SECTION_HEADER *section,
                       size_t value, const char *name, size_t length) {
    struct vec *names = &module->names;
    if (!length || *name == '.' || !vec_reserve(names, names->count + length + 1)) return;
    if (!VEC_PUSH(&module->symbols, struct symbol, section->VirtualAddress + value,
                  section->VirtualAddress + section->Misc.VirtualSize, names->count))
        return;
    memcpy((char *)names->items + names->count, name, length);
    names->count += length + 1;
}

/* The file may be anything by now, so each offset is checked. */
static void read_table(struct named_module *module, const char *file, size_t size) {
    if (size < sizeof(IMAGE_DOS_HEADER)) return;
    size_t at = (DWORD)((const IMAGE_DOS_HEADER *)file)->e_lfanew;
    if (at + sizeof(IMAGE_NT_HEADERS) > size) return;
    const IMAGE_NT_HEADERS *headers = headers_of(file);
    const IMAGE_FILE_HEADER *header = &headers->FileHeader;
    const IMAGE_SECTION_HEADER *sections = IMAGE_FIRST_SECTION(headers);
    size_t strings = header->PointerToSymbolTable + header->NumberOfSymbols * sizeof(IMAGE_SYMBOL);
    if ((const char *)(sections + header->NumberOfSections) > file + size || strings > size ||
        headers->OptionalHeader.SizeOfImage != module->size)
        return;
    module->linked_at = headers->OptionalHeader.ImageBase;
    const IMAGE_SYMBOL *table = (const IMAGE_SYMBOL *)(file + header->PointerToSymbolTable);
    for (size_t i = 0; i < header->NumberOfSymbols; i += 1 + (size_t)table[i].NumberOfAuxSymbols) {
        const IMAGE_SYMBOL *symbol = &table[i];
        size_t name = min_size(strings + symbol->N.Name.Long, size);
        const char *text = symbol->N.Name.Short ? (const char *)symbol->N.ShortName : file + name;
        if (symbol->SectionNumber < 1 || symbol->SectionNumber > header->NumberOfSections) continue;
        add_symbol(module, &sections[symbol->SectionNumber - 1], symbol->Value, text,
                   strnlen(text, symbol->N.Name.Short ? sizeof symbol->N.ShortName : size - name));
    }
}

/* Of two at one place, the first in the table wins. The linker puts its own marks last. */
static int by_offset(const void *one, const void *other) {
    const struct symbol *a = one, *b = other;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->name < b->name) - (a->name > b->name);
}

static void read_symbols(struct named_module *module) {
    LARGE_INTEGER size;
    module->is_read = true;
    HANDLE file = open_named(module->path, GENERIC_READ, OPEN_EXISTING, 0);
    if (file == INVALID_HANDLE_VALUE) return;
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    const char *view = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
    if (view && GetFileSizeEx(file, &size)) read_table(module, view, (size_t)size.QuadPart);
    if (view) UnmapViewOfFile(view);
    if (mapping) CloseHandle(mapping);
    CloseHandle(file);
    if (module->symbols.count)
        qsort(module->symbols.items, module->symbols.count, sizeof(struct symbol), by_offset);
}

/* The table has no sizes, so a symbol reaches to the next. */
static struct place place_in(struct named_module *module, size_t offset) {
    if (!module->is_read) read_symbols(module);
    const struct symbol *symbols = module->symbols.items;
    size_t low = 0, high = module->symbols.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (symbols[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    const char *name = os_base_name(module->path);
    if (!low || offset >= symbols[low - 1].end)
        return (struct place){name, NULL, module->linked_at + offset};
    return (struct place){name, (char *)module->names.items + symbols[low - 1].name,
                          offset - symbols[low - 1].offset};
}

struct place os_place_of(struct symbols *symbols, const void *address) {
    VEC_FOREACH (struct named_module, module, &symbols->modules) {
        size_t offset = (uintptr_t)address - (uintptr_t)module->base;
        if (offset < module->size) return place_in(module, offset);
    }
    return (struct place){0};
}

void os_free_symbols(struct symbols *symbols) {
    VEC_FOREACH (struct named_module, module, &symbols->modules) {
        vec_free(&module->symbols);
        vec_free(&module->names);
    }
    vec_free(&symbols->modules);
}

int os_backtrace(void **frames, int most) {
    return RtlCaptureStackBackTrace(0, (DWORD)most, frames, NULL);
}

bool os_is_own_code(const void *address) {
    extern const char __ImageBase[];
    const char *base = __ImageBase;
    __asm__("" : "+r"(base)); /* it is the start of the whole module, not of an array */
    return (uintptr_t)address - (uintptr_t)base < headers_of(base)->OptionalHeader.SizeOfImage;
}
