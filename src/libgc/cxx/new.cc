// libgccpp: the program's plain `new` makes an uncollectable object, so what it holds is a root.
// The C++ library's nothrow forms call these.
#include <gc/gc_cpp.h>

#include <new>

void *operator new(size_t size) {
    return GC_place_(size, NoGC);
}

void *operator new[](size_t size) {
    return GC_place_(size, NoGC);
}

void operator delete(void *object) noexcept {
    GC_free(object);
}

void operator delete[](void *object) noexcept {
    GC_free(object);
}

void operator delete(void *object, size_t) noexcept {
    GC_free(object);
}

void operator delete[](void *object, size_t) noexcept {
    GC_free(object);
}
