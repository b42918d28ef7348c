/* Before 1.2.4, musl's sysconf() does not know how much stack a signal takes. */
#pragma once

#include_next <unistd.h>

#ifndef _SC_MINSIGSTKSZ
#include <sys/auxv.h>
#define _SC_MINSIGSTKSZ (-1)
#define sysconf(name) ((name) == _SC_MINSIGSTKSZ ? (long)getauxval(AT_MINSIGSTKSZ) : sysconf(name))
#endif
