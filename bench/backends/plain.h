/* What the backends share that have no kinds, no barrier and no context for a thread. */
#pragma once

typedef struct mem mem;
typedef int mem_kind;

#define MEM_KIND(...) 0
#define MEM_ARRAY_KIND(...) 0
#define mem_copy(m, to, from, size) ((void)(m), memmove(to, from, size))
#define MEM_INIT(m, object, field, value) ((void)(m), (object)->field = (value))
#define MEM_STORE MEM_INIT
#define mem_store(m, slot, value) ((void)(m), *(slot) = (value))
#define mem_new(m, kind, size) ((void)(m), (void)(kind), MEM_ALLOCATE(size))
#define mem_new_bytes(m, size) ((void)(m), MEM_ALLOCATE_BYTES(size))
#define mem_new_slots(m, count) ((void)(m), MEM_ALLOCATE((count) * sizeof(void *)))
#define mem_enter() NULL
#define mem_leave(m) ((void)(m))
#define mem_blocking(m, fn, arg) ((void)(m), (void)(fn)(arg))
