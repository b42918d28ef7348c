/* What the other headers, and programs, learn about the platform. Loam has two, Linux and Windows,
 * both with 64-bit pointers. */
#ifndef GC_CONFIG_MACROS_H
#define GC_CONFIG_MACROS_H

#ifndef _WIN32
#include <features.h>
#endif
#include <stddef.h>

#define __GC
#define GC_SIZEOF_PTR 8
#define GC_CAN_SAVE_CALL_STACKS
#ifndef GC_HAVE_BUILTIN_BACKTRACE
#define GC_HAVE_BUILTIN_BACKTRACE
#endif

/* ---- Threads: any one of these names asks for them ---- */

#ifdef _WIN32
#undef GC_PTHREADS
#ifdef GC_WIN32_PTHREADS /* with MinGW's winpthreads */
#define GC_PTHREADS
#define GC_HAVE_PTHREAD_EXIT
#define GC_PTHREAD_EXIT_ATTRIBUTE GC_ATTR_NORETURN
#ifndef GC_NO_DLOPEN
#define GC_NO_DLOPEN
#endif
#ifndef GC_NO_PTHREAD_SIGMASK
#define GC_NO_PTHREAD_SIGMASK
#endif
#endif
#if defined(GC_THREADS) || defined(GC_WIN32_THREADS) || defined(WIN32_THREADS) ||                  \
    defined(GC_PTHREADS)
#ifndef GC_THREADS
#define GC_THREADS
#endif
#ifndef GC_WIN32_THREADS
#define GC_WIN32_THREADS
#endif
#endif
#elif defined(GC_THREADS) || defined(GC_LINUX_THREADS) || defined(LINUX_THREADS)
#ifndef GC_THREADS
#define GC_THREADS
#endif
#ifndef GC_LINUX_THREADS
#define GC_LINUX_THREADS
#endif
#ifndef _REENTRANT
#define _REENTRANT 1
#endif
#undef GC_PTHREADS
#define GC_PTHREADS
#define GC_HAVE_PTHREAD_EXIT
#define GC_PTHREAD_EXIT_ATTRIBUTE GC_ATTR_NORETURN
#endif

/* ---- Words that programs put in their own declarations ---- */

#ifndef GC_API
#define GC_API extern
#endif
/* MinGW's linker finds a DLL's variables by itself, and Microsoft's has to be told. */
#if defined(_MSC_VER) && !defined(GC_NOT_DLL)
#define GC_VARIABLE_ extern __declspec(dllimport)
#else
#define GC_VARIABLE_ extern
#endif
#ifndef GC_CALL
#define GC_CALL
#endif
#ifndef GC_CALLBACK
#define GC_CALLBACK
#endif

#ifdef __GNUC__
#define GC_GNUC_PREREQ(major, minor)                                                               \
    (__GNUC__ > (major) || (__GNUC__ == (major) && __GNUC_MINOR__ >= (minor)))
#else
#define GC_GNUC_PREREQ(major, minor) 0
#endif
#if defined(__GNUC__) || defined(__clang__)
#define GC_ATTRIBUTE_(attribute) __attribute__((attribute))
#else
#define GC_ATTRIBUTE_(attribute)
#endif

/* An out-of-memory hook that returns memory which is already in use breaks this promise. */
#if !defined(GC_ATTR_MALLOC) && defined(GC_OOM_FUNC_RETURNS_ALIAS)
#define GC_ATTR_MALLOC
#elif !defined(GC_ATTR_MALLOC)
#define GC_ATTR_MALLOC GC_ATTRIBUTE_(__malloc__)
#endif
#ifndef GC_ATTR_ALLOC_SIZE
#define GC_ATTR_ALLOC_SIZE(size) GC_ATTRIBUTE_(__alloc_size__(size))
#endif
#ifndef GC_ATTR_CALLOC_SIZE
#define GC_ATTR_CALLOC_SIZE(count, size) GC_ATTRIBUTE_(__alloc_size__(count, size))
#endif
#ifndef GC_ATTR_NONNULL
#define GC_ATTR_NONNULL(argument) GC_ATTRIBUTE_(__nonnull__(argument))
#endif
#ifndef GC_ATTR_CONST
#define GC_ATTR_CONST GC_ATTRIBUTE_(__const__)
#endif
#ifndef GC_ATTR_DEPRECATED
#define GC_ATTR_DEPRECATED GC_ATTRIBUTE_(__deprecated__)
#endif
#ifndef GC_ATTR_NORETURN
#define GC_ATTR_NORETURN GC_ATTRIBUTE_(__noreturn__)
#endif

/* A function that returns a new object, whose size is the argument at this position. */
#define GC_ALLOCATOR_(size) GC_ATTR_MALLOC GC_ATTR_ALLOC_SIZE(size)

#ifdef __cplusplus
#define GC_BEGIN_C_ extern "C" {
#define GC_END_C_ }
#if __cplusplus >= 201103L
#define GC_SINCE_CXX11_(modern, old) modern
#else
#define GC_SINCE_CXX11_(modern, old) old
#endif
#ifndef GC_NOEXCEPT
#define GC_NOEXCEPT GC_SINCE_CXX11_(noexcept, throw())
#endif
#ifndef GC_ATTR_EXPLICIT
#define GC_ATTR_EXPLICIT GC_SINCE_CXX11_(explicit, )
#endif
#else
#define GC_BEGIN_C_
#define GC_END_C_
#endif

#endif
