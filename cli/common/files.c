#include "files.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

const char *disguise_of(const char *start, size_t size) {
#define STARTS(bytes) bytes, sizeof(bytes) - 1
    static const char utf16[] = "is UTF-16; save it as UTF-8";
    static const char utf32[] = "is UTF-32; save it as UTF-8";
    static const struct {
        const char *bytes;
        size_t size;
        const char *words;
    } disguises[] = {
        {STARTS("\x1f\x8b"), "is compressed; unpack it with gunzip"},
        {STARTS("\x28\xb5\x2f\xfd"), "is compressed; unpack it with unzstd"},
        {STARTS("\3757zXZ\0"), "is compressed; unpack it with unxz"},
        {STARTS("BZh"), "is compressed; unpack it with bunzip2"},
        {STARTS("PK\3\4"), "is compressed; unpack it with unzip"},
        {STARTS("\xff\xfe\0\0"), utf32},
        {STARTS("\0\0\xfe\xff"), utf32},
        {STARTS("\xff\xfe"), utf16},
        {STARTS("\xfe\xff"), utf16},
    };
    for (size_t i = 0; i < sizeof disguises / sizeof *disguises; i++)
        if (size >= disguises[i].size && memcmp(start, disguises[i].bytes, disguises[i].size) == 0)
            return disguises[i].words;
    /* With no mark, two characters of ASCII show it. */
    if (size >= 4 && !start[0] != !start[1] && !start[0] == !start[2] && !start[1] == !start[3])
        return utf16;
    return NULL;
}

const char *map_whole(int fd, size_t *size) {
    struct stat file;
    if (fstat(fd, &file) != 0) return NULL;
    *size = (size_t)file.st_size;
    const char *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}
