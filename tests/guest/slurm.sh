# shellcheck shell=bash
# Sourced in the guest after guest.sh: a Slurm cluster of one node, whose jobs run in containers.
# shellcheck source=tests/guest/only-in-guest.sh
. "$(dirname "${BASH_SOURCE[0]}")/only-in-guest.sh" || exit

# start_slurm v1|v2 GRES: /etc/slurm/gres.conf must be there. GRES is the node's, such as nic:2.
start_slurm() {
    hostname node1
    echo '127.0.0.1 localhost node1' >/etc/hosts
    configure_slurm "$1" "NodeName=node1 NodeAddr=127.0.0.1 CPUs=4 Gres=$2" HealthCheckProgram=/usr/bin/slurm-health-check
    slurmctld
    start_slurmd "$1"
    await_slurm
}

# configure_slurm v1|v2 LINE...: node1 is the controller.
configure_slurm() {
    # The packages' scripts, which would make these links, have not run.
    for name in slurmctld slurmd slurmstepd; do ln -sf $name-wlm /usr/sbin/$name; done
    link_debians_libfabric
    mkdir -p /etc/munge /run/munge /var/lib/munge /var/log/munge /run/work/{slurmd,slurmctld}
    # The guests have no other network, and each must have the same key.
    head -c 128 /dev/zero >/etc/munge/munge.key
    munged --force 2>/dev/null
    cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
SlurmdSpoolDir=/run/work/slurmd
StateSaveLocation=/run/work/slurmctld
SlurmctldLogFile=/run/work/slurmctld.log
SlurmdLogFile=/run/work/slurmd.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
PropagateResourceLimitsExcept=MEMLOCK
HealthCheckInterval=15
GresTypes=gpu,nic
$(printf '%s\n' "${@:2}")
PartitionName=all Nodes=ALL Default=YES State=UP
CONF
    printf 'CgroupPlugin=cgroup/%s\nConstrainDevices=yes\n' "$1" >/etc/slurm/cgroup.conf
    install -m755 "${checkout:?}/packaging/slurm-health-check" /usr/bin/
    set_up_containers
}

start_slurmd() (
    "enter_cgroup_$1"
    ulimit -l unlimited
    PATH=$PATH:${ENROOT%/*} exec slurmd
)

await_slurm() {
    eventually node_is idle || {
        sinfo --format '%T %E'
        tail -n 30 /run/work/slurm{ctld,d}.log
        return 1
    }
}

# Without systemd, slurmd needs the cgroup that its unit would have had.
enter_cgroup_v2() {
    local root=/sys/fs/cgroup
    echo IgnoreSystemd=yes >>/etc/slurm/cgroup.conf
    mkdir -p $root/system.slice/slurmd.service
    echo '+cpuset +cpu +memory' | tee $root/{,system.slice/}cgroup.subtree_control >/dev/null
    echo $BASHPID >$root/system.slice/slurmd.service/cgroup.procs
}

enter_cgroup_v1() {
    umount /sys/fs/cgroup
    mount -t tmpfs tmpfs /sys/fs/cgroup
    for controller in cpuset cpuacct devices freezer memory; do
        mkdir /sys/fs/cgroup/$controller
        mount -t cgroup -o $controller cgroup /sys/fs/cgroup/$controller
    done
}

has_pyxis() { [ -n "$PYXIS" ] && [ -n "$ENROOT" ]; }

set_up_containers() {
    rdma-hook install enroot >/dev/null
    if ! has_pyxis; then
        echo "ignored - pyxis and enroot themselves: the machine lacks one of them, so their contract is played"
        # The health check looks here too, and would drain the node for the stock script of an enroot that no job uses.
        rm -f {/usr/local,/opt/enroot}/bin/enroot
        return
    fi
    configure_real_enroot
    printf 'ENROOT_%s_PATH /run/work/home/%s\n' RUNTIME runtime CACHE cache DATA data >/etc/enroot/enroot.conf
    # pyxis hands enroot none of the job's ENROOT_ variables, and enroot looks in its own prefix.
    mount --bind /etc/enroot "$(sed -n 's/^config::export ENROOT_SYSCONF_PATH *"\(.*\)"/\1/p' "$ENROOT")"
    echo "required $PYXIS" >/etc/slurm/plugstack.conf
    touch /run/image/etc/fstab
    echo PATH=/usr/sbin:/usr/bin >/run/image/etc/environment
    mksquashfs /run/image /run/work/image.sqsh -quiet -no-progress >/dev/null
}

node_is() { [ "$(sinfo --noheader --format %T)" = "$1" ]; }

# bare_job [VARIABLE=VALUE | --FLAG]... COMMAND...: an ordinary user's srun.
bare_job() {
    local variables=() flags=()
    while [[ $1 == *=* || $1 == --* ]]; do
        if [[ $1 == --* ]]; then flags+=("$1"); else variables+=("$1"); fi
        shift
    done
    as_user "${variables[@]}" srun --quiet "${flags[@]}" "$@"
}

# job [VARIABLE=VALUE | --FLAG]... COMMAND...: the same in a container, which shares /run/work with the host.
job() {
    local settings=()
    while [[ $1 == *=* || $1 == --* ]]; do
        settings+=("$1")
        shift
    done
    if has_pyxis; then
        bare_job "${settings[@]}" --container-image=/run/work/image.sqsh --container-mounts=/run/work:/run/work,/dev:/dev "$@"
    else
        # shellcheck disable=SC2016 # for each task
        bare_job "${settings[@]}" sh -c 'exec enroot-start --env "SLURM_PROCID=$SLURM_PROCID" --mount /run/work --mount /dev "$@"' - "$@"
    fi
}
