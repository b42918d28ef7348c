/* Allocators for the standard containers. They need no library but -lgc.
 *
 *     gc_allocator<T>, gc_allocator_ignore_off_page<T>   the memory is collected
 *     traceable_allocator<T>                             it is a root until it is deallocated
 *
 * Collected memory is not scanned if T is a number, or has been named in GC_DECLARE_PTRFREE(T).
 * GC_NAMESPACE_ALLOCATOR puts the names in `boehmgc`. */
#ifndef GC_ALLOCATOR_H
#define GC_ALLOCATOR_H

#include "gc.h"

#include <new>

#if defined(GC_NEW_ABORTS_ON_OOM) || !defined(__cpp_exceptions)
#define GC_ALLOCATOR_THROW_OR_ABORT() GC_abort_on_oom()
#else
#define GC_ALLOCATOR_THROW_OR_ABORT() throw std::bad_alloc()
#endif

#ifdef GC_NAMESPACE_ALLOCATOR
namespace boehmgc {
#endif

struct GC_true_type {};
struct GC_false_type {};

template <class T> struct GC_type_traits { GC_false_type GC_is_ptr_free; };

#define GC_DECLARE_PTRFREE(type)                                                                   \
    template <> struct GC_type_traits<type> { GC_true_type GC_is_ptr_free; }

GC_DECLARE_PTRFREE(char);
GC_DECLARE_PTRFREE(signed char);
GC_DECLARE_PTRFREE(unsigned char);
GC_DECLARE_PTRFREE(short);
GC_DECLARE_PTRFREE(unsigned short);
GC_DECLARE_PTRFREE(int);
GC_DECLARE_PTRFREE(unsigned);
GC_DECLARE_PTRFREE(long);
GC_DECLARE_PTRFREE(unsigned long);
GC_DECLARE_PTRFREE(float);
GC_DECLARE_PTRFREE(double);
GC_DECLARE_PTRFREE(long double);

inline void *GC_collected_memory_(size_t size, GC_true_type) {
    return GC_MALLOC_ATOMIC(size);
}
inline void *GC_collected_memory_(size_t size, GC_false_type) {
    return GC_MALLOC(size);
}

/* All that the three have in common. `Family` is the one that derives from this. */
template <class T, template <class> class Family, bool collected> class GC_allocator_base_ {
  public:
    typedef T value_type;
    typedef T *pointer;
    typedef const T *const_pointer;
    typedef T &reference;
    typedef const T &const_reference;
    typedef size_t size_type;
    typedef ptrdiff_t difference_type;

    template <class Other> struct rebind { typedef Family<Other> other; };

    T *allocate(size_t count, const void * = 0) {
        void *memory = 0;
        if (count <= max_size())
            memory = collected ? GC_collected_memory_(count * sizeof(T),
                                                      GC_type_traits<T>().GC_is_ptr_free)
                               : GC_MALLOC_UNCOLLECTABLE(count * sizeof(T));
        if (!memory) GC_ALLOCATOR_THROW_OR_ABORT();
        return static_cast<T *>(memory);
    }

    void deallocate(T *memory, size_t) GC_NOEXCEPT {
        GC_FREE(memory);
    }
    size_t max_size() const GC_NOEXCEPT {
        return ~size_t(0) / sizeof(T);
    }
    T *address(T &value) const {
        return &value;
    }
    const T *address(const T &value) const {
        return &value;
    }
    void construct(T *place, const T &value) {
        ::new (static_cast<void *>(place)) T(value);
    }
    void destroy(T *place) {
        place->~T();
    }
};

template <template <class> class Family, bool collected>
class GC_allocator_base_<void, Family, collected> {
  public:
    typedef void value_type;
    typedef void *pointer;
    typedef const void *const_pointer;
    typedef size_t size_type;
    typedef ptrdiff_t difference_type;

    template <class Other> struct rebind { typedef Family<Other> other; };
};

/* The copy constructor and the destructor are written out because they decide how an allocator is
 * passed to a function, which must agree with code that was compiled against libgc's headers. */
#define GC_DEFINE_ALLOCATOR_(name, collected)                                                      \
    template <class T> class name : public GC_allocator_base_<T, name, collected> {                \
      public:                                                                                      \
        name() GC_NOEXCEPT {}                                                                      \
        name(const name &) GC_NOEXCEPT {}                                                          \
        template <class Other> name(const name<Other> &) GC_NOEXCEPT {}                            \
        name &operator=(const name &) GC_NOEXCEPT {                                                \
            return *this;                                                                          \
        }                                                                                          \
        ~name() GC_NOEXCEPT {}                                                                     \
    };                                                                                             \
    template <class T, class U> bool operator==(const name<T> &, const name<U> &) GC_NOEXCEPT {    \
        return true;                                                                               \
    }                                                                                              \
    template <class T, class U> bool operator!=(const name<T> &, const name<U> &) GC_NOEXCEPT {    \
        return false;                                                                              \
    }

GC_DEFINE_ALLOCATOR_(gc_allocator, true)
GC_DEFINE_ALLOCATOR_(gc_allocator_ignore_off_page, true)
GC_DEFINE_ALLOCATOR_(traceable_allocator, false)
#undef GC_DEFINE_ALLOCATOR_

#ifdef GC_NAMESPACE_ALLOCATOR
}
#endif

#endif
