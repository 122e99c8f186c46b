# The Python environment is large (PyTorch and NVRTC), so it lives outside the checkout.
VENV ?= $(HOME)/.cache/attick/venv
ARM_TOOLS ?= $(HOME)/.cache/attick/arm
PYTHON ?= python3
PREFIX ?= /usr/local

BIN := $(abspath $(VENV))/bin
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release
INSTALLED := $(VENV)/.attick-installed
# PyTorch's Linux build brings NVRTC, with which the tests compile the CUDA kernels.
NVRTC = $(shell $(BIN)/python -c "import sysconfig; print(sysconfig.get_path('purelib'))")/nvidia/cu13/lib

# Many containers set this. Each import of PyTorch then compiles it anew, which more than doubles the time.
unexport PYTHONDONTWRITEBYTECODE
export VIRTUAL_ENV := $(abspath $(VENV))

.PHONY: bench bench-search bench-tools bench-windows test test-rust test-c test-python test-exported
.PHONY: develop lint install installs soak test-arm test-backtest timings wheel wheel-tools
.NOTPARALLEL:

test: test-rust test-c test-python test-exported

test-rust: $(INSTALLED)
	LD_LIBRARY_PATH="$(NVRTC)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" cargo test --workspace --exclude attick-python

test-c: $(BIN)/cmake
	PATH="$(BIN):$$PATH" bindings/c/tests/installed.sh

# A process on each core, up to 4, since each holds a PyTorch of its own.
test-python: develop
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses logical --maxprocesses 4 --dist worksteal

# Windows of each kind, each operation and each step cell, as exported, on the stand-in GPU. Each takes about two
# seconds, so there are two folders, which are run side by side.
WINDOWS ?= financial-padding financial-linformer volatility-causal recall-sparse portfolio fusion \
	realized-volatility recall-lstm deeplob translob tlob mlplob
test-exported: develop
	rm -rf target/exported
	PYTHONPATH=bench/peers $(BIN)/python -m windows target/exported/windows --small --models $(WINDOWS) >/dev/null
	PYTHONPATH=bench/peers $(BIN)/python bindings/python/tests/operations.py target/exported/operations
	PYTHONPATH=bench/peers $(BIN)/python bindings/python/tests/step_cells.py target/exported/windows
	printf '%s\n' windows operations | xargs -P 2 -I FOLDER env ATTICK_TEST_MODELS=$(CURDIR)/target/exported/FOLDER \
		cargo test --workspace --exclude attick-python --test gpu exported_models

# hftbacktest holds NumPy back, so it has an environment of its own.
test-backtest: develop
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)-backtest
	$(BIN)/uv pip install --quiet --python $(VENV)-backtest/bin/python --group backtest
	PYTHONPATH=bindings/python $(VENV)-backtest/bin/python tests/check_backtest.py

# Installs the package from this checkout, in the profile that the Rust tests use.
develop: $(INSTALLED)
	PATH="$(BIN):$$PATH" maturin develop --uv --profile dev

# Times attick beside the CPU peers, and rewrites the tables and the chart in docs/benchmarks.md.
bench: bench-tools
	$(BIN)/python bench/peers/compare.py
	$(BIN)/python bench/peers/compare_cells.py
	$(BIN)/python bench/peers/compare_loads.py

# The same for the window models, or for those named in MODELS.
bench-windows: bench-tools
	$(BIN)/python bench/peers/compare_windows.py $(MODELS)

# Looks for a random window model on which attick is slower than ONNX Runtime.
bench-search: bench-tools
	$(BIN)/python bench/peers/search_windows.py

bench-tools: $(INSTALLED)
	$(BIN)/uv pip install --quiet --group bench
	cargo build --release
	PATH="$(BIN):$$PATH" maturin develop --uv --release

# Times every feature through every interface, and rewrites docs/timings.md. PARTS chooses some.
timings: $(INSTALLED)
	PYO3_BUILD_EXTENSION_MODULE=1 cargo build --release -p attick-cli -p attick-c -p attick-python -p attick-timings
	$(CC) -O2 bench/timings/driver.c -Ibindings/c/include $(RELEASE)/libattick_c.a -lm -o $(RELEASE)/timings-c
	install $(RELEASE)/lib_native.so bindings/python/attick/_native.abi3.so
	PYTHONPATH=bindings/python:bench/peers $(BIN)/python bench/timings/main.py $(PARTS)

# Installs HEAD in every way, outside the checkout: too long for `make test`. WAYS chooses some.
installs: wheel-tools $(BIN)/cmake
	PATH="$(BIN):$$PATH" tests/installs.sh $(WAYS)

# A manylinux wheel, in dist/.
wheel: wheel-tools
	PATH="$(BIN):$$PATH" bindings/python/wheel.sh dist

wheel-tools: | $(BIN)/uv
	$(BIN)/uv pip install --quiet --group wheel

# The NEON kernels, the ring and the clock on an emulated Arm CPU. Needs qemu-user and micromamba.
test-arm:
	tests/arm.sh "$(ARM_TOOLS)"

lint: $(INSTALLED)
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --exclude attick-python --no-deps
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python tests/circles.py

# The C library, its header, and its pkg-config and CMake files.
install:
	bindings/c/install.sh "$(DESTDIR)$(PREFIX)"

# 10^8 ticks unless TICKS is given: too long for `make test`.
soak:
	cargo bench -p attick-bench --bench soak -- $(TICKS)

$(BIN)/cmake: | $(BIN)/uv
	$(BIN)/uv pip install --quiet cmake

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "expected Python 3.11 or later as $(PYTHON): name one with PYTHON=" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --group dev
	touch $@
