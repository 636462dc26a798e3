# shellcheck shell=bash
# shellcheck disable=SC2154 # scripts/gpu-check sets stage and scratch
# Commands under a time limit, and under MPS, that leave nothing running.

# limited SECONDS COMMAND...
# The command runs in the background so that a signal reaches the EXIT trap at once.
running=
limited() {
  local status=0
  echo "\$ ${*:2}"
  timeout --verbose --kill-after=5 "$@" </dev/null &
  running=$!
  wait "$running" || status=$?
  kill -- "-$running" 2>/dev/null || true # what the command has left in its process group
  running=
  return "$status"
}

# A private MPS daemon, which changes no setting of the GPU.
mps=
mps_control() {
  CUDA_MPS_PIPE_DIRECTORY=$mps CUDA_MPS_LOG_DIRECTORY=$mps \
    timeout --kill-after=2 10 nvidia-cuda-mps-control "$@"
}

start_mps() {
  [[ -z $mps ]] || return 0
  mps=$(mktemp -d /tmp/gpu-check-mps-XXXXXX) && mps_control -d </dev/null
}

# A client that ends inside a kernel can leave the server unable to serve, or to quit.
stop_mps() {
  [[ -n $mps ]] || return 0
  local daemon servers=()
  daemon=$(cat "$mps/nvidia-cuda-mps-control.pid" 2>/dev/null) || true
  if [[ -n $daemon ]]; then mapfile -t servers < <(pgrep -P "$daemon"); fi
  if ! mps_control <<<quit && [[ -n $daemon ]]; then
    kill -KILL "${servers[@]}" "$daemon" 2>/dev/null || true
  fi
  rm -rf "$mps"
  mps=
}

declare -A tasks=()

clean_up() {
  local pid
  for pid in $running "${tasks[@]}"; do kill "$pid" 2>/dev/null && wait "$pid"; done
  stop_mps
  rm -rf "$scratch"
}

# start_task NAME COMMAND...
# Runs the command in the background, with a scratch folder and an MPS daemon of its own.
start_task() {
  run_task "$scratch/$1" "${@:2}" >"$scratch/$1.out" 2>&1 &
  tasks[$1]=$!
}

run_task() {
  local start=$SECONDS status=0
  scratch=$1 running='' mps='' tasks=()
  mkdir "$scratch"
  trap 'clean_up || true' EXIT
  "${@:2}" || status=$?
  echo $((SECONDS - start)) >"$scratch.seconds"
  exit "$status"
}

# Waits for a task, and gives its output and its status.
finish_task() {
  local status=0
  wait "${tasks[$1]}" || status=$?
  unset "tasks[$1]"
  cat "$scratch/$1.out"
  return "$status"
}

finish_tasks() {
  local name status=0
  for name in "${!tasks[@]}"; do finish_task "$name" || status=1; done
  return "$status"
}

task_seconds() { cat "$scratch/$1.seconds"; }

# under_mps PROGRAM PES [VARIABLE=VALUE...] [WRAPPER] [-- OPTION...]
under_mps() {
  local program=$stage/bin/$1 pes=$2 settings=()
  shift 2
  while (($#)) && [[ $1 != -- ]]; do settings+=("$1") && shift; done
  start_mps || return
  # The daemon has applied CUDA_VISIBLE_DEVICES, and numbers those GPUs from 0.
  limited 150 env -u CUDA_VISIBLE_DEVICES "CUDA_MPS_PIPE_DIRECTORY=$mps" "CONFORMANCE_PES=$pes" \
    "${settings[@]}" "$stage/bin/warpshmem-run" -n "$pes" "$program" "${@:2}"
}
