#!/bin/sh
# on_nodes.sh NODE... -- COMMAND...
# Runs COMMAND as a job with one PE for each NODE (1 to 9). A node is a network namespace, and a
# bridge in another joins them. Exits with 77 where namespaces cannot be made. If $LINK_DELAY is set,
# each node's link delays frames by that many microseconds, through delay_line from the PATH.
set -eu

if [ -z "${ON_NODES_INSIDE-}" ]; then
  unshare --net ip link add switch type bridge 2>/dev/null || exit 77
  ON_NODES_INSIDE=1 exec unshare --net "$0" "$@"
fi

places=
while [ "$1" != -- ]; do places="$places $1" && shift; done
shift

scratch=$(mktemp -d)
keepers=
# shellcheck disable=SC2086 # $keepers is a list
trap 'kill $keepers; rm -rf "$scratch"' EXIT
ip link set lo up
ip link add switch type bridge
ip addr add 10.78.0.100/24 dev switch
ip link set switch up

hosts=
for node in $places; do
  hosts="${hosts:+$hosts,}10.78.0.$node"
  [ ! -e "$scratch/10.78.0.$node" ] || continue
  unshare --net sleep 600 &
  keepers="$keepers $!"
  while [ "$(readlink "/proc/$!/ns/net")" = "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
  mkdir "$scratch/10.78.0.$node"
  echo $! >"$scratch/10.78.0.$node/keeper"
  keeper=$!
  if [ -z "${LINK_DELAY-}" ]; then
    ip link add "port$node" type veth peer name wire netns $keeper
  else
    delay_line "$LINK_DELAY" "port$node" wire &
    keepers="$keepers $!"
    until ip link show wire >/dev/null 2>&1; do kill -0 $! && sleep 0.01 || exit 1; done
    # Large frames, so that the line itself keeps up.
    ip link set "port$node" mtu 65000
    ip link set wire mtu 65000 netns $keeper
  fi
  ip link set "port$node" master switch up
  nsenter --target $keeper --net sh -ec \
    "ip link set lo up; ip addr add 10.78.0.$node/24 dev wire; ip link set wire up"
  until nsenter --target $keeper --net ip link show wire | grep -qE 'state (UP|UNKNOWN)'; do sleep 0.01; done
done

# mpirun reaches a node through this, as it would through ssh.
cat >"$scratch/agent" <<'AGENT'
#!/bin/sh
home=$(dirname "$0")/$1
shift
exec nsenter --target "$(cat "$home/keeper")" --net env TMPDIR="$home" sh -c "$*"
AGENT
chmod +x "$scratch/agent"

mpirun --allow-run-as-root --bind-to none --host "$hosts" --mca plm_rsh_agent "$scratch/agent" \
  --mca plm_rsh_no_tree_spawn 1 --mca if_base_do_not_resolve 1 \
  --mca oob_tcp_if_include 10.78.0.0/24 "$@"
