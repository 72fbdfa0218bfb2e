# shellcheck shell=bash
# The cases delete configuration and load kernel modules, so each sources this file before anything else.
# `boot` puts the word on the guest's kernel command line, where no variable of a shell can forge it.
if ! grep -qw RDMA_HOOK_GUEST=yes /proc/cmdline; then
    echo "$0 runs only in the test guest, because it would damage this machine; use: tests/run ${0##*/}" >&2
    exit 1
fi
