# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage and scratch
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
  timeout 60 "${CXX:-c++}" -shared -s "${objects[@]}" "-L$stage/lib" -lwarpshmem \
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
  local -x PYTHONPATH=$stage/python${PYTHONPATH:+:$PYTHONPATH} PYTHONFAULTHANDLER=1
  local -x WARPSHMEM_BACKEND=${WARPSHMEM_BACKEND:-cuda} NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo
  local -x PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
  mkdir -p "$package" && cp -r python/warpshmem/. "$package" &&
    ln -sfn -t "$package" ../../{bin,include,lib} || return
  [[ -f $(module_for "$python") ]] || compile_binding "$python" "$python" || return
  "$@"
}

extension_build=

python_step() {
  local two_pes=("$stage/bin/warpshmem-run" -n 2 "$python") pytest=(-m pytest -q --tb=native)
  local programs=("$python" "${pytest[@]}" tests/python/test_life_cycle.py -k)
  local -x TORCH_EXTENSIONS_DIR=$scratch/extensions TORCH_CUDA_ARCH_LIST
  TORCH_CUDA_ARCH_LIST=$(gpu_architectures | sed -E 's/(.)$/.\1/' | paste -sd';')
  # The extension takes long to compile, so that goes on beside the steps before its own.
  if [[ " ${steps[*]} " == *" python-extension "* && ! -d $TORCH_EXTENSIONS_DIR ]]; then
    mkdir "$TORCH_EXTENSIONS_DIR"
    timeout 120 "$python" tests/python/extension/load.py >"$scratch/extension.log" 2>&1 &
    extension_build=$!
  fi
  case $1 in
    calls)
      limited 120 "${two_pes[@]}" "${pytest[@]}" tests/python/job -k 'not extension' \
        --ignore=tests/python/job/test_{checkpoints,compile,distilgpt2}.py
      ;;
    compile) limited 400 "${two_pes[@]}" "${pytest[@]}" tests/python/job/test_compile.py ;;
    examples) limited 90 "${programs[@]}" test_examples ;;
    benchmark) limited 45 "${two_pes[@]}" perftest/python_put.py ;;
    extension)
      [[ -z $extension_build ]] || wait "$extension_build" || cat "$scratch/extension.log"
      extension_build=
      limited 45 "${two_pes[@]}" "${pytest[@]}" tests/python/job -k 'extension or nvidias'
      ;;
    programs) limited 180 "${programs[@]}" 'manuals or communicator_gives or outlive or alone' ;;
  esac
}
