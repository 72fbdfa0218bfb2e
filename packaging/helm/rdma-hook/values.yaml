# With false, the chart makes nothing. A parent chart can also name this as its `condition`.
enabled: true
# The name of the chart's objects. Empty for one that is made of the release's.
fullnameOverride: ""
# For each object and pod.
commonLabels: {}

# The keys of rdma-hook's policy: see docs/policy.md. A key that is set to null is left out.
policy:
  # Each pod sees just what its device plugin gave it.
  default: all
  memlock: unlimited
  # require: [ready]
  # groups:
  #   compute: link=ib+min-rate=400

# The text of a topology file, for every node: --set-file topology=topology.toml. It comes before the node's own.
topology: ""

image:
  # No image is published. This is the name in the archive that packaging/build makes.
  repository: localhost/rdma-hook
  # Empty for the chart's appVersion.
  tag: ""
  # Such as sha256:…, to pin the image.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Directories on the node.
hostPaths:
  # It holds the runtime's nri.sock.
  nri: /var/run/nri
  # The hook and its policy go here, and stay after an uninstall. It must be theirs alone, and not mounted noexec.
  hook: /opt/rdma-hook
  # Node Feature Discovery's. Empty for no labels.
  features: /etc/kubernetes/node-feature-discovery/features.d
# Whether the plugin reads the node's /etc/rdma-hook/topology.toml, for its labels and findings. The hook needs no mount for that.
# Turn this off where /etc is read-only.
readTopology: true

# On the node's network, the plugin starts without waiting for the CNI, and so before most pods.
hostNetwork: false
# For /healthz and /metrics.
port: 9478
# Seconds between two looks at the devices, for the labels and the metrics.
interval: 30

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
# It has no effect with hostNetwork.
networkPolicy:
  enabled: false
  # Who may read the metrics, such as [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}].
  from: []

serviceAccount:
  create: true
  # Empty for the release's name.
  name: ""
  annotations: {}
# Empty for a rolling update in which a node's new plugin connects before its old one ends.
updateStrategy: {}

resources:
  requests:
    cpu: 10m
    memory: 16Mi
  limits:
    # The runtime drops a plugin that takes two seconds to answer, so leave room.
    cpu: "1"
    memory: 128Mi

nodeSelector:
  kubernetes.io/os: linux
# Pods start unguarded on a node without the plugin, so it runs wherever they might.
tolerations:
  - operator: Exists
affinity: {}
priorityClassName: system-node-critical
podAnnotations: {}
podLabels: {}
# Where SELinux is enforcing, the plugin needs a type that may reach the runtime, such as {type: spc_t}.
seLinuxOptions: {}
