# shellcheck shell=sh
# rdma-hook's last step. enroot runs this with the container's shell, and passes it as a descriptor.
case $0 in /proc/self/fd/[3-9]) eval "exec ${0##*/}<&-" ;; esac
/dev/infiniband/.rdma-hook/rdma-hook step || {
    # The step refuses with 1. Any other status says that it could not run.
    [ $? != 1 ] || exit 1
    echo 'rdma-hook: warning: nothing is judged, since the check cannot run, as when a mount hides /dev/infiniband' >&2
}
