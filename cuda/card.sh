#!/usr/bin/env bash
# Checks and times attick on a GPU in under five minutes.
#
#   cuda/card.sh build [FOLDER]   with Rust and `make test`'s Python: gathers all that is needed (default: card-kit)
#   FOLDER/card.sh run [LOGS]     with the card, Python and PyTorch's CUDA build; no Rust, compiler or network
set -euo pipefail

MODELS=(small medium large swa-1 swa-2)
BUDGET_S=290
MAX_KIT_MIB=60

# Copies the file that cargo's messages name by this pattern, stripped.
gather() {
  strip -o "$2" "$(grep -oE "\"/[^\"]*/$1\"" <<<"$built" | tr -d '"' | tail -n 1)"
}

build() {
  local python=${VENV:-$HOME/.cache/attick/venv}/bin/python kit built size_mib
  kit=$(realpath -m "${1:-$(dirname "$0")/../card-kit}")
  cd "$(dirname "$0")/.."
  mkdir -p "$kit/python/attick" "$kit/models" "$kit/family"
  cp cuda/card.sh "$kit"
  cp bench/peers/{models,step,gpu,gpu_windows,weights,beside_pytorch}.py "$kit/python"
  (cd bench/peers && cp --parents windows/*.py "$kit/python")
  (cd bindings/python && find attick -name '*.py' -exec cp --parents {} "$kit/python" \;)
  # As maturin does, so that the module is not linked to this machine's Python.
  export PYO3_BUILD_EXTENSION_MODULE=1 PYO3_PYTHON=$python
  built=$(cargo build --release --message-format json-render-diagnostics \
    -p attick-cli -p attick-python -p attick-cuda -p attick-bench --lib --bin attick --test gpu --bench gpu_teams)
  gather 'release/attick' "$kit/attick"
  gather 'lib_native\.so' "$kit/python/attick/_native.abi3.so"
  gather 'gpu-[0-9a-f]+' "$kit/tests"
  gather 'gpu_teams-[0-9a-f]+' "$kit/teams"
  export PYTHONPATH=$kit/python PYTHONDONTWRITEBYTECODE=1
  "$python" bindings/python/tests/family.py "$kit/family"
  "$python" -m windows --small "$kit/family"
  (cd "$kit/models" && "$python" -c 'import sys, attick, models, torch
for name in sys.argv[1:]:
    attick.export(models.build(name), torch.zeros(1, 8, models.INPUTS), f"{name}.safetensors", mode="stream")' "${MODELS[@]}")
  size_mib=$(du -sm "$kit" | cut -f 1)
  echo "$kit: $size_mib MiB"
  ((size_mib <= MAX_KIT_MIB)) || { echo "expected at most $MAX_KIT_MIB MiB" >&2; exit 1; }
}

# Runs a command for at most that many seconds of what is left, and notes it if it fails.
step() {
  local limit_s=$1 left_s=$((BUDGET_S - SECONDS))
  shift
  echo "== ${SECONDS} s: $*"
  if ((left_s < 3)); then
    failures+=("no time left: $*")
    return 1
  fi
  timeout --kill-after 2 $((limit_s < left_s ? limit_s : left_s)) "$@" || { failures+=("exit $?: $*"); return 1; }
}

# The most telling steps come first, and each has the card to itself.
check_and_time() {
  local failures=() verified=() model
  step 10 nvidia-smi --query-gpu=name,driver_version,clocks.max.sm --format=csv,noheader || true
  for model in "${MODELS[@]}"; do
    # Enough ticks to wrap the longest ring.
    step 30 ./attick verify --device cuda --model "models/$model.safetensors" --ticks 600 && verified+=("$model")
  done
  for model in "${verified[@]}"; do
    step 15 ./attick bench --device cuda --model "models/$model.safetensors" --seconds 1 || true
  done
  step 110 env ATTICK_TEST_SEEDS=3 ATTICK_TEST_MODELS=family ATTICK_TEST_NEEDS_GPU=1 ./tests card:: --test-threads 1 || true
  step 40 python3 python/beside_pytorch.py models/{small,medium}.safetensors || true
  step 30 ./teams || true
  step 90 python3 python/gpu_windows.py || true
  step 150 python3 python/gpu.py || true
  echo "== ${SECONDS} s: ${#failures[@]} steps failed"
  ((${#failures[@]} == 0)) || { printf '%s\n' "${failures[@]}"; return 1; }
}

run() {
  local logs nvrtc
  logs=$(realpath -m "${1:-.}")
  mkdir -p "$logs"
  cd "$(dirname "$0")"
  # PyTorch's CUDA build brings NVRTC.
  nvrtc=$(python3 -c 'import glob, sys
print(":".join(found.rpartition("/")[0] for path in sys.path for found in glob.glob(f"{path}/nvidia/*/lib/libnvrtc.so.*")))')
  export LD_LIBRARY_PATH=$nvrtc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} PYTHONUNBUFFERED=1
  check_and_time 2>&1 | tee "$logs/card.log"
}

case ${1:-} in
  build | run) "$@" ;;
  *) sed -n '2,5s/^# \?//p' "$0" >&2; exit 2 ;;
esac
