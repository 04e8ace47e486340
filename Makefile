# A thin front for CMake. docs/testing.md describes the targets.

ifneq ($(shell uname -s),Linux)
$(error Weft runs on Linux only; elsewhere just <weft/weft.h> compiles)
endif

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
RELEASE = $(BUILD)/release
export JOBS

# CMake's own make gets none of this one's flags or variables.
CMAKE_BUILD = MAKEFLAGS=--no-print-directory cmake --build "$(RELEASE)" --parallel $(JOBS)

# Goals run in the order given, also under -j: the builds are parallel by themselves.
.NOTPARALLEL:
.PHONY: all configure install demo deps test test-long test-soak test-python test-gpu test-hardware test-rxe lint format clean

all: configure
	@$(CMAKE_BUILD)

configure:
	@cmake -S . -B "$(RELEASE)" $(CMAKE_FLAGS)

# Not every shell expands the ~ in PREFIX=~/DIR.
install: all
	@cmake --install "$(RELEASE)" --prefix "$(PREFIX:~/%=$(HOME)/%)"

demo: export DEMO_ARGS = $(ARGS)
demo: configure
	@$(CMAKE_BUILD) --target demo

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

lint:
	@tests/run programs tests/lint

format:
	@tests/lint --format

# BUILD may hold other things.
clean:
	rm -rf "$(RELEASE)" "$(BUILD)/test"
	@rmdir "$(BUILD)" 2>/dev/null || true
