# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage and scratch, python.sh python
# The steps that check Triton and Numba kernels, and NVIDIA's nvshmem4py.

readonly bitcode=$stage/lib/libnvshmem_device.bc

# As it is, it would take a sixth of what stage/ may.
pack_bitcode() { [[ ! -f $bitcode ]] || gzip "$bitcode"; }
unpack_bitcode() { [[ ! -f $bitcode.gz ]] || gunzip --keep --force "$bitcode.gz"; }

# two_pes_say_ok SECONDS COMMAND...
two_pes_say_ok() {
  local status=0
  limited "$@" >"$scratch/out" || status=$?
  cat "$scratch/out"
  ((status == 0)) && [[ $(grep -o 'PE [01] of 2[^:]*: ok' "$scratch/out" | wc -l) == 2 ]]
}

nvshmem4py_step() {
  start_mps || return
  # The daemon has applied CUDA_VISIBLE_DEVICES, and numbers those GPUs from 0.
  local theirs=(env -u CUDA_VISIBLE_DEVICES "CUDA_MPS_PIPE_DIRECTORY=$mps"
    CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50 mpirun -n 2 "$python")
  local ours=("${theirs[@]}" -m warpshmem.nvshmem4py) calls=perftest/nvshmem4py_calls.py
  case $1 in
    example)
      two_pes_say_ok 120 "${ours[@]}" examples/python/with_nvshmem4py.py &&
        grep 'on warpshmem' "$scratch/out"
      ;;
    benchmark)
      limited 90 "${theirs[@]}" "$calls" --save "$scratch/theirs.json" &&
        limited 90 "${ours[@]}" "$calls" --beside "$scratch/theirs.json"
      ;;
  esac
}

kernels_step() {
  local two_pes=("$stage/bin/warpshmem-run" -n 2 "$python") example status=0
  if [[ $1 == *-proxy ]]; then local -x NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=shm; fi
  case $1 in
    kernels-triton*) job_tests 2 2 tests/kernels/gpu/test_triton_jobs.py ;;
    kernels-numba*) job_tests 1 2 tests/kernels/gpu/test_numba_jobs.py ;;
    kernels-examples)
      for example in triton_put_signal numba_ring; do
        two_pes_say_ok 90 "${two_pes[@]}" "examples/python/$example.py" || status=1
      done
      return "$status"
      ;;
    kernels-benchmark) limited 60 "${two_pes[@]}" perftest/triton_put.py ;;
    nvshmem4py-*) nvshmem4py_step "${1#*-}" ;;
  esac
}
