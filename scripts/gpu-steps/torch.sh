# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage, scratch and python
# The steps that check the torch.distributed backend. Ranks share the GPU under MPS.

# with_mps RANKS COMMAND...
# For torchrun, which unlike warpshmem-run sets up no MPS. All ranks get the daemon's first GPU.
with_mps() {
  start_mps || return
  local -x CUDA_MPS_PIPE_DIRECTORY=$mps CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=$((100 / $1))
  local -x CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_MAX_CONNECTIONS=8
  "${@:2}"
}

# torchrun_benchmark RANKS PROGRAM OPTION...
torchrun_benchmark() {
  local options status=0
  read -ra options <<<"${BENCHMARK_OPTIONS-}"
  with_mps "$1" limited 60 "$python" -m torch.distributed.run "--nproc-per-node=$1" \
    --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1 \
    "${@:2}" "${options[@]}" || status=$?
  stop_mps
  return "$status"
}

torch_benchmark() { torchrun_benchmark "$1" perftest/torch_backend.py "${@:2}"; }

# The NCCL that comes with PyTorch 2.11 refuses ranks that share a GPU, so NCCL_HOME replaces it.
torch_against_nccl() {
  local ranks status=0
  local -x NCCL_MULTI_RANK_GPU_ENABLE=1 NCCL_NVLS_ENABLE=0 NCCL_MAX_CTAS=32 NCCL_SOCKET_IFNAME=lo
  local -x TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES=1
  if [[ -n ${NCCL_HOME-} ]]; then local -x LD_PRELOAD=$NCCL_HOME/lib/libnccl.so.2; fi
  for ranks in ${BENCHMARK_RANKS:-2 4}; do torch_benchmark "$ranks" || status=1; done
  return "$status"
}

models_shard() {
  with_mps 4 run_shard "$1" "$python" -m pytest tests/torch/test_programs.py::test_models
}

torch_step() {
  if [[ $1 == proxy || $1 == tcp-benchmark ]]; then
    local -x NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=tcp FI_TCP_IFACE=lo
  fi
  case $1 in
    calls) job_tests 1 4 tests/torch/job ;;
    proxy) job_tests 1 2 tests/torch/job ;;
    programs) program_tests 3 tests/torch/test_programs.py --deselect=test_programs.py::test_models ;;
    failures) program_tests 1 tests/torch/test_failures.py ;;
    models) in_shards 4 models_shard ;;
    benchmark) torch_against_nccl ;;
    tcp-benchmark) torch_benchmark 2 --cases ddp fsdp2 --peers gloo --layers 2 --samples 3 --calls 2 ;;
  esac
}
