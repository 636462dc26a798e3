# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the repository.

cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." || exit

# NVIDIA's installer does not put nvcc on the PATH.
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin

announce() { printf '\n== %s\n' "$*"; }

refuse() {
  echo "${0##*/}: $*" >&2
  exit 2
}

have_nvcc() {
  [[ $(nvcc --version 2>/dev/null) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 12))
}

# Prints each kind of GPU in this machine as nvcc numbers it, such as 90.
gpu_architectures() {
  [[ ${CUDA_VISIBLE_DEVICES-all} =~ ^(-1)?$ ]] && return
  nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    sed -nE 's/^([0-9]+)\.([0-9])$/\1\2/p' | sort -u || true
}

have_gpu() { [[ -n $(gpu_architectures) ]]; }

# Each architecture is compiled separately, so build only for the GPUs at hand.
cuda_architectures() {
  local known arch chosen=
  known=$(nvcc --list-gpu-arch)
  for arch in $(gpu_architectures); do
    if grep -qx "compute_$arch" <<<"$known"; then
      chosen+=";$arch-real"
    else
      chosen+=";75-virtual" # the GPU is newer than nvcc, and its driver compiles the PTX
    fi
  done
  chosen=${chosen#;}
  echo "${CUDAARCHS:-${chosen:-90-real}}"
}

# make_venv FOLDER REQUIREMENTS. A second caller waits for the first, and then finds it all there.
make_venv() {
  mkdir -p "$1"
  (
    flock 9
    [[ -x $1/bin/pip ]] || python3 -m venv "$1"
    "$1/bin/pip" install --quiet --no-compile -r "$2"
  ) 9>"$1/lock"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local options=(-S . -B "$1" -G Ninja --log-level=WARNING --no-warn-unused-cli) language
  if command -v ccache >/dev/null; then
    for language in C CXX CUDA; do options+=("-DCMAKE_${language}_COMPILER_LAUNCHER=ccache"); done
  fi
  cmake "${options[@]}" "${@:2}"
}

# Ninja's own default runs two more compilers than there are cores.
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
