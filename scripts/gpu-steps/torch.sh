# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage, scratch and python
# The steps that check the torch.distributed backend. Ranks share the GPU under MPS.

# torch_limited SECONDS [VARIABLE=VALUE...] COMMAND...
# The daemon has applied CUDA_VISIBLE_DEVICES, and numbers those GPUs from 0.
torch_limited() { limited "$1" env -u CUDA_VISIBLE_DEVICES "CUDA_MPS_PIPE_DIRECTORY=$mps" "${@:2}"; }

# torch_benchmark RANKS [VARIABLE=VALUE...] -- OPTION...
torch_benchmark() {
  local ranks=$1 settings=() options=()
  shift
  while [[ $1 != -- ]]; do settings+=("$1") && shift; done
  read -ra options <<<"${BENCHMARK_OPTIONS-}"
  torch_limited 280 "${settings[@]}" "$python" -m torch.distributed.run "--nproc-per-node=$ranks" \
    --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1 \
    perftest/torch_backend.py "${@:2}" "${options[@]}"
}

# The NCCL that comes with PyTorch 2.11 refuses ranks that share a GPU, so NCCL_HOME replaces it.
torch_against_nccl() {
  local settings=(NCCL_MULTI_RANK_GPU_ENABLE=1 NCCL_NVLS_ENABLE=0 NCCL_MAX_CTAS=32
    NCCL_SOCKET_IFNAME=lo TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES=1)
  if [[ -n ${NCCL_HOME-} ]]; then settings+=("LD_PRELOAD=$NCCL_HOME/lib/libnccl.so.2"); fi
  torch_benchmark 2 "${settings[@]}" -- && torch_benchmark 4 "${settings[@]}" --
}

torch_step() {
  local run=("$stage/bin/warpshmem-run" -n) pytest=("$python" -m pytest -q --tb=native)
  local over_tcp=(NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=tcp FI_TCP_IFACE=lo)
  start_mps || return
  local -x TORCH_EXTENSIONS_DIR=$scratch/torch-backend GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
  torch_limited 180 "$python" -c "import warpshmem.torch; warpshmem.torch.build()" || return
  case $1 in
    calls) torch_limited 240 "${run[@]}" 4 "${pytest[@]}" tests/torch/job ;;
    proxy) torch_limited 240 "${over_tcp[@]}" "${run[@]}" 2 "${pytest[@]}" tests/torch/job ;;
    programs) torch_limited 400 "${pytest[@]}" tests/torch/test_programs.py -k 'not models' ;;
    models) torch_limited 400 "${pytest[@]}" -rP tests/torch/test_programs.py -k models ;;
    benchmark) torch_against_nccl ;;
    tcp-benchmark) torch_benchmark 2 "${over_tcp[@]}" -- --cases ddp fsdp2 --peers gloo ;;
  esac
}
