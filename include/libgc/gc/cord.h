/* Cords: strings that never change, so that joining and cutting them copies almost nothing. Link
 * with -lcord.
 *
 * A cord is NULL, which is the empty one; or a C string that is not empty and is never written
 * again; or a collected tree of cords. It may hold NUL characters. Indices count from 0. */
#ifndef CORD_H
#define CORD_H

#include "gc_config_macros.h"

#include <stdarg.h>
#include <stdio.h>

#ifndef CORD_API
#define CORD_API extern
#endif

GC_BEGIN_C_

typedef const char *CORD;
#define CORD_EMPTY 0
#define CORD_IS_STRING(cord) ((cord)[0] != 0) /* for one that is not empty */
#define CORD_NOT_FOUND (~(size_t)0)

/* Called when memory runs out. It must not return; if it does, or is NULL, the program aborts. */
typedef void (*CORD_oom_fn_t)(void);
GC_VARIABLE_ CORD_oom_fn_t CORD_oom_fn;
void CORD_set_oom_fn(CORD_oom_fn_t hook);
CORD_oom_fn_t CORD_get_oom_fn(void);
GC_ATTR_NORETURN void CORD__call_oom_fn(void);

/* ---- Making ---- */

CORD CORD_from_char_star(const char *text); /* copies it */
CORD CORD_chars(char character, size_t count);
#define CORD_nul(count) CORD_chars(0, count)

/* `fn` gives the character at an index, and always the same one. */
typedef char (*CORD_fn)(size_t index, void *data);
CORD CORD_from_fn(CORD_fn fn, void *data, size_t length);

/* Each takes over the file, and closes it. The eager one reads the rest of it now. The lazy one
 * reads all of it on demand, so it must be seekable and must not change. The first is lazy only
 * for a large file. */
CORD CORD_from_file(FILE *file);
CORD CORD_from_file_eager(FILE *file);
CORD CORD_from_file_lazy(FILE *file);

CORD CORD_cat(CORD first, CORD second);
CORD CORD_cat_char(CORD first, char character);
CORD CORD_cat_char_star(CORD first, const char *text, size_t length); /* shares the text */
CORD CORD_catn(int count, ...);
CORD CORD_substr(CORD cord, size_t start, size_t most);

/* Returns its argument, since Loam's cords are always balanced. */
CORD CORD_balance(CORD cord);

/* ---- Reading ---- */

size_t CORD_len(CORD cord);
char CORD_fetch(CORD cord, size_t index);
char *CORD_to_char_star(CORD cord); /* a copy, which may be written */
const char *CORD_to_const_char_star(CORD cord);

/* Ordered as by memcmp(), with a prefix before what it is a prefix of. */
int CORD_cmp(CORD first, CORD second);
int CORD_ncmp(CORD first, size_t first_start, CORD second, size_t second_start, size_t most);

/* Each returns an index, or CORD_NOT_FOUND. CORD_rchr() searches backwards. */
size_t CORD_chr(CORD cord, size_t start, int character);
size_t CORD_rchr(CORD cord, size_t start, int character);
size_t CORD_str(CORD cord, size_t start, CORD wanted);

/* Call `each` for the characters in turn until it returns nonzero, and return whether it did.
 * `batch`, unless it is CORD_NO_FN, may be given a string in place of several such calls. The
 * `riter` forms go backwards. */
typedef int (*CORD_iter_fn)(char character, void *data);
typedef int (*CORD_batched_iter_fn)(const char *text, void *data);
#define CORD_NO_FN ((CORD_batched_iter_fn)0)
int CORD_iter(CORD cord, CORD_iter_fn each, void *data);
int CORD_iter5(CORD cord, size_t start, CORD_iter_fn each, CORD_batched_iter_fn batch, void *data);
int CORD_riter(CORD cord, CORD_iter_fn each, void *data);
int CORD_riter4(CORD cord, size_t start, CORD_iter_fn each, void *data);

/* ---- Writing ---- */

int CORD_put(CORD cord, FILE *file); /* returns 1, or EOF */
void CORD_dump(CORD cord);           /* its tree, to standard output */

/* Like printf() and its relatives, without numbered arguments. `%r` is `%s` for a cord. */
#ifndef CORD_NO_IO
int CORD_printf(CORD format, ...);
int CORD_fprintf(FILE *file, CORD format, ...);
int CORD_sprintf(CORD *result, CORD format, ...);
int CORD_vprintf(CORD format, va_list arguments);
int CORD_vfprintf(FILE *file, CORD format, va_list arguments);
int CORD_vsprintf(CORD *result, CORD format, va_list arguments);
#endif

GC_END_C_

#include "cord_pos.h"

#endif
