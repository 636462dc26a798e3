#!/bin/sh
# Stands in for nvidia-cuda-mps-control. It notes its calls in $DIR/calls and the daemon's
# environment in $DIR/daemon.env. FAKE_MPS=broken fails to start; FAKE_MPS=deaf ignores quit.
socket=$CUDA_MPS_PIPE_DIRECTORY/control

if [ "$1" = -d ]; then
  echo start >>"$DIR/calls"
  if [ "$FAKE_MPS" = broken ]; then
    echo "no permission for the device" >&2
    exit 1
  fi
  env >"$DIR/daemon.env"
  touch "$CUDA_MPS_LOG_DIRECTORY/control.log" || exit
  setsid sleep 60 &
  echo $! | tee "$DIR/daemon.pid" >"$socket"
  exit
fi

read -r request
echo "$request" >>"$DIR/calls"
if ! kill -0 "$(cat "$socket")"; then
  echo "Cannot find MPS control daemon process"
  exit 1
fi
if [ "$request" = quit ] && [ "$FAKE_MPS" != deaf ]; then
  for client in "$DIR"/client*.pid; do
    [ -e "$client" ] && kill -0 "$(cat "$client")" && echo "quit with a client alive" >>"$DIR/calls"
  done
  kill "$(cat "$socket")"
fi
