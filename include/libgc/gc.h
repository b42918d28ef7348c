/* The short way to include <gc/gc.h>. */
#include "gc/gc.h"
