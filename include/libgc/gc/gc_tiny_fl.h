/* The shape of a program's own free lists: an array with a list for each small size, counted in
 * *granules* of two words. See gc_inline.h. */
#ifndef GC_TINY_FL_H
#define GC_TINY_FL_H

#define GC_GRANULE_BYTES 16
#define GC_GRANULE_PTRS 2
#define GC_GRANULE_WORDS GC_GRANULE_PTRS

#ifndef GC_TINY_FREELISTS
#define GC_TINY_FREELISTS 25
#endif

#define GC_RAW_BYTES_FROM_INDEX(granules) (GC_GRANULE_BYTES * (granules))
#define GC_PTRS_TO_GRANULES(words) ((words) / GC_GRANULE_PTRS)
#define GC_PTRS_TO_WHOLE_GRANULES(words) GC_PTRS_TO_GRANULES(GC_GRANULE_PTRS - 1 + (words))
#define GC_WORDS_TO_GRANULES(words) GC_PTRS_TO_GRANULES(words)
#define GC_WORDS_TO_WHOLE_GRANULES(words) GC_PTRS_TO_WHOLE_GRANULES(words)

#endif
