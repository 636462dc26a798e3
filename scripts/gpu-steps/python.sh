# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage, scratch and caches
# The steps that check the Python package.

readonly package=$stage/python/warpshmem
readonly python=${PYTHON:-python3}

ask() { timeout 30 "$1" -c "import sysconfig; print(sysconfig.$2)"; }

module_for() { echo "$package/_core$(ask "$1" 'get_config_var("EXT_SUFFIX")')"; }

# compile_binding PYTHON PYTHON_WITH_NANOBIND
compile_binding() {
  local headers nanobind source objects=() compilers=() pid compiler=("${CXX:-c++}")
  if command -v ccache >/dev/null; then compiler=(ccache "${compiler[@]}"); fi
  headers=$(ask "$1" 'get_path("include")') || return
  nanobind=$(timeout 30 "$2" -m nanobind --include_dir | xargs -d '\n' realpath) || return
  for source in "$nanobind/../src/nb_combined.cpp" python/binding/*.cpp; do
    objects+=("$scratch/${source##*/}.o")
    timeout 600 "${compiler[@]}" -std=c++20 -O2 -fPIC -fvisibility=hidden -fno-strict-aliasing \
      -DNDEBUG -DNB_DOMAIN=warpshmem -DWARPSHMEM_NO_CUDA_HEADERS -I. -Istage/include \
      "-I$headers" "-I$nanobind" "-I$nanobind/../ext/robin_map/include" \
      -c "$source" -o "${objects[-1]}" &
    compilers+=($!)
  done
  for pid in "${compilers[@]}"; do wait "$pid" || return; done
  timeout 60 "${CXX:-c++}" -shared -s "${objects[@]}" "-L$stage/lib" -lwarpshmem -lwarpshmem_moe \
    "-Wl,-rpath,\$ORIGIN/../../lib" -o "$(module_for "$1")"
}

# stage_binding PYTHON
stage_binding() {
  local target=$1 with_nanobind=.venv/bin/python
  if "$target" -c "import nanobind" 2>/dev/null; then with_nanobind=$target; fi
  mkdir -p "$package"
  compile_binding "$target" "$with_nanobind"
}

# with_package COMMAND...
# Runs the command where Python imports the checkout's package, on the staged library.
with_package() {
  local -x PYTHONPATH=$stage/python:$PWD/tests/python${PYTHONPATH:+:$PYTHONPATH}
  local -x PYTHONFAULTHANDLER=1 PYTHONUNBUFFERED=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
  local -x WARPSHMEM_BACKEND=${WARPSHMEM_BACKEND:-cuda} NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo
  local -x GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
  local -x TORCH_EXTENSIONS_DIR=$caches/extensions TRITON_CACHE_DIR=$caches/triton
  local -x TORCHINDUCTOR_CACHE_DIR=$caches/inductor TORCHINDUCTOR_COMPILE_THREADS=1
  "$@"
}

# prepare_package STEP...
prepare_package() {
  announce "the Python package"
  mkdir -p "$caches" "$package"
  cp -r python/warpshmem/. "$package"
  ln -sfn -t "$package" ../../{bin,include,lib}
  unpack_bitcode
  [[ -f $(module_for "$python") ]] || compile_binding "$python" "$python"
  if [[ " $*" == *" torch-"* ]]; then
    start_task backend with_package limited 240 "$python" -c \
      "import warpshmem.torch; warpshmem.torch.build()"
  fi
}

readonly shard_seconds=${SHARD_SECONDS:-200} test_seconds=${TEST_SECONDS:-90}

# run_shard K/N COMMAND...
# The command starts pytest. Where a test ends the job, it is started again for the remaining ones.
run_shard() {
  local end=$((SECONDS + shard_seconds)) begun=$scratch/begun failed=0 status starts=0
  local -x PROGRAM_SECONDS=$((test_seconds - 5))
  : >"$begun"
  while ((SECONDS < end && starts++ < 6)); do
    status=0
    limited $((end - SECONDS)) "${@:2}" -q --tb=short --capture=sys --durations=3 -p shards \
      "--shard=$1" "--begun=$begun" "--begun-to=$begun.new" \
      "--seconds-per-test=$test_seconds" || status=$?
    ((status == 0 || status == 5)) || failed=1 # 5 says that no test is left
    [[ $status != 0 && -s $begun.new ]] || break
    echo "The job has ended in $(tail -n 1 "$begun.new")"
    cat "$begun.new" >>"$begun" && rm "$begun.new"
  done
  return "$failed"
}

# in_shards COUNT FUNCTION ARGUMENT...
# Runs FUNCTION K/COUNT ARGUMENT... side by side, for each K.
in_shards() {
  local shard
  for ((shard = 0; shard < $1; ++shard)); do start_task "shard-$shard" "$2" "$shard/$1" "${@:3}"; done
  finish_tasks
}

# job_tests SHARDS PES PYTEST_ARGUMENT...
job_tests() {
  in_shards "$1" run_shard "$stage/bin/warpshmem-run" -n "$2" "$python" -m pytest "${@:3}"
}

# program_tests SHARDS PYTEST_ARGUMENT...
program_tests() { in_shards "$1" run_shard "$python" -m pytest "${@:2}"; }

python_step() {
  local programs=(tests/python/test_life_cycle.py -k)
  local -x TORCH_CUDA_ARCH_LIST
  TORCH_CUDA_ARCH_LIST=$(gpu_architectures | sed -E 's/(.)$/.\1/' | paste -sd';')
  case $1 in
    calls)
      job_tests 1 2 tests/python/job -k 'not extension' \
        --ignore=tests/python/job/test_{appends,checkpoints,compile,distilgpt2,files}.py
      ;;
    compile) job_tests 3 2 tests/python/job/test_compile.py ;;
    examples) program_tests 1 "${programs[@]}" test_examples ;;
    benchmark) limited 45 "$stage/bin/warpshmem-run" -n 2 "$python" perftest/python_put.py ;;
    extension)
      limited 150 "$python" tests/python/extension/load.py &&
        job_tests 1 2 tests/python/job -k 'extension or nvidias'
      ;;
    programs) program_tests 1 "${programs[@]}" 'manuals or communicator_gives or outlive or alone' ;;
  esac
}
