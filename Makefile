# The Python environment is large (PyTorch and NVRTC), so it lives outside the checkout.
VENV ?= $(HOME)/.cache/attick/venv
PYTHON ?= python3
PREFIX ?= /usr/local

BIN := $(abspath $(VENV))/bin
INSTALLED := $(VENV)/.attick-installed
# PyTorch's Linux build brings NVRTC, with which the tests compile the CUDA kernels.
NVRTC = $(shell $(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))")/nvidia/cu13/lib

export VIRTUAL_ENV := $(abspath $(VENV))

.PHONY: bench test test-rust test-c test-python develop lint install soak
.NOTPARALLEL:

test: test-rust test-c test-python

test-rust: $(INSTALLED)
	LD_LIBRARY_PATH="$(NVRTC)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" cargo test --workspace --exclude attick-python

test-c: $(BIN)/cmake
	PATH="$(BIN):$$PATH" bindings/c/tests/installed.sh

# The Python tests also drive the `attick` command.
test-python: develop
	cargo build
	$(BIN)/python -m pytest

# Installs the package from this checkout, in the profile that the Rust tests use.
develop: $(INSTALLED)
	PATH="$(BIN):$$PATH" maturin develop --uv --profile dev

# Times attick beside the CPU peers, and rewrites the table and the chart in docs/.
bench: $(INSTALLED)
	$(BIN)/uv pip install --quiet --group bench
	cargo build --release
	PATH="$(BIN):$$PATH" maturin develop --uv --release
	$(BIN)/python bench/peers/compare.py

lint: $(INSTALLED)
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# The C library, its header, and its pkg-config and CMake files.
install:
	bindings/c/install.sh "$(DESTDIR)$(PREFIX)"

# 10^8 ticks unless TICKS is given: too long for `make test`.
soak:
	cargo bench -p attick-bench --bench soak -- $(TICKS)

$(BIN)/cmake: | $(BIN)/uv
	$(BIN)/uv pip install --quiet cmake

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --group dev
	touch $@
