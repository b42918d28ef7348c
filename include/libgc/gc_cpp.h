/* The short way to include <gc/gc_cpp.h>. */
#include "gc/gc_cpp.h"
