#!/usr/bin/env bash
# Checks and times attick on a GPU in at most nine minutes.
#
#   cuda/card.sh build [FEED]     with Rust and `make test`'s Python: gathers all that is needed in card-kit/
#   card-kit/card.sh run [LOGS]   with the card, Python, PyTorch's CUDA build and nvcc; no Rust or network
#   cuda/card.sh rehearse [LOGS]  runs the built kit on the stand-in driver, at reduced sizes
#
# FEED is one recorded file of ten levels or more [default: the ES day under $ATTICK_TEST_DATA].
# With STEPS set to a regular expression, only the steps whose commands match it are run.
set -euo pipefail

MAX_KIT_MIB=44
BUDGET_S=540
# A step that ignores its limit is killed this much later.
GRACE_S=1

# What `run` covers. The last model and the further ones are too large to carry, so they are exported beside the card.
MODELS=(small medium large)
MORE_TIMED_MODELS=(swa-1 swa-2)
REPLAYED_TICKS=10000
VERIFIED_TICKS=600 # enough to wrap the longest ring
# Each is a process of its own: most of their time goes into compiling, and none is timed.
TESTS=(answers batches bursts splits streams sharing leases processes windows)
EXPORTED_TESTS=(family windows stream-operations window-operations)
LIMIT_FACTOR=1
GOALS=goals
if [[ -n ${ATTICK_STAND_IN:-} ]]; then
  MODELS=(small) MORE_TIMED_MODELS=(small) REPLAYED_TICKS=1000 VERIFIED_TICKS=100 LIMIT_FACTOR=100
  TESTS=(leases processes) EXPORTED_TESTS=(stream-operations) GOALS=reduced
fi

