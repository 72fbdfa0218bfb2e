# shellcheck shell=sh
# What enroot does when no hook has given it a script.
if [ -x "${SHELL-}" ]; then rdma_hook_shell=$SHELL; else rdma_hook_shell=/bin/sh; fi
if [ -e /etc/rc ]; then
    # The script is to find its own name in $0. A second bash would read BASH_ENV a second time.
    [ -n "${BASH_VERSION-}" ] || exec "$rdma_hook_shell" /etc/rc "$@"
    # shellcheck disable=SC3028,SC2034 # only bash gets here
    BASH_ARGV0=/etc/rc
    # shellcheck source=/dev/null
    . /etc/rc
    exit
fi
[ $# != 0 ] || exec "$rdma_hook_shell" ${rdma_hook_login:+-l}
case $1 in *' '*)
    rdma_hook_command=$1
    shift
    exec "$rdma_hook_shell" -c "$rdma_hook_command" "${rdma_hook_shell##*/}" "$@"
    ;;
esac
if [ -e "$1" ] && ! { [ -r "$1" ] && [ -x "$1" ]; }; then exec "$rdma_hook_shell" "$@"; fi
exec "$@"
