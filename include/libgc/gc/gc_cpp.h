/* Collected objects in C++.
 *
 *     struct node : gc { ... };          new node        is collected
 *     struct file : gc_cleanup { ... };  new file        is collected, and its destructor runs
 *     new (UseGC) T                      is collected, whatever T is
 *     new (PointerFreeGC) T              is collected, and not scanned
 *     new (NoGC) T                       is scanned, and lives until it is deleted
 *
 * Linking with -lgccpp makes every other `new` mean NoGC, so that what it holds is a root.
 * GC_NAMESPACE puts the names in `boehmgc`. */
#ifndef GC_CPP_H
#define GC_CPP_H

#include "gc.h"

#ifdef GC_INCLUDE_NEW
#include <new>
#endif

#define GC_cdecl
#define GC_PLACEMENT_DELETE
#if !defined(GC_OPERATOR_NEW_ARRAY) && !defined(GC_NO_OPERATOR_NEW_ARRAY)
#define GC_OPERATOR_NEW_ARRAY
#endif

/* Without memory, `new` throws std::bad_alloc. Unless GC_INCLUDE_NEW is defined it does so through
 * this function, which is in both -lgccpp and -lgctba. */
GC_ATTR_NORETURN void GC_throw_bad_alloc();

#if defined(GC_NEW_ABORTS_ON_OOM) || defined(_LIBCPP_NO_EXCEPTIONS)
#define GC_OP_NEW_OOM_CHECK(object) ((object) ? (void)0 : GC_abort_on_oom())
#elif defined(GC_INCLUDE_NEW)
#define GC_OP_NEW_OOM_CHECK(object) ((object) ? (void)0 : throw std::bad_alloc())
#else
#define GC_OP_NEW_OOM_CHECK(object) ((object) ? (void)0 : GC_throw_bad_alloc())
#endif

#ifdef GC_NAMESPACE
#define GC_NS_QUALIFY(name) boehmgc::name
namespace boehmgc {
#else
#define GC_NS_QUALIFY(name) name
#endif

enum GCPlacement {
    UseGC = 0,
#ifndef GC_NAME_CONFLICT
    GC = 0,
#endif
    NoGC = 1,
    PointerFreeGC = 2
#ifdef GC_ATOMIC_UNCOLLECTABLE
    ,
    PointerFreeNoGC = 3
#endif
};

extern "C" {
typedef void (*GCCleanUpFunc)(void *object, void *data);
}

inline void *GC_place_(size_t size, GCPlacement placement) {
    void *object = placement == UseGC           ? GC_MALLOC(size)
                   : placement == PointerFreeGC ? GC_MALLOC_ATOMIC(size)
                   : placement == NoGC          ? GC_MALLOC_UNCOLLECTABLE(size)
                                                : GC_MALLOC_ATOMIC_UNCOLLECTABLE(size);
    GC_OP_NEW_OOM_CHECK(object);
    return object;
}

/* `delete` is allowed, and frees at once. A `delete` with a second argument is what the compiler
 * calls when a constructor throws. */
class gc {
  public:
    void *operator new(size_t size) {
        return GC_place_(size, UseGC);
    }
    void *operator new(size_t size, GCPlacement placement) {
        return GC_place_(size, placement);
    }
    void *operator new(size_t, void *place) GC_NOEXCEPT {
        return place;
    }
    void operator delete(void *object) GC_NOEXCEPT {
        GC_FREE(object);
    }
    void operator delete(void *object, GCPlacement) GC_NOEXCEPT {
        GC_FREE(object);
    }
    void operator delete(void *, void *) GC_NOEXCEPT {}

#ifdef GC_OPERATOR_NEW_ARRAY
    void *operator new[](size_t size) {
        return GC_place_(size, UseGC);
    }
    void *operator new[](size_t size, GCPlacement placement) {
        return GC_place_(size, placement);
    }
    void *operator new[](size_t, void *place) GC_NOEXCEPT {
        return place;
    }
    void operator delete[](void *object) GC_NOEXCEPT {
        GC_FREE(object);
    }
    void operator delete[](void *object, GCPlacement) GC_NOEXCEPT {
        GC_FREE(object);
    }
    void operator delete[](void *, void *) GC_NOEXCEPT {}
#endif
};

/* An allocation has one finalizer. Where it holds several of these, as members or as elements, the
 * first to be constructed is the one that the collector destroys. */
class gc_cleanup : virtual public gc {
  public:
    gc_cleanup() {
        GC_finalization_proc earlier = 0;
        void *its_data = 0;
        char *base = static_cast<char *>(GC_base(this));
        if (!base) return;
        ptrdiff_t offset = reinterpret_cast<char *>(this) - base;
        set_finalizer_(base, destroy_, reinterpret_cast<void *>(offset), &earlier, &its_data);
        if (earlier) set_finalizer_(base, earlier, its_data, 0, 0);
    }

    virtual ~gc_cleanup() {
        if (void *base = GC_base(this)) set_finalizer_(base, 0, 0, 0, 0);
    }

  private:
    static void destroy_(void *base, void *offset) {
        void *part = static_cast<char *>(base) + reinterpret_cast<ptrdiff_t>(offset);
        static_cast<gc_cleanup *>(part)->~gc_cleanup();
    }

#ifdef GC_NO_FINALIZATION
    static void set_finalizer_(void *, GC_finalization_proc, void *, GC_finalization_proc *,
                               void **) {}
#else
    static void set_finalizer_(void *base, GC_finalization_proc fn, void *data,
                               GC_finalization_proc *old_fn, void **old_data) {
        GC_register_finalizer_ignore_self(base, fn, data, old_fn, old_data);
    }
#endif
};

#ifdef GC_NAMESPACE
}
#endif

/* With UseGC, `cleanup` becomes the object's finalizer. */
inline void *operator new(size_t size, GC_NS_QUALIFY(GCPlacement) placement,
                          GC_NS_QUALIFY(GCCleanUpFunc) cleanup = 0, void *data = 0) {
    void *object = GC_NS_QUALIFY(GC_place_)(size, placement);
#ifdef GC_NO_FINALIZATION
    (void)cleanup, (void)data;
#else
    if (cleanup && placement == GC_NS_QUALIFY(UseGC))
        GC_REGISTER_FINALIZER_IGNORE_SELF(object, cleanup, data, 0, 0);
#endif
    return object;
}

inline void operator delete(void *object, GC_NS_QUALIFY(GCPlacement), GC_NS_QUALIFY(GCCleanUpFunc),
                            void *) GC_NOEXCEPT {
    GC_FREE(object);
}

#ifdef GC_OPERATOR_NEW_ARRAY
inline void *operator new[](size_t size, GC_NS_QUALIFY(GCPlacement) placement,
                            GC_NS_QUALIFY(GCCleanUpFunc) cleanup = 0, void *data = 0) {
    return operator new(size, placement, cleanup, data);
}

inline void operator delete[](void *object, GC_NS_QUALIFY(GCPlacement),
                              GC_NS_QUALIFY(GCCleanUpFunc), void *) GC_NOEXCEPT {
    GC_FREE(object);
}
#endif

#endif
