/* Names for addresses in the program and its libraries, from their files' symbol tables. Unlike
 * dladdr(), this also knows what is not exported. Nothing here is for use during a stop. */
#pragma once

#include "base/vec.h"

#include <stdint.h>

struct symbols {
    struct vec modules;
    bool has_mapped_files;
    uintptr_t gap_low, gap_high; /* the last range that was found to be in no module */
};

struct place {
    const char *module; /* the last part of its file's name; NULL if the address is in none */
    const char *symbol; /* NULL if the file names nothing there */
    size_t offset;      /* within the symbol, or else as addr2line takes it */
};

/* Notes what is loaded, in a zeroed `symbols`. Takes the loader's lock. */
void os_list_modules(struct symbols *symbols);

/* The names last until os_free_symbols(). */
struct place os_place_of(struct symbols *symbols, const void *address);

void os_free_symbols(struct symbols *symbols);
