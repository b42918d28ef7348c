/* glibc's malloc(), freeing by hand. */
#pragma once

#include "plain.h"

#include <malloc.h>

#define MEM_MANUAL 1
#define MEM_ALLOCATE malloc
#define MEM_ALLOCATE_BYTES malloc
#define mem_free free
#define mem_start() NULL
#define mem_collect(m) ((void)(m))
#define mem_release(m) ((void)(m), (void)malloc_trim(0))
