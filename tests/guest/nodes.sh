# shellcheck shell=bash
# Sourced after guest.sh in each guest of boot-four. Node 1 goes on, and the others stay here to run its commands.
# shellcheck source=tests/guest/only-in-guest.sh
. "$(dirname "${BASH_SOURCE[0]}")/only-in-guest.sh" || exit

# Node N has 10.0.0.N for management on eth0, and 10.R.0.N on ethR, which is rail R at the switch. Its device is rxe(R-1).
join_switch() {
    modprobe -a virtio_net crc32_generic ib_uverbs rdma_ucm rdma_rxe
    hostname "node${NODE:?}"
    printf '127.0.0.1 localhost\n' >/etc/hosts
    for n in 1 2 3 4; do echo "10.0.0.$n node$n" >>/etc/hosts; done
    # Otherwise Linux answers for one rail's address on the other.
    sysctl -q net.ipv4.conf.all.arp_ignore=1
    ip addr add "10.0.0.$NODE/24" dev eth0
    ip link set eth0 up
    reset_rails rxe0 rxe1
    ulimit -l unlimited
}

# reset_rails [FIRST_NAME SECOND_NAME]
reset_rails() {
    local names=("${1-rxe0}" "${2-rxe1}") device rail
    for device in /sys/class/infiniband/*; do [ ! -e "$device" ] || rdma link delete "${device##*/}"; done
    for rail in 1 2; do
        ip -4 addr flush dev eth$rail
        ip addr add "10.$rail.0.$NODE/24" dev eth$rail
        ip link set eth$rail mtu 1500 up
    done
    for rail in ${RAIL_ORDER-1 2}; do rdma link add "${names[rail - 1]}" type rxe netdev "eth$rail"; done
}

# Runs one script from stdin, and ends its output with its status.
serve_one() {
    local script
    read -r -d '' script
    (eval "$script") </dev/null 2>&1
    printf '\n%d' $?
}

# on NODE SCRIPT: its output and status.
on() {
    local line output
    if [ "$1" = 1 ]; then
        (trap - ERR && eval "$2") </dev/null 2>&1
        return
    fi
    exec {line}<>"/dev/tcp/10.0.0.$1/7000"
    printf '%s\0' "$2" >&$line
    output=$(cat <&$line)
    exec {line}<&-
    printf %s "${output%$'\n'*}"
    return "${output##*$'\n'}"
}

on_all() {
    local node tasks=() status=0
    for node in 1 2 3 4; do
        on $node "$1" &
        tasks+=($!)
    done
    for task in "${tasks[@]}"; do wait "$task" || status=$?; done
    return $status
}

# faults WORD...: see switch.py.
faults() {
    echo "faults: $*;" >/dev/udp/10.0.0.254/9
}

join_switch
if [ "$NODE" != 1 ]; then
    # Each command needs this shell's functions and variables, and is a new process.
    # shellcheck disable=SC2154 # guest.sh sets checkout.
    { declare -p HOOK ENROOT PYXIS NODE checkout; declare -f; echo serve_one; } >/run/work/serve
    # nc ignores SIGCHLD, and Slurm would inherit that.
    exec busybox nc -ll -p 7000 -e /usr/bin/env --default-signal bash /run/work/serve
fi
ip neighbour add 10.0.0.254 lladdr 02:00:00:00:00:00 dev eth0
eventually on_all true
