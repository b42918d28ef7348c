/* A system that refuses requests for memory and for threads. The linker sends the library's calls
 * here, so the library under test is the one that ships. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Grants `granted` more requests, and then refuses one, or all. */
void refuse_after(size_t granted, bool for_good);

/* Grants everything again. Returns whether anything was refused. */
bool relent(void);

/* Has the loader list no libraries, which Loam takes for a lack of room to note them. */
void refuse_libraries(bool refused);

/* What has been granted and not given back. */
struct holdings {
    size_t mapped_bytes, allocations;
};

struct holdings holdings(void);
