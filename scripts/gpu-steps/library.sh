# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage, scratch, logs and python
# The steps that check the library, its programs and its transports.

conformance() { under_mps conformance_gpu "$@"; }

# The model takes half a minute over the 3 million requests of the longest test.
readonly ibgda=(NVSHMEM_DISABLE_P2P=1 WARPSHMEM_REQUIRE_IBGDA=1
  "CONFORMANCE_DEADLINE=${CONFORMANCE_DEADLINE:-60}")
readonly dc=(WARPSHMEM_IBGDA_MAX_RC=0 NVSHMEM_IBGDA_NUM_DCI=2)
readonly model=$stage/bin/with-nic-model

# crowd [SETTING...] [WRAPPER]
crowd() {
  under_mps ibgda_gpu_pe 2 "${ibgda[@]}" NVSHMEM_QP_DEPTH=8 "$@" -- crowd &&
    under_mps ibgda_gpu_pe 2 "${ibgda[@]}" NVSHMEM_IBGDA_NUM_RC_PER_PE=1 "$@" -- wraps
}

# soak ROUTES
soak() {
  local settings=() pairs=() size=(--operations 10000000 --blocks 8)
  case $1 in
    p2p) size=(--operations 1000000000) ;;
    mixed-*) pairs=(tests/soak/as_node.sh 2) ;;
    *) settings=(NVSHMEM_DISABLE_P2P=1) ;;
  esac
  if [[ $1 == *ibgda ]]; then settings+=(WARPSHMEM_REQUIRE_IBGDA=1 "$model"); fi
  limited 170 env "${settings[@]}" "$stage/bin/warpshmem-run" -n 4 "${pairs[@]}" \
    "$stage/bin/soak_gpu" "${size[@]}" --deadline 140
}

# error_completion [SETTING...]: the job ends inside a kernel, so it runs without MPS.
error_completion() {
  stop_mps
  limited 30 env "${ibgda[@]}" "$@" NIC_MODEL_ERROR_AT=200 "$model" mpirun -n 2 \
    "$stage/bin/ibgda_gpu_pe" ping_pong >"$scratch/out" 2>&1 || true
  grep -m 1 'ibgda: a request of a kernel .* failed' "$scratch/out" || ! cat "$scratch/out"
}

main_job() {
  local status=0 no_settings=() name
  for name in "${!NVSHMEM_@}" "${!WARPSHMEM_@}" "${!CUDA_MPS_@}"; do no_settings+=(-u "$name"); done
  limited 90 nvcc -arch=native examples/ring_shift.cu -o "$scratch/ring_shift" "-I$stage/include" \
    "-L$stage/lib" -lnvshmem_host -lnvshmem_device -Xlinker "-rpath=$stage/lib" || return
  limited 60 env "${no_settings[@]}" mpirun -n 4 "$scratch/ring_shift" >"$scratch/out" || status=$?
  cat "$scratch/out"
  # Four jobs of one PE would also end with status 0.
  ((status == 0)) && [[ $(grep -c '^PE [0-3] of 4 .*: ok$' "$scratch/out") == 4 ]]
}

consumers() {
  local work=$scratch/tests/install/work
  mkdir -p "$work" && cp -a "$stage" "$work/moved prefix" &&
    limited 180 env "BUILD=$scratch" CC=cc CMAKE=cmake "NVCC=$(command -v nvcc)" \
      python3 tests/install/install_test.py CudaBuilds CudaRuns
}

run_examples() {
  local status=0 name
  for name in "${examples[@]}"; do
    limited 30 "$stage/bin/warpshmem-run" -n 4 "$stage/bin/$name" || status=$?
  done
  # The tutorial shows what first_kernel prints.
  limited 30 "$stage/bin/warpshmem-run" -n 4 "$stage/bin/first_kernel" >"$scratch/out" || status=$?
  diff <(grep '^PE [0-9]* got ' docs/tutorial.md) <(grep '^PE ' "$scratch/out") || status=1
  if [[ -f $stage/bin/mpi_start ]]; then limited 30 mpirun -n 4 "$stage/bin/mpi_start" || status=$?; fi
  return "$status"
}

run_doctor() {
  local status=0 job=("$stage/bin/warpshmem-run" -n 3 "$stage/bin/warpshmem-doctor")
  local -x WARPSHMEM_BACKEND=cuda
  limited 40 "$stage/bin/warpshmem-doctor" || status=$?
  limited 40 "${job[@]}" || status=$?
  limited 40 env NVSHMEM_DISABLE_P2P=1 "${job[@]}" --json || status=$?
  limited 40 env "${ibgda[@]}" "$model" "${job[@]}" || status=$?
  return "$status"
}

run_validation() {
  local status=0 run=$stage/bin/warpshmem-run doctor=("$stage/bin/warpshmem-doctor" --validate)
  local -x WARPSHMEM_BACKEND=cuda
  limited 125 "$run" -n 3 "${doctor[@]}" --seconds 5 || status=$?
  limited 125 env NVSHMEM_DISABLE_P2P=1 "$run" -n 2 "${doctor[@]}" --seconds 0 || status=$?
  # The model copies each request's data through CUDA, which is slow.
  limited 200 env "${ibgda[@]}" WARPSHMEM_TIMEOUT=80 "$model" "$run" -n 2 "${doctor[@]}" \
    --seconds 0 || status=$?
  return "$status"
}

