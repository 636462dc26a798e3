#!/bin/sh
# guided_fuzz.sh BUILD SECONDS
#   From the top of the checkout: runs fuzz_targets.cpp under clang's libFuzzer, ASan and UBSan.
#   BUILD holds a built bootstrap_fuzz. The corpus and any finding are left in BUILD/guided_fuzz.
set -eu
work=$1/guided_fuzz
mkdir -p "$work/corpus"
"$1/bin/bootstrap_fuzz" --corpus "$work/corpus"
release=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$1/CMakeCache.txt")
printf '#include "%s.cpp"\n' tests/bootstrap/fuzz_targets runtime/base/deadline \
  runtime/base/descriptor_limit runtime/base/shared_library \
  runtime/base/error runtime/base/log runtime/base/parse runtime/base/text runtime/base/thread \
  runtime/base/token runtime/net/endpoint runtime/net/framed_socket runtime/net/host_probe \
  runtime/net/interfaces runtime/net/socket runtime/control/abort runtime/control/acceptor \
  runtime/control/matcher runtime/control/messages runtime/control/slow_start \
  runtime/control/tree_node runtime/bootstrap/pmi_wire >"$work/all.cpp"
"${CXX:-clang++}" -std=c++20 -gline-tables-only -fsanitize=fuzzer,address,undefined \
  -fno-sanitize-recover=all -I. -Idevice/include "-DWARPSHMEM_RELEASE=\"$release\"" \
  "$work/all.cpp" -o "$work/fuzzer"
exec "$work/fuzzer" "-max_total_time=$2" -max_len=2100 -entropic_scale_per_exec_time=1 \
  "-artifact_prefix=$work/" "$work/corpus"