# Each line is a limit in seconds and a command. The most telling come first, and each has the card to itself.
steps() {
  local model limit_s
  step 4 nvidia-smi --query-gpu=name,driver_version,clocks.max.sm,compute_mode,mig.mode.current --format=csv
  step 4 ./card.sh name_gpu
  for model in "${MODELS[@]}"; do
    limit_s=10
    if [[ $model == "${MODELS[-1]}" ]]; then
      step 35 ./card.sh await export
      limit_s=20
    fi
    step $limit_s ./card.sh replay "$model"
  done
  for model in "${MODELS[@]}"; do
    [[ $model == "${MODELS[-1]}" ]] && limit_s=20 || limit_s=8
    step $limit_s ./attick verify feed/* --device cuda --model "$(file_of "$model")" --ticks $VERIFIED_TICKS
  done
  step 2 ./card.sh await more_exports
  for model in "${MODELS[@]}" "${MORE_TIMED_MODELS[@]}"; do
    step 7 ./attick bench --device cuda --model "$(file_of "$model")" --seconds 1
  done
  step 45 ./bench $GOALS
  step 16 ./bench stages $(for model in "${MODELS[@]}"; do file_of "$model"; done)
  step 100 python3 python/gpu.py --peers compiled --models "${MODELS[@]}"
  step 55 python3 python/gpu_loads.py
  step 2 ./card.sh await probe
  step 8 "$WORK/probe"
  step 60 ./card.sh run_tests
  step 15 python3 python/beside_pytorch.py models/{small,medium}.safetensors
  step 20 ./bench teams "${MODELS[@]}"
  step 18 python3 python/gpu_windows.py --models volatility
  step 10 ./card.sh sanitize
  step 8 ./card.sh keep_evidence
}

file_of() {
  if [[ $1 == "${MODELS[-1]}" ]]; then
    echo "$WORK/$1.safetensors"
  elif [[ -e models/$1.safetensors ]]; then
    echo "models/$1.safetensors"
  else
    echo "$WORK/more/$1.safetensors"
  fi
}

# The steps that are more than one command. Each runs as this script again, so that `timeout` can end it.

name_gpu() {
  ./attick inspect models/medium.safetensors | grep '^gpu' | tee /dev/stderr | grep -qv '^gpu *none'
}

# Waits for a job that `in_background` has started, and gives its output and status.
await() {
  until [[ -e $WORK/$1.status ]]; do sleep 0.1; done
  cat "$WORK/$1.log"
  return "$(<"$WORK/$1.status")"
}

replay() {
  local device
  for device in cuda cpu; do
    ./attick replay feed/* --model "$(file_of "$1")" --ticks $REPLAYED_TICKS --device $device --out "$WORK/$1.$device.csv"
  done
  python3 python/same_predictions.py "$WORK/$1".{cpu,cuda}.csv
}

run_tests() {
  local name job jobs=() status=0
  export ATTICK_TEST_SEEDS=3 ATTICK_MAY_SKIP=nothing
  for name in "${TESTS[@]}"; do
    ./tests "$name::card::" --skip exported_models --test-threads 1 2>&1 | sed -u "s/^/$name: /" &
    jobs+=($!)
  done
  for name in "${EXPORTED_TESTS[@]}"; do
    ATTICK_TEST_MODELS=exported/$name ./tests card::exported_models 2>&1 | sed -u "s/^/$name: /" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}

# Finds the bad address, if a step has failed and that is why.
sanitize() {
  local model
  [[ -s $WORK/failures ]] || return 0
  model=$(grep -m 1 -oE '[^ ]+\.safetensors' "$WORK/failures" | head -n 1 || true)
  compute-sanitizer --target-processes all --error-exitcode 1 --print-limit 5 \
    ./attick verify --device cuda --model "${model:-models/medium.safetensors}" --ticks 30
}

# Plans, sources, cubins (each after a checksum of 16 bytes), predictions, and the system's view of the card.
keep_evidence() {
  local model
  for model in "${MODELS[@]}"; do
    ./attick inspect "$(file_of "$model")" >"$WORK/$model.plan" 2>&1 || true
    ./attick inspect --cuda "$(file_of "$model")" >"$WORK/$model.cu" 2>&1 || true
  done
  { nvidia-smi -q; dmesg | grep NVRM; lscpu; } >"$WORK/machine.txt" 2>&1 || true
  tar -czf "$LOGS/evidence.tar.gz" -C "$WORK" --exclude '*.safetensors' --exclude probe .
}

# Running.

in_background() {
  local name=$1
  shift
  {
    timeout $((BUDGET_S * LIMIT_FACTOR)) "$@" >"$WORK/$name.log" 2>&1 && echo 0 >"$WORK/$name.draft" || echo $? >"$WORK/$name.draft"
    mv "$WORK/$name.draft" "$WORK/$name.status"
  } >/dev/null 2>&1 &
}

run_steps() {
  step() {
    local limit_s=$(($1 * LIMIT_FACTOR)) status=0
    shift
    [[ $* =~ ${STEPS:-.} ]] || return 0
    echo "== $SECONDS s: $*"
    timeout --kill-after $GRACE_S $limit_s "$@" || status=$?
    ((status != 124 && status != 137)) || status="over $limit_s s"
    [[ $status == 0 ]] || echo "FAILED ($status): $*" | tee -a "$WORK/failures"
  }
  cat version
  in_background export python3 python/export_streams.py "$WORK" "${MODELS[-1]}"
  in_background more_exports python3 python/export_streams.py "$WORK/more" "${MORE_TIMED_MODELS[@]}"
  in_background probe nvcc -O3 -std=c++17 -arch=native -ftz=true probe/medium.cu -o "$WORK/probe"
  steps
  echo "== $SECONDS s: done"
  [[ ! -s $WORK/failures ]] || { cat "$WORK/failures"; return 1; }
}

run() {
  local nvrtc
  LOGS=$(realpath -m "${1:-.}")
  WORK=$(mktemp -d)
  trap 'rm -rf "$WORK"' EXIT
  mkdir -p "$LOGS"
  cd "$(dirname "$0")"
  # PyTorch's CUDA build brings NVRTC.
  nvrtc=$(python3 -c 'import glob, sys
print(":".join(found.rpartition("/")[0] for path in sys.path for found in glob.glob(f"{path}/nvidia/*/lib/libnvrtc.so.*")))')
  export LOGS WORK LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nvrtc ATTICK_KERNEL_CACHE=$WORK/kernels
  export ATTICK_CUDA_LOG=1 RUST_BACKTRACE=1 PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
  run_steps 2>&1 | tee "$LOGS/card.log"
}

