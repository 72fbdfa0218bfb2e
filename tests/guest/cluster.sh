# shellcheck shell=bash
# Sourced in the guest after guest.sh, under systemd: a Kubernetes cluster of one node, and its pods.
# shellcheck source=tests/guest/only-in-guest.sh
. "$(dirname "${BASH_SOURCE[0]}")/only-in-guest.sh" || exit

readonly KUBERNETES=$GUEST_CACHE/kubernetes API=https://127.0.0.1:6443 TOKEN=only-for-this-guest
export KUBECONFIG=/run/work/kubeconfig
PATH=$PATH:$KUBERNETES/bin

# daemon NAME COMMAND...: its output goes to NAME.log.
daemon() {
    systemd-run --quiet --unit "guest-$1" --property DefaultDependencies=no --property "StandardOutput=append:/run/work/$1.log" \
        --property KillMode=process --property Delegate=yes --property LimitMEMLOCK=8M --property Restart=on-failure \
        --working-directory /run/work --setenv GOGC=400 "$(command -v "$2")" "${@:3}"
}

# api PATH [CURL'S FLAG]...: under emulation, kubectl takes seconds to start.
api() {
    curl --silent --show-error --fail-with-body --cacert cluster.crt --header "Authorization: Bearer $TOKEN" \
        --header 'Content-Type: application/json' "$API$1" "${@:2}"
}

start_control_plane() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout cluster.key -out cluster.crt \
        -subj /CN=cluster -addext subjectAltName=IP:127.0.0.1 2>/dev/null
    echo "$TOKEN,admin,admin,system:masters" >tokens.csv
    cat >"$KUBECONFIG" <<YAML
apiVersion: v1
kind: Config
clusters: [{name: guest, cluster: {server: "$API", certificate-authority: /run/work/cluster.crt}}]
users: [{name: admin, user: {token: $TOKEN}}]
contexts: [{name: guest, context: {cluster: guest, user: admin}}]
current-context: guest
YAML
    daemon etcd etcd --data-dir /run/etcd
    daemon apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --allow-privileged \
        --tls-cert-file cluster.crt --tls-private-key-file cluster.key --token-auth-file tokens.csv \
        --service-account-issuer guest --service-account-key-file cluster.crt --service-account-signing-key-file cluster.key \
        --service-cluster-ip-range 10.96.0.0/24 --disable-admission-plugins ServiceAccount,TaintNodesByCondition \
        --kubelet-preferred-address-types InternalIP --enable-priority-and-fairness=false --watch-cache=false
    eventually api /readyz
    local alone=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
    daemon controllers kube-controller-manager "${alone[@]}" --controllers daemonset,garbagecollector,job
    daemon scheduler kube-scheduler "${alone[@]}"
}

# Each pod gets a veth. One whose name ends in "moved" also gets the device $1, as from rdma-cni.
configure_network() {
    modprobe veth
    ip link add uplink type veth peer name far-end
    ip addr add 10.99.0.1/24 dev uplink
    ip link set uplink up
    ip link set far-end up
    ip route add default via 10.99.0.2
    echo 'nameserver 10.99.0.2' >/etc/resolv.conf
    echo '127.0.0.1 localhost' >/etc/hosts
    rm -rf /opt/cni /etc/cni
    mkdir -p /opt/cni/bin /etc/cni/net.d /run/netns
    ln -s "$KUBERNETES"/lib/cni/{loopback,ptp,host-local} /opt/cni/bin/
    cat >/opt/cni/bin/move-vf <<SCRIPT
#!/bin/sh
case "\$CNI_COMMAND \$CNI_ARGS;" in ADD*moved\;*) rdma dev set $1 netns "\${CNI_NETNS##*/}" || exit ;; esac
jq '.prevResult // {}'
SCRIPT
    chmod +x /opt/cni/bin/move-vf
    echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}, {"type": "move-vf"}]}' >/etc/cni/net.d/pods.conflist
}

