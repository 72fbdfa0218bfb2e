"""A Kubernetes device plugin for the guest's stand-in cards.

    device_plugin.py NAME=ADDRESS[,ADDRESS]...

Each NAME is a resource below example.com/. Like the SR-IOV plugin, it hands
out each function once, with its nodes and a PCIDEVICE_ variable. The resource
"shared" is like k8s-rdma-shared-dev-plugin: every pod gets the nodes of all
its functions, and no variable. The resource "cdi" is the same, and gives them
by the CDI name example.com/cdi=all.
"""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

SOCKETS = "/var/lib/kubelet/device-plugins"


def field(tag, content):
    """A protobuf field that holds text or a message, of less than 16 KiB."""
    data = content.encode() if isinstance(content, str) else content
    high, low = divmod(len(data), 128)
    length = [low | 128, high] if high else [low]
    return bytes([tag << 3 | 2, *length]) + data


def nodes_of(addresses):
    nodes = ["rdma_cm"]
    for address in addresses:
        verbs = Path("/sys/bus/pci/devices", address, "infiniband_verbs")
        nodes += [entry.name for entry in verbs.iterdir()]
    return [f"/dev/infiniband/{node}" for node in nodes]


class Resource:
    def __init__(self, name, addresses):
        self.name = name
        self.addresses = addresses
        self.is_shared = name in ("shared", "cdi")

    def list_and_watch(self, _request, _context):
        ids = map(str, range(100)) if self.is_shared else self.addresses
        devices = [field(1, each) + field(2, "Healthy") for each in ids]
        yield b"".join(field(1, device) for device in devices)
        threading.Event().wait()

    def allocate(self, request, _context):
        # The kubelet asks for one container at a time.
        addresses = re.findall(r"0000:..:..\..", request.decode("latin-1"))
        answer = b""
        if self.name == "cdi":
            return field(1, field(5, field(1, "example.com/cdi=all")))
        if self.is_shared:
            addresses = self.addresses
        else:
            name = f"PCIDEVICE_EXAMPLE_COM_{self.name.upper()}"
            answer += field(1, field(1, name) + field(2, ",".join(addresses)))
        for node in nodes_of(addresses):
            spec = field(1, node) + field(2, node) + field(3, "rw")
            answer += field(3, spec)
        return field(1, answer)

    def serve(self):
        unary = grpc.unary_unary_rpc_method_handler
        stream = grpc.unary_stream_rpc_method_handler
        methods = {
            "GetDevicePluginOptions": unary(lambda _request, _context: b""),
            "ListAndWatch": stream(self.list_and_watch),
            "Allocate": unary(self.allocate),
        }
        service = "v1beta1.DevicePlugin"
        handler = grpc.method_handlers_generic_handler(service, methods)
        server = grpc.server(ThreadPoolExecutor(4), [handler])
        server.add_insecure_port(f"unix://{SOCKETS}/{self.name}.sock")
        server.start()
        return server

    def register(self):
        kubelet = grpc.insecure_channel(f"unix://{SOCKETS}/kubelet.sock")
        request = field(1, "v1beta1") + field(2, f"{self.name}.sock")
        request += field(3, f"example.com/{self.name}")
        call = kubelet.unary_unary("/v1beta1.Registration/Register")
        call(request, wait_for_ready=True)


def main():
    servers = []
    for argument in sys.argv[1:]:
        name, addresses = argument.split("=")
        resource = Resource(name, addresses.split(","))
        servers.append(resource.serve())
        resource.register()
    threading.Event().wait()


main()