# Not a case of library_step, whose CUDA libraries would take the place of PyTorch's.
compare_collectives() {
  local options=()
  read -ra options <<<"${COLLECTIVES_OPTIONS-}"
  limited 540 scripts/compare collectives --build "$stage" --json "$logs/collectives.json" \
    --torch-python "$python" "${options[@]}"
}

library_step() {
  # For these steps alone: Python's packages must keep the CUDA libraries that they bring.
  if [[ -n ${CUDA_HOME-} ]]; then
    local -x LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$CUDA_HOME/lib64
  fi
  case $1 in
    conformance-*) conformance "${1#*-}" ;;
    green) conformance 2 CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=100 -- '--gtest_filter=*Green*' ;;
    ipc) conformance 3 NVSHMEM_DISABLE_CUDA_VMM=1 ;;
    sysmem) conformance 2 NVSHMEM_HEAP_KIND=SYSMEM ;;
    max-ctas) conformance 4 NVSHMEM_MAX_CTAS=3 -- '--gtest_filter=*Typed*' ;;
    proxy-tcp) conformance 3 NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=tcp ;;
    proxy-shm) conformance 2 NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=shm ;;
    proxy-direct) conformance 2 NVSHMEM_DISABLE_P2P=1 NVSHMEM_HEAP_KIND=SYSMEM ;;
    proxy-ipc)
      conformance 2 NVSHMEM_DISABLE_P2P=1 NVSHMEM_DISABLE_CUDA_VMM=1 -- '--gtest_filter=-Progress.*'
      ;;
    proxy-workers)
      conformance 2 NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=tcp WARPSHMEM_PROXY_WORKERS=2
      ;;
    proxy-one-queue)
      conformance 2 NVSHMEM_DISABLE_P2P=1 CUDA_DEVICE_MAX_CONNECTIONS=1 -- '--gtest_filter=Progress.*'
      ;;
    ibgda-model) conformance 2 "${ibgda[@]}" "$model" ;;
    ibgda-relayed)
      conformance 3 "${ibgda[@]}" NIC_MODEL_{NICS=roce,GPU_DOORBELL=refuse,DMABUF=0} "$model"
      ;;
    ibgda-sysmem)
      conformance 2 "${ibgda[@]}" NVSHMEM_HEAP_KIND=SYSMEM NIC_MODEL_{DMABUF,PEERMEM}=0 "$model"
      ;;
    ibgda-crowd) crowd "$model" && error_completion ;;
    ibgda-dc)
      conformance 3 "${ibgda[@]}" "${dc[@]}" "$model" && crowd "${dc[@]}" "$model" &&
        error_completion "${dc[@]}"
      ;;
    ibgda-nic)
      conformance 2 "${ibgda[@]}" NVSHMEM_DEBUG=INFO && crowd &&
        conformance 2 "${ibgda[@]}" "${dc[@]}" NVSHMEM_DEBUG=INFO && crowd "${dc[@]}"
      ;;
    windows-p2p) under_mps window_gpu_pe 2 ;;
    windows-proxy) under_mps window_gpu_pe 2 NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=tcp ;;
    windows-ibgda) under_mps window_gpu_pe 2 "${ibgda[@]}" "$model" ;;
    windows-bench) under_mps warpshmem-perf 2 -- --suite windows ;;
    tiles-p2p) under_mps tiles_gpu 4 ;;
    tiles-no-tma)
      under_mps tiles_gpu 2 NVSHMEM_TMA_POLICY=DISABLE -- '--gtest_filter=GpuPolicies.*'
      ;;
    tiles-proxy) under_mps tiles_gpu 3 NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=tcp ;;
    tiles-ibgda) under_mps tiles_gpu 2 "${ibgda[@]}" "$model" ;;
    tiles-bench) under_mps warpshmem-tiles 2 ;;
    memcheck)
      # Some tests give init modules that lack our state, so that looking for it fails.
      conformance 2 CONFORMANCE_DEADLINE=100 compute-sanitizer --target-processes=all \
        --report-api-errors=no --error-exitcode=9
      ;;
    huge) conformance 2 -- --gtest_also_run_disabled_tests '--gtest_filter=Huge.*' ;;
    *)
      stop_mps
      case $1 in
        main) main_job ;;
        consumers) consumers ;;
        examples) run_examples ;;
        job) limited 180 "$stage/bin/job_test" '--gtest_filter=Gpu.*' ;;
        stuck) limited 180 env "BIN=$stage/bin" python3 tests/stuck/stuck_test.py Gpu ;;
        soak-*) soak "${1#soak-}" ;;
        doctor) run_doctor ;;
        validate) run_validation ;;
        ibgda-bench) limited 60 "$stage/bin/ibgda_sink_bench" ;;
        perftest) limited 180 "$stage/bin/perftest_test" '--gtest_filter=GpuPerftest.*' ;;
        compare) limited 360 scripts/compare run --build "$stage" --json "$logs/compare.json" ;;
        sweep) limited 420 scripts/compare sweep --build "$stage" --json "$logs/sweep.json" ;;
        fabric) limited 240 scripts/compare fabric --build "$stage" --json "$logs/fabric.json" ;;
        *) refuse "there is no step $1" ;;
      esac
      ;;
  esac
}
