# shellcheck shell=bash
# Sourced in the guest by each file of cases/: installs the hook, and makes devices and containers.
# shellcheck source=tests/guest/only-in-guest.sh
. "$(dirname "${BASH_SOURCE[0]}")/only-in-guest.sh" || exit

checkout=$(readlink -f "${BASH_SOURCE[0]%/*}/../..")
# shellcheck source=tests/check.sh
. "$checkout/tests/check.sh"
export LC_ALL=C

# Whatever the machine has set up is not part of the test.
rm -rf /.dockerenv /etc/{rdma-hook,enroot,cdi,docker,containerd} /opt/rdma-hook /etc/containers/oci /etc/containers/containers.conf*
install -m755 "$HOOK" "$checkout"/tests/bin/* /usr/bin/
ln -sf rdma-hook /usr/bin/rdma-hook-runtime
mkdir -p /etc/rdma-hook /etc/enroot/hooks.d /run/enroot /run/work
chmod 1777 /run/work
cd /run/work || exit
make-rootfs /run/image
echo 'exec "$@"' >/run/image/etc/rc
# A container's programs are Debian 12's, whatever the engines run on.
if [ -d /old-usr ]; then TOOLS=/old-usr; else TOOLS=/usr; fi

# Six functions. In index order: the InfiniBand PF with two VFs, then the RoCE PF with two VFs.
# shellcheck disable=SC2034 # for the files of cases/
readonly IB_PF=0000:01:00.0 IB_VF1=0000:01:00.1 IB_VF2=0000:01:00.2 ROCE_PF=0000:02:00.0 ROCE_VF1=0000:02:00.1
readonly DRIVER=/sys/bus/pci/drivers/mlx5_core

# mlx5_0 is IB_PF (VFs mlx5_2, mlx5_3), mlx5_1 is ROCE_PF (VFs mlx5_4, mlx5_5).
hca_up() {
    modprobe -a ib_uverbs ib_umad rdma_ucm
    modprobe standin_hca roce=$ROCE_PF
    set_vfs $IB_PF 2
    set_vfs $ROCE_PF 2
}

set_vfs() { echo "$2" >"$DRIVER/$1/sriov_numvfs"; }

# Two soft-RoCE devices, rxe0 at 10.77.0.1 and rxe1, which carry real traffic.
rxe_up() {
    modprobe -a crc32_generic ib_uverbs ib_umad rdma_ucm rdma_rxe
    modprobe dummy numdummies=0
    for n in 0 1; do
        ip link add d$n type dummy
        ip addr add 10.77.$n.1/24 dev d$n
        ip link set d$n up
        rdma link add rxe$n type rxe netdev d$n
    done
}

# Debian's own scripts make this link when they install the package.
link_debians_libfabric() { ln -sf /usr/lib/libpsm1/libpsm_infinipath.so.1.16 /usr/lib/x86_64-linux-gnu/libpsm_infinipath.so.1; }

packets() { cat "/sys/class/infiniband/$1/ports/1/hw_counters/sent_pkts"; }

# bundle DIRECTORY SELECTION [FILTER]: a container on the host's network that runs /judge, changed by a jq FILTER.
# In FILTER, `hook` is ours as an entry of a stage, `shell(SCRIPT)` another, and `network(PATH)` a namespace.
bundle() {
    mkdir -p "$1"
    [ -e /run/work/default.json ] || (runc spec && mv config.json /run/work/default.json)
    jq --arg selection "$2" --arg tools $TOOLS '
        def hook: {path: "/usr/bin/rdma-hook"};
        def shell(script): {path: "/bin/bash", args: ["bash", "-ec", script], env: ["PATH=/usr/sbin:/usr/bin"]};
        def network(path): .linux.namespaces += [{type: "network", path: path} | del(.path | nulls)];
        def run(script): .process.args = ["bash", "-ec", script];
        def capability(name): .process.capabilities[("bounding", "effective", "permitted")] += [name];
        .root.path = "/run/image"
        | .process.terminal = false
        | .process.args = ["/judge"]
        | .process.env += ["RDMA_VISIBLE_DEVICES=" + $selection]
        | .mounts += [{destination: "/usr", source: $tools, options: ["rbind", "ro"]}]
        | .linux.namespaces |= map(select(.type != "network"))
        | .hooks.prestart = [hook]
        | '"${3:-.}" /run/work/default.json >"$1/config.json"
}

# container RUNTIME SELECTION [FILTER]: run such a container.
container() {
    local directory
    directory=$(mktemp -d /run/work/bundle.XXXXXX)
    bundle "$directory" "${@:2}"
    "$1" run --bundle "$directory" "${directory##*.}"
}

# What podman and Docker need to run /judge without a network or an image store.
# shellcheck disable=SC2034 # for the files of cases/
ENGINE_FLAGS=(--rm --network host --volume "$TOOLS:/usr:ro")

# With this over /etc/libibverbs.d every file of the library is there, and it lists no device.
mkdir /run/work/empty
# shellcheck disable=SC2034 # for the files of cases/
readonly NO_DRIVERS=/run/work/empty:/etc/libibverbs.d UNLISTED="does not list"

configure_podman() {
    printf '[engine]\ncgroup_manager = "%s"\nevents_logger = "none"\n' "$1" >/etc/containers/containers.conf
    printf '[storage]\ndriver = "vfs"\ngraphroot = "/run/podman-data"\nrunroot = "/run/podman-state"\n' \
        >/etc/containers/storage.conf
    export STORAGE_DRIVER=vfs
}

podman_judge() { podman run "${ENGINE_FLAGS[@]}" "$@" --rootfs /run/image /judge; }

# start_dockerd CGROUP_DRIVER [FLAG]...
start_dockerd() {
    dockerd --iptables=false --bridge=none --ip-forward=false --storage-driver=vfs --data-root /run/docker-data \
        --exec-opt "native.cgroupdriver=$1" "${@:2}" >/run/work/dockerd.log 2>&1 &
    eventually docker info
    tar -C /run/image -c . | docker import - image >/dev/null
}

install_and_reload_docker() {
    rdma-hook install docker --default
    kill -HUP "$(cat /run/docker.pid)"
    eventually sh -c 'docker info | grep "Default Runtime: rdma"'
}

# Gives /etc/enroot the mounts and hooks of the machine's own enroot, beside ours.
configure_real_enroot() {
    local stock
    stock=$(sed -n 's/^config::export ENROOT_SYSCONF_PATH *"\(.*\)"/\1/p' "$ENROOT")
    cp -rn "$stock"/{mounts.d,hooks.d} /etc/enroot/
    # With the pass -1 it is mounted before the hooks run, as if the image had these programs.
    echo '/usr /usr none rbind,ro 0 -1' >/etc/enroot/mounts.d/50-usr.fstab
    # They only cost time here.
    rm /etc/enroot/hooks.d/{10-aptfix,10-home,10-localtime,10-shadow,98-nvidia}.sh
    touch /dev/log /etc/{hosts,hostname,resolv.conf}
    mkdir /dev/mqueue
}

# real_enroot_start ARGUMENT...: as the user, after add_user and configure_real_enroot.
real_enroot_start() {
    touch /run/work/home/image/etc/{environment,fstab}
    as_user "PATH=$PATH:${ENROOT%/*}" ENROOT_SYSCONF_PATH=/etc/enroot ENROOT_DATA_PATH=/run/work/home ENROOT_LOGIN_SHELL=n enroot start "$@"
}

# use_cgroup_v1 CONTROLLER...
use_cgroup_v1() {
    umount /sys/fs/cgroup
    mount -t tmpfs tmpfs /sys/fs/cgroup
    for controller; do
        mkdir "/sys/fs/cgroup/$controller"
        mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
    done
}

add_user() {
    useradd --no-log-init --home-dir /run/work/home --create-home alice
    cp -a /run/image /run/work/home/image
    chown -R alice: /run/work/home
}

as_user() {
    setpriv --reuid alice --regid alice --init-groups \
        env --chdir /run/work/home HOME=/run/work/home XDG_RUNTIME_DIR=/run/work/home "$@"
}

# Turns on the policy's log file, and empties it. A runtime shows no warning of a hook that succeeds.
log_to_file() {
    echo 'log_file = "/run/work/log"' >/etc/rdma-hook/config.toml
    : >/run/work/log
}

# snoops_in_vain PODMANS_FLAG...: under runc and crun, the step runs a hostile provider, which reaches nothing of the runtime's.
snoops_in_vain() {
    install -d -m 777 out
    cp "$HOSTILE_PROVIDER" out/snoop-rdmav34.so
    local runtime
    for runtime in runc crun; do
        podman run "${ENGINE_FLAGS[@]}" --runtime $runtime "$@" --volume /run/work/out:/out \
            --env RDMA_REQUIRE=library --env RDMAV_DRIVERS=/out/snoop --rootfs /run/image true
        prints ran grep -v '^own /\(out/loot\|memfd:rdma-hook-probe\)' out/loot
        rm out/loot
    done
}

# documented_policy ENFORCE: prints the policy of docs/slurm.md.
documented_policy() { rdma-hook init | sed "/^enforce/s/never/$1/"; }
