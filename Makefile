# The everyday commands, over CMake. Each installs the Debian packages that it lacks, and says so.
#
#   make                     the libraries, the loam command, benchmarks and examples, in build/
#   make demo                run a small program and show what the collector did
#   make test                build and run the tests; ONLY=heap_test picks one program
#   make soak                run the random mutator; TIME=1h, and perhaps SEED=7 and JOBS=1
#   make models              check the models of the concurrent protocols with Spin
#   make bench               compare with the peers; ARGS='--only trees --runs 3'
#   make lint                check the format, and run the linters; FILES=... picks some
#   make install             into /usr/local, or PREFIX=...
#   make package             a .deb and a tarball, in build/
#   make clean
#
# BUILD names another build folder, TARGET one CMake target, and OPTIONS adds CMake options:
#   make test BUILD=build-asan OPTIONS=-DLOAM_SANITIZE=address,undefined

BUILD  ?= build
JOBS   ?= $(shell nproc)
TARGET ?= all

BUILD_PACKAGES = gcc libc6-dev cmake libgc-dev libjansson-dev libyajl-dev
TEST_PACKAGES  = $(BUILD_PACKAGES) g++ pkg-config libcmocka-dev python3 guile-3.0 w3m
BENCH_PACKAGES = $(BUILD_PACKAGES) g++ libmimalloc-dev python3 time valgrind
LINT_PACKAGES  = $(TEST_PACKAGES) $(BENCH_PACKAGES) git clang-format clang-tidy shellcheck flake8 mypy

MAKEFLAGS += --no-print-directory
configure = cmake -S . -B $(BUILD) --log-level=WARNING -DCMAKE_TARGET_MESSAGES=OFF $(OPTIONS)
build     = cmake --build $(BUILD) --parallel $(JOBS) --target

.PHONY: all demo test soak models bench lint install package clean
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
	@ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error \
		--timeout 300 $(if $(ONLY),-R '^$(ONLY)')

soak:
	@scripts/need $(TEST_PACKAGES)
	@$(configure) -DLOAM_TESTS=ON
	@$(build) soak
	@$(BUILD)/tests/soak/soak --jobs='$(JOBS)' $(if $(TIME),--time='$(TIME)') \
		$(if $(SEED),--seed='$(SEED)') $(ARGS)

models:
	@scripts/need gcc libc6-dev spin
	@printf '%s\n' model/*.pml | xargs -n 1 -P $(JOBS) model/check

bench:
	@scripts/need $(BENCH_PACKAGES)
	@$(configure) -DLOAM_PEERS=ON
	@$(build) all peers
	@bench/run --build $(BUILD) $(ARGS)

lint:
	@scripts/need $(LINT_PACKAGES)
	@$(configure) -DLOAM_TESTS=ON -DLOAM_PEERS=ON
	@scripts/lint $(BUILD) $(FILES)

install: all
	@cmake --install $(BUILD) $(if $(PREFIX),--prefix '$(PREFIX)')

package: all
	@scripts/need dpkg-dev file
	@$(build) package

clean:
	rm -rf $(BUILD)