# The handler "nvidia" adds the first two verbs nodes after NRI, as NVIDIA's runtime adds them all. "locked" sets a limit of 64 GiB.
prepare_handlers() {
    cat >adds-nodes <<'SCRIPT'
#!/bin/bash
bundle=$(printf '%s\n' "$@" | sed -n '/^--bundle$/{n;p}')
if [ -n "$bundle" ] && grep -q NVIDIA_MOFED=enabled "$bundle/config.json"; then
    config=$(jq '.linux.devices += ([0, 1] | map({path: "/dev/infiniband/uverbs\(.)", type: "c", major: 231, minor: (192 + .)}))
        | .linux.resources.devices += [.linux.devices[] | {allow: true, type, major, minor, access: "rw"}]' "$bundle/config.json")
    echo "$config" >"$bundle/config.json"
fi
exec runc "$@"
SCRIPT
    chmod +x adds-nodes
    ctr oci spec | jq '.process.rlimits = [{type: "RLIMIT_MEMLOCK", soft: 68719476736, hard: 68719476736}]' >locked.json
}

add_runtime_classes() {
    for name in nvidia locked crun; do
        api /apis/node.k8s.io/v1/runtimeclasses --data "{\"metadata\": {\"name\": \"$name\"}, \"handler\": \"$name\"}" >/dev/null
    done
}

start_containerd() {
    prepare_handlers
    mkdir -p /etc/containerd /var/lib/containerd
    mount -t tmpfs tmpfs /var/lib/containerd
    cat >/etc/containerd/config.toml <<TOML
version = 3
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "localhost/tools:1"
[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = ["/opt/cni/bin"]
use_internal_loopback = true
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "/run/work/adds-nodes"}
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.locked]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/run/work/locked.json"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.crun]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "/usr/bin/crun"}
# Under emulation, the whole guest can stand still for longer than the usual two seconds.
[plugins."io.containerd.nri.v1.nri"]
plugin_request_timeout = "20s"
plugin_registration_timeout = "20s"
TOML
    daemon containerd containerd
    eventually ctr version

    # It serves as the pause image too, where no /usr is mounted.
    cp /old-usr/bin/busybox /run/image/
    printf '#!/busybox sh\ntrap exit TERM\n/busybox sleep 9000 & wait\n' >/run/image/pause
    chmod +x /run/image/pause
    install -d -m 700 /run/image/root
    import_image /run/image localhost/tools:1 /pause
}

# import_image ROOT NAME ENTRYPOINT [ARCHITECTURE=ROOT]
import_image() { "${checkout:?}/packaging/image-archive" "$2" "$3" "amd64=$1" "${@:4}" | ctr -n k8s.io images import - >/dev/null; }

start_kubelet() {
    mkdir -p /var/lib/kubelet
    mount -t tmpfs tmpfs /var/lib/kubelet
    cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
authentication: {webhook: {enabled: false}, anonymous: {enabled: true}}
authorization: {mode: AlwaysAllow}
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
syncFrequency: 20s
crashLoopBackOff: {maxContainerRestartPeriod: 5s}
featureGates: {KubeletCrashLoopBackOffMax: true}
YAML
    daemon kubelet kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --hostname-override node --housekeeping-interval 15s
}

# pod NAME SCRIPT [FILTER]: start a pod on the host's network that runs SCRIPT once, changed by a jq FILTER.
pod() {
    jq --null-input --arg name "$1" --arg script "$2" '
        def first: .spec.containers[0];
        def asks(resource): first.resources.limits["example.com/" + resource] = 1;
        def variable(name; value): first.env += [{name: name, value: value}];
        {metadata: {name: $name}, spec: {
            nodeName: "node", hostNetwork: true, restartPolicy: "Never", terminationGracePeriodSeconds: 1,
            volumes: [{name: "usr", hostPath: {path: "/old-usr"}}],
            containers: [{name: "first", image: "localhost/tools:1", command: ["/bin/bash", "-c", $script],
                env: [{name: "PATH", value: "/usr/sbin:/usr/bin"}],
                volumeMounts: [{name: "usr", mountPath: "/usr", readOnly: true}]}]}}
        | '"${3:-.}" | api /api/v1/namespaces/default/pods --data @- >/dev/null
}

status_of() { api "/api/v1/namespaces/default/pods/$1" | jq .status; }

is_running() { status_of "$1" | jq --exit-status '.phase == "Running"'; }

has_ended() { status_of "$1" | jq --exit-status '., (.phase | IN("Succeeded", "Failed"))'; }

# output_of POD [CONTAINER]: waits for the pod's end.
output_of() {
    eventually has_ended "$1"
    cut -d' ' -f4- /var/log/pods/default_"$1"_*/"${2:-first}"/0.log
}
