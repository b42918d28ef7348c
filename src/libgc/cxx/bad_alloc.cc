// How gc_cpp.h throws without including <new>.
#include <gc/gc_cpp.h>

#include <new>

void GC_throw_bad_alloc() {
    throw std::bad_alloc();
}
