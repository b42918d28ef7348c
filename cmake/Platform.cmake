# Picks the port, or refuses the platform. Sets:
#   LOAM_LIBC        the C library
#   LOAM_OS_FOLDERS  the folders that implement src/os/os.h
#   LOAM_OS_DROP_IN  the sources for the part of libgc's interface that the platform adds

set(LOAM_LIBC glibc)
set(LOAM_OS_FOLDERS src/os src/os/posix src/os/linux src/os/linux/${LOAM_LIBC})
set(LOAM_OS_DROP_IN src/os/posix/libgc/pthreads.c)
