# Given GCC 16 and CMake 4.4, each target installs what else it needs: packages with apt-get, and Python ones in .venv.
PYTHON ?= python3
BUILD ?= build
VENV ?= .venv
FUZZ_SECONDS ?= 600

PACKAGES = ninja-build libfmt-dev libsqlite3-dev nlohmann-json3-dev libxxhash-dev libtbb-dev libgtest-dev \
           libgmock-dev python3-dev python3-venv
TEST_PACKAGES = gcc-aarch64-linux-gnu libc6-dev-arm64-cross locales
SANITIZER_PACKAGES = clang-22 libclang-rt-22-dev
LINT_PACKAGES = clang-22 clang-format-22 clang-tidy-22
THREADED_TESTS = *Thread*:*Calls.*:*Tuning.Leaves*:*Tuning.IsKept*:Tuner.GoesOn*:Operators.*:Explorer.*:Search.Gives*:Search.Fills*

python = $(abspath $(VENV))/bin/python
export PYTHONPATH := $(abspath python)
export PATH := $(abspath $(VENV))/bin:$(PATH)

on_gpu = $(if $(wildcard /dev/nvidiactl /dev/dxg),$(VENV)/gpu.installed)
sources = $(shell find include src tests python examples cmake -name '*.cpp' -o -name '*.h')
install_packages = dpkg -s $(1) >/dev/null 2>&1 || { sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
  $$sudo apt-get update && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(1); }
ctest = LD_LIBRARY_PATH=$$(echo $(abspath $(VENV))/lib/*/site-packages/nvidia/cu13/lib)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} \
  ctest --output-on-failure --parallel $$(nproc)
# Left alone, clang-tidy takes the library of the distribution's GCC, which may be older.
clang = clang++-22 --gcc-install-dir=$(abspath $(dir $(shell $(CXX) -print-libgcc-file-name)))
configure_clang = CXX='$(clang)' cmake -S . -G Ninja -DPython_EXECUTABLE=$(python)
configure_sanitized = $(configure_clang) -DRICCI_PYTHON=OFF -DRICCI_PRECOMPILE=ON -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g1'

.PHONY: demo test test-sanitized lint fuzz format packages configure module test-packages clean

demo: module $(on_gpu)
	$(python) examples/demo.py

test: configure $(VENV)/test.installed $(on_gpu)
	@$(call install_packages,$(TEST_PACKAGES))
	cmake --build $(BUILD)
	$(ctest) --test-dir $(BUILD)
	$(python) -m pytest --numprocesses auto

# clang-tidy gets a build folder of its own, since it can read only clang's precompiled headers.
lint: module $(VENV)/lint.installed
	@$(call install_packages,$(LINT_PACKAGES))
	@clang-format-22 --dry-run --Werror $(sources)
	ruff check .
	ruff format --check .
	mypy
	$(configure_clang) -B $(BUILD)/tidy
	run-clang-tidy-22 -quiet -p $(BUILD)/tidy '^$(CURDIR)/(src|tests|python|examples)/'

# All the C++ tests under ASan and UBSan, with fewer random cases; then those that use threads under TSan.
# A test that counts allocations replaces `operator new`, as TSan does too.
test-sanitized: $(VENV)/build.installed
	@$(call install_packages,$(SANITIZER_PACKAGES) $(TEST_PACKAGES))
	$(configure_sanitized) -B $(BUILD)/address -DCMAKE_CXX_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all'
	cmake --build $(BUILD)/address --target test_programs
	RICCI_RANDOM_CASES=20 $(ctest) --test-dir $(BUILD)/address --label-regex suite
	$(configure_sanitized) -B $(BUILD)/thread -DCMAKE_CXX_FLAGS=-fsanitize=thread \
	  -DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-multiple-definition
	cmake --build $(BUILD)/thread --target test_engine test_dispatch test_search
	GTEST_FILTER='$(THREADED_TESTS)' $(ctest) --test-dir $(BUILD)/thread --tests-regex '^(engine|dispatch|search)$$'

fuzz: $(VENV)/build.installed
	@$(call install_packages,$(SANITIZER_PACKAGES))
	$(configure_sanitized) -B $(BUILD)/fuzz -DRICCI_FUZZ=ON -DRICCI_TESTS=OFF
	cmake --build $(BUILD)/fuzz --target fuzzers
	tests/fuzz/run $(BUILD)/fuzz $(FUZZ_SECONDS)

format: $(VENV)/lint.installed
	@clang-format-22 -i $(sources)
	ruff format .

# The wheel and the CMake package, each used from another folder.
test-packages: configure
	.ci/test-packages $(abspath $(BUILD)) $(python)

module: configure
	cmake --build $(BUILD) --target ricci_python

configure: $(BUILD)/build.ninja

$(BUILD)/build.ninja: | $(VENV)/build.installed
	cmake -S . -B $(BUILD) -G Ninja -DRICCI_PRECOMPILE=ON -DPython_EXECUTABLE=$(python)

packages:
	@$(call install_packages,$(PACKAGES))

$(python): | packages
	$(PYTHON) -m venv $(VENV)
	$(python) -m pip install --quiet --upgrade pip

# What pyproject.toml requires to build and to run.
$(VENV)/build.installed: pyproject.toml | $(python)
	$(python) -c 'import tomllib; settings = tomllib.load(open("$<", "rb")); \
	  print(*settings["build-system"]["requires"], *settings["project"]["dependencies"], sep="\n")' >$@.txt
	$(python) -m pip install --quiet --requirement $@.txt
	touch $@

# One of pyproject.toml's dependency groups.
$(VENV)/%.installed: pyproject.toml | $(python)
	$(python) -m pip install --quiet --group $*
	touch $@

$(VENV)/gpu.installed $(VENV)/test.installed $(VENV)/lint.installed: | $(VENV)/build.installed

clean:
	rm -rf $(BUILD) python/ricci/_core.* python/ricci/ricci-worker
