# A thin front for CMake. docs/install.md and docs/testing.md describe the targets.

ifneq ($(shell uname -s),Linux)
$(error Weft runs on Linux only; elsewhere just <weft/weft.h> compiles)
endif

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
RELEASE = $(BUILD)/release
# cmake/prerequisites.sh tells a user whose system's CMake is too old to put one there.
CMAKE ?= $(or $(wildcard $(BUILD)/cmake/cmake/data/bin/cmake),cmake)
export CMAKE JOBS

# CMake's own make gets none of this one's flags or variables.
CMAKE_BUILD = MAKEFLAGS=--no-print-directory "$(CMAKE)" --build "$(RELEASE)" --parallel $(JOBS)

# Goals run in the order given, also under -j: the builds are parallel by themselves.
.NOTPARALLEL:
.PHONY: all prerequisites configure install demo package deps test test-long test-soak test-python \
        test-gpu test-hardware test-rxe test-release lint format docs clean

all: configure
	@$(CMAKE_BUILD) --target all weft-examples

prerequisites:
	@cmake/prerequisites.sh "$(BUILD)"

configure: prerequisites
	@"$(CMAKE)" -S . -B "$(RELEASE)" $(CMAKE_FLAGS)

# Not every shell expands the ~ in PREFIX=~/DIR.
install: configure
	@$(CMAKE_BUILD)
	@"$(CMAKE)" --install "$(RELEASE)" --prefix "$(PREFIX:~/%=$(HOME)/%)"

demo: export DEMO_ARGS = $(ARGS)
demo: prerequisites
	@examples/demo.sh "$(BUILD)/demo" $(CMAKE_FLAGS)

package: prerequisites
	@cmake/archive.sh "$(BUILD)"
	@cmake/deb.sh "$(BUILD)" $(CMAKE_FLAGS)

deps:
	@tests/deps

test:
	@tests/run all "$(BUILD)/test"

test-long:
	@tests/run long "$(BUILD)/test"

test-soak:
	@tests/run soak "$(BUILD)/test"

test-python:
	@tests/run python "$(BUILD)/test"

test-gpu:
	@tests/run gpu "$(BUILD)/test"

test-hardware:
	@tests/run hardware "$(BUILD)/test"

test-rxe:
	@tests/run rxe "$(BUILD)/test"

test-release:
	@tests/run release "$(BUILD)/test"

lint:
	@tests/run programs tests/lint

format:
	@tests/lint --format

docs:
	@python3 -B -m tools.reference
	@python3 -B -m tools.chart

# BUILD may hold other things.
clean:
	rm -rf "$(RELEASE)" "$(BUILD)/demo" "$(BUILD)/deb" "$(BUILD)/packages" "$(BUILD)/test"
	@rmdir "$(BUILD)" 2>/dev/null || true
