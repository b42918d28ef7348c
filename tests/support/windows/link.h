/* No lock of the loader's can be held around a callback, so the callback runs once, with none. */
#pragma once

struct dl_phdr_info;

#define dl_iterate_phdr(visit, arg) (visit)(NULL, 0, arg)
