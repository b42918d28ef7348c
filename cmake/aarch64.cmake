# A toolchain file for `make test-aarch64`: Debian's cross compiler, with arm64 packages installed
# beside the machine's own, and qemu-user to run the tests.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
# qemu keeps a record for each page that is reserved, so heaps of full size take a second to make.
set(CMAKE_CROSSCOMPILING_EMULATOR prlimit --as=4000000000 qemu-aarch64)
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/aarch64-linux-gnu/pkgconfig)
