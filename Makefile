# The everyday commands, over CMake. Each installs the Debian packages that it lacks, and says so.
#
#   make                     the libraries, the loam command, benchmarks and examples, in build/
#   make demo                run a small program and show what the collector did
#   make test                build and run the tests; ONLY='weak_test roots_test' picks programs
#   make test-asan           the same under AddressSanitizer with UBSan; THIN=4 runs a quarter
#   make test-tsan           the same under ThreadSanitizer
#   make test-aarch64        the same cross-compiled, under qemu-user
#   make test-musl           the same with musl, linked dynamically and statically
#   make test-windows        the same cross-compiled with MinGW-w64, under Wine
#   make fuzz                fuzz the option parser and the API; SECONDS=600
#   make soak                run the random mutator; TIME=1h or OPERATIONS=1e8, and perhaps SEED=7 and JOBS=1
#   make models              check the models of the concurrent protocols with Spin
#   make bench               compare with the peers; ARGS='--only trees --runs 3'
#   make lint                check the format, and run the linters; FILES=... picks some
#   make check-install       install to a scratch folder, and build programs against that
#   make install             into /usr/local, or PREFIX=...
#   make package             a .deb and a tarball, in build/
#   make clean
#
# BUILD names another build folder, TARGET one CMake target, and OPTIONS adds CMake options:
#   make test BUILD=build-debug OPTIONS=-DCMAKE_BUILD_TYPE=Debug

BUILD  ?= build
JOBS   ?= $(shell nproc)
TARGET ?= all
THIN   ?= 1
SECONDS = 600

BUILD_PACKAGES = gcc g++ libc6-dev cmake libjansson-dev libyajl-dev valgrind
TEST_PACKAGES  = $(BUILD_PACKAGES) libgc-dev pkg-config libcmocka-dev python3 guile-3.0 w3m llvm
BENCH_PACKAGES = $(BUILD_PACKAGES) libgc-dev libmimalloc-dev python3 time
CLANG_PACKAGES = clang libclang-rt-dev llvm
CROSS_PACKAGES = gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user libcmocka-dev:arm64 libgc-dev
MINGW_PACKAGES = gcc-mingw-w64-x86-64-win32 g++-mingw-w64-x86-64-win32 wine64 clang xz-utils
LINT_PACKAGES  = $(TEST_PACKAGES) $(BENCH_PACKAGES) git clang-format clang-tidy shellcheck flake8 mypy \
                 mingw-w64-x86-64-dev

MAKEFLAGS += --no-print-directory
configure = cmake -S . -B $(BUILD) --log-level=WARNING -DCMAKE_TARGET_MESSAGES=OFF $(OPTIONS)
build     = cmake --build $(BUILD) --parallel $(JOBS) --target

.PHONY: all demo test test-asan test-tsan test-aarch64 test-musl test-windows fuzz soak models
.PHONY: bench peers lint check-install install package clean
.NOTPARALLEL:

all:
	@scripts/need $(BUILD_PACKAGES)
	@$(configure)
	@$(build) $(TARGET)

demo: all
	@$(BUILD)/examples/demo

test:
	@scripts/need $(TEST_PACKAGES)
	@$(configure) -DLOAM_TESTS=ON
	@$(build) $(or $(ONLY),all tests)
	@LOAM_TEST_THIN='$(THIN)' $(AROUND) ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure \
		--no-tests=error --timeout 600 $(if $(ONLY),-R '^($(subst $() ,|,$(strip $(ONLY))))')

test-asan:
	@scripts/need $(CLANG_PACKAGES)
	@CC=clang CXX=clang++ ASAN_OPTIONS=detect_stack_use_after_return=1 $(MAKE) test BUILD=$(BUILD)-asan \
		OPTIONS='-DLOAM_SANITIZE=address,undefined $(OPTIONS)'

test-tsan:
	@$(MAKE) test BUILD=$(BUILD)-tsan OPTIONS='-DLOAM_SANITIZE=thread $(OPTIONS)'

# Tests that start other programs are left out, since the kernel cannot run those.
test-aarch64:
	@scripts/need $(CROSS_PACKAGES)
	@$(MAKE) test BUILD=$(BUILD)-aarch64 \
		OPTIONS='--toolchain cmake/aarch64.cmake -DLOAM_COMMAND=OFF -DLOAM_PROGRAMS=OFF -DLOAM_DROP_IN_CXX=OFF $(OPTIONS)'

test-musl:
	@scripts/need $(TEST_PACKAGES) musl-tools xz-utils
	@scripts/sysroot $(BUILD)-musl/sysroot musl
	@$(MAKE) test BUILD=$(BUILD)-musl \
		OPTIONS='--toolchain cmake/musl.cmake -DLOAM_DROP_IN_CXX=OFF $(OPTIONS)'

# The command, which is Linux's, reads the files that a test writes.
test-windows:
	@scripts/need $(TEST_PACKAGES) $(MINGW_PACKAGES)
	@scripts/sysroot $(BUILD)-windows/sysroot windows
	@$(MAKE) TARGET=loam_cli OPTIONS=
	@$(MAKE) test BUILD=$(BUILD)-windows AROUND='scripts/wine $(BUILD)-windows --serve' \
		OPTIONS='--toolchain cmake/windows.cmake -DLOAM_HOST_COMMAND=$(abspath $(BUILD))/bin/loam $(OPTIONS)'

fuzz:
	@scripts/need $(TEST_PACKAGES) $(CLANG_PACKAGES)
	@CC=clang CXX=clang++ $(MAKE) BUILD=$(BUILD)-fuzz TARGET='options_fuzzer calls_fuzzer' \
		OPTIONS='-DLOAM_TESTS=ON -DLOAM_SANITIZE=address,undefined,fuzzer-no-link $(OPTIONS)'
	@scripts/fuzz $(BUILD)-fuzz '$(SECONDS)' $(ARGS)

soak:
	@scripts/need $(TEST_PACKAGES)
	@$(configure) -DLOAM_TESTS=ON
	@$(build) soak
	@$(BUILD)/tests/soak/soak --jobs='$(JOBS)' $(if $(TIME),--time='$(TIME)') \
		$(if $(OPERATIONS),--operations='$(OPERATIONS)') $(if $(SEED),--seed='$(SEED)') $(ARGS)

models:
	@scripts/need gcc libc6-dev spin
	@printf '%s\n' model/*.pml | xargs -n 1 -P $(JOBS) model/check

peers:
	@scripts/need $(BENCH_PACKAGES)
	@$(configure) -DLOAM_PEERS=ON
	@$(build) all peers

bench: peers
	@bench/run --build $(BUILD) $(ARGS)

lint:
	@scripts/need $(LINT_PACKAGES)
	@$(configure) -DLOAM_TESTS=ON -DLOAM_PEERS=ON
	@scripts/lint $(BUILD) $(FILES)

check-install: all
	@scripts/check-install $(BUILD)

install: all
	@cmake --install $(BUILD) $(if $(PREFIX),--prefix '$(PREFIX)')

package: all
	@scripts/need dpkg-dev file
	@$(build) package

clean:
	rm -rf $(BUILD)
