# shellcheck shell=bash
# Sourced in the guest after guest.sh: the engines themselves judge the files that `install` has edited.
# shellcheck source=tests/guest/only-in-guest.sh
. "$(dirname "${BASH_SOURCE[0]}")/only-in-guest.sh" || exit

# dump_of FILE: what containerd makes of it, with one kind of quote.
dump_of() { containerd --config "$1" config dump 2>/dev/null | tr "'" '"'; }

# cri_table VERSION
cri_table() {
    if [ "$1" = 2 ]; then echo 'plugins."io.containerd.grpc.v1.cri"'; else echo 'plugins."io.containerd.cri.v1.runtime"'; fi
}

# takes_install FILE: the dump gains the wrapper, keeps the type and the site's setting, and is as before after an uninstall.
takes_install() {
    local before after
    before=$(dump_of "$1")
    rdma-hook install containerd --engine-config "$1"
    after=$(dump_of "$1")
    contains 'BinaryName = "/usr/bin/rdma-hook-runtime"' "$after"
    contains 'runtime_type = "io.containerd.runc.v2"' "$after"
    contains 'max_container_log_line_size = 7' "$after"
    rdma-hook uninstall containerd --engine-config "$1"
    prints "$(grep -v imports <<<"$before")" grep -v imports <(dump_of "$1")
}

# containerd_takes_install VERSION
containerd_takes_install() {
    printf 'version = %s\n[%s]\nmax_container_log_line_size = 7\n' "$1" "$(cri_table "$1")" >containerd.toml
    takes_install /run/work/containerd.toml
}

# containerd_takes_drop_in VERSION
containerd_takes_drop_in() {
    mkdir conf.d
    printf 'version = %s\nimports = ["/run/work/conf.d/*.toml"]\n' "$1" >containerd.toml
    printf 'version = %s\n[%s]\nmax_container_log_line_size = 7\n' "$1" "$(cri_table "$1")" >conf.d/site.toml
    takes_install /run/work/containerd.toml
}

docker_takes_install() {
    echo '{"log-level": "warn"}' >daemon.json
    rdma-hook install docker --default --engine-config daemon.json
    dockerd --validate --config-file daemon.json
    rdma-hook uninstall docker --engine-config daemon.json
    prints '{"log-level": "warn"}' cat daemon.json
}
