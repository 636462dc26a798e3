# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage, scratch, python and model
# The steps that check the mixture-of-experts library.

# moe_tests PES FILE [WRAPPER...]
# The wrapper goes around each PE.
moe_tests() {
  limited 90 "$stage/bin/warpshmem-run" -n "$1" "${@:3}" "$python" -m pytest -q -x "tests/moe/job/$2"
}

# moe_benchmark PES OPTION...
moe_benchmark() { torchrun_benchmark "$1" perftest/moe_exchange.py "${@:2}"; }

# The NCCL that comes with PyTorch 2.11 refuses ranks that share a GPU, so NCCL_HOME replaces it.
moe_against_sockets() {
  local -x NCCL_MULTI_RANK_GPU_ENABLE=1 NCCL_NVLS_ENABLE=0 NCCL_SOCKET_IFNAME=lo
  if [[ -n ${NCCL_HOME-} ]]; then local -x LD_PRELOAD=$NCCL_HOME/lib/libnccl.so.2; fi
  moe_benchmark 2 --peers ${NCCL_HOME:+nccl} --nccl-sockets
}

moe_step() {
  if [[ $1 == proxy || $1 == tcp-benchmark ]]; then
    local -x NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=tcp FI_TCP_IFACE=lo
  fi
  case $1 in
    p2p) moe_tests 4 test_exchange.py ;;
    proxy) moe_tests 2 test_exchange.py ;;
    nodes) moe_tests 4 test_exchange.py tests/soak/as_node.sh 2 ;;
    ibgda)
      limited 90 env NVSHMEM_DISABLE_P2P=1 WARPSHMEM_REQUIRE_IBGDA=1 "$model" \
        "$stage/bin/warpshmem-run" -n 2 "$python" -m pytest -q -x tests/moe/job/test_exchange.py
      ;;
    torch) moe_tests 2 test_torch.py ;;
    2-benchmark | 4-benchmark) moe_benchmark "${1%-*}" ;;
    tcp-benchmark) moe_against_sockets ;;
    throughput-benchmark)
      moe_benchmark 2 --mode throughput --tokens 4096 --sms 16 &&
        limited 30 "$stage/bin/warpshmem-run" -n 2 "$stage/bin/warpshmem-perf" \
          --exact plain-put/block/16x512/256MiB
      ;;
  esac
}
