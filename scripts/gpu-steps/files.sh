# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage, scratch and python
# The steps that check files into and out of GPU memory.

files_step() {
  local two_pes=("$stage/bin/warpshmem-run" -n 2) status=0 options
  local -x TMPDIR=$scratch CUFILE_LOGFILE_PATH=$scratch/cufile-own.log
  local -x LD_LIBRARY_PATH=$stage/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  df -T "$TMPDIR" | tail -n 1
  case $1 in
    calls)
      limited 90 env STORAGE_MEMORY=gpu "$stage/bin/storage_test" --gtest_brief=1 \
        --gtest_filter='-CuFile*' >"$scratch/out" 2>&1 || status=1
      # The planted faults' messages would bury those of a test that fails.
      grep -v '^warpshmem error' "$scratch/out"
      ;;
    python) job_tests 1 2 tests/python/job/test_{files,appends}.py || status=1 ;;
    checkpoints) job_tests 1 2 tests/python/job/test_checkpoints.py || status=1 ;;
    checkpoint-benchmark)
      limited 45 "$python" perftest/file_benchmark.py --safetensors --seconds 10 || status=1
      ;;
    programs)
      limited 60 "${two_pes[@]}" "$stage/bin/checkpoint" "$TMPDIR/checkpoint" || status=1
      limited 60 "${two_pes[@]}" "$stage/bin/warpshmem-perf" --repetitions 3 --size 4K,64M \
        --op file-read,file-team-read,file-save || status=1
      limited 60 "$stage/bin/warpshmem-doctor" --file "$TMPDIR/checkpoint" --file /dev/shm \
        >"$scratch/out" || status=1
      sed -n '/^Storage/,/^$/p' "$scratch/out" | grep . || status=1
      ;;
    cufile)
      limited 60 "$python" perftest/file_benchmark.py --cufile || status=1
      head -n 6 "$CUFILE_LOGFILE_PATH" | cut -c -200
      ;;
    benchmark)
      read -ra options <<<"${BENCHMARK_OPTIONS-}"
      limited 65 "$python" perftest/file_benchmark.py "${options[@]}" || status=1
      ;;
  esac
  return "$status"
}