# Building.

check_budget() {
  local total_s=0 WORK=
  step() { total_s=$((total_s + $1 + GRACE_S)); }
  steps
  echo "the steps' limits add up to $total_s s"
  ((total_s <= BUDGET_S)) || { echo "expected at most $BUDGET_S s" >&2; return 1; }
}

# Copies the file that cargo's messages name by this pattern, with its symbols for backtraces but no debug data.
gather() {
  strip --strip-debug -o "$2" "$(grep -oE "\"/[^\"]*/$1\"" <<<"$built" | tr -d '"' | tail -n 1)"
}

build() {
  local python=${VENV:-$HOME/.cache/attick/venv}/bin/python kit=card-kit feed built size_mib
  feed=$(realpath -e "${1:-${ATTICK_TEST_DATA:?name a recorded feed}/databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst}")
  cd "$(dirname "$0")/.."
  check_budget
  rm -rf $kit/{attick,python,models,exported,feed,probe}
  mkdir -p $kit/{python/attick,exported/stream-operations,feed}
  git describe --always --dirty >$kit/version
  cp cuda/card.sh $kit
  cp -r bench/probe $kit
  install -m 644 "$feed" $kit/feed
  cp bench/peers/{models,step,gpu,gpu_loads,gpu_windows,weights,beside_pytorch,export_streams,same_predictions}.py $kit/python
  (cd bench/peers && cp --parents windows/*.py ../../$kit/python)
  (cd bindings/python && find attick attick_command -name '*.py' -exec cp --parents {} ../../$kit/python \;)
  # As maturin does, so that the module is not linked to this machine's Python.
  export PYO3_BUILD_EXTENSION_MODULE=1 PYO3_PYTHON=$python
  built=$(cargo build --release --message-format json-render-diagnostics -p attick-cli -p attick-python -p attick-cuda \
    -p attick-bench --lib --test gpu --bench gpu_times)
  gather 'lib_native\.so' $kit/python/attick/_native.abi3.so
  gather 'gpu-[0-9a-f]+' $kit/tests
  gather 'gpu_times-[0-9a-f]+' $kit/bench
  # The Python module holds the command, so a program of its own would carry the same code twice.
  printf '%s\n' '#!/usr/bin/env python3' 'import os, sys' 'sys.path.insert(0, os.path.dirname(__file__) + "/python")' \
    'import attick_command' 'sys.exit(attick_command.main())' >$kit/attick
  chmod +x $kit/attick
  export PYTHONPATH=$kit/python PYTHONDONTWRITEBYTECODE=1
  "$python" bindings/python/tests/family.py $kit/exported/family >/dev/null
  "$python" -m windows --small $kit/exported/windows >/dev/null
  "$python" bindings/python/tests/operations.py $kit/exported/window-operations
  mv $kit/exported/window-operations/*stream.safetensors $kit/exported/stream-operations
  "$python" -m export_streams $kit/models "${MODELS[@]:0:${#MODELS[@]}-1}" >/dev/null
  size_mib=$(du -sm $kit | cut -f 1)
  echo "$kit: $size_mib MiB"
  ((size_mib <= MAX_KIT_MIB)) || { echo "expected at most $MAX_KIT_MIB MiB" >&2; exit 1; }
}

rehearse() {
  local logs
  logs=$(realpath -m "${1:-$(dirname "$0")/../target/rehearsal}")
  cd "$(dirname "$0")/.."
  # Importing PyTorch loads NVIDIA's NVRTC 13 in place of the stand-in's, which is then chosen under the other name.
  export ATTICK_STAND_IN='{"compilers": [[13, 0], [12, 9]]}'
  PATH=${VENV:-$HOME/.cache/attick/venv}/bin:$PATH cargo run --quiet -p attick-stand-in -- card-kit/card.sh run "$logs"
}

case ${1:-} in
  build | run | rehearse | check_budget | name_gpu | await | replay | run_tests | sanitize | keep_evidence) "$@" ;;
  *) sed -n '2,9s/^# \?//p' "$0" >&2; exit 2 ;;
esac
