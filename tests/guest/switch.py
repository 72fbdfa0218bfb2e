"""switch.py DIRECTORY: the switches between four guests, with faults to order.

Each guest has three cables, which are Unix sockets in DIRECTORY: network 0 for
management, and the rails 1 and 2. A frame on network 0 that has "faults:" in
it replaces the faults with the words that follow, such as "dead=3.1 mtu=2.2".
"""

import collections
import random
import selectors
import socket
import sys
import time

CABLES = [(node, network) for node in (1, 2, 3, 4) for network in (0, 1, 2)]
MARK = b"faults:"
SMALL_MTU = 600


class Throttle:
    """After a pause it lets `burst` bytes through at once."""

    def __init__(self, bytes_a_second: int, burst: int, frames: int) -> None:
        self.bytes_a_second = bytes_a_second
        self.burst_seconds = burst / bytes_a_second
        self.frames = frames
        self.busy_until = 0.0
        self.late: collections.deque = collections.deque()

    def take(self, frame: bytes, cable: tuple[int, int]) -> None:
        if len(self.late) < self.frames:
            start = max(time.monotonic() - self.burst_seconds, self.busy_until)
            self.busy_until = start + len(frame) / self.bytes_a_second
            self.late.append((self.busy_until, frame, cable))

    def deliver_what_is_due(self) -> None:
        while self.late and self.late[0][0] <= time.monotonic():
            deliver(*self.late.popleft()[1:])


# Its burst lets a slow port pass small trials.
slow_port = Throttle(50_000, burst=200_000, frames=100)
# With "paced", the switch and not a guest's share of the CPU sets the speed.
paced_ports = {
    cable: Throttle(1_500_000, burst=50_000, frames=1000) for cable in CABLES
}
throttles = [slow_port, *paced_ports.values()]
sockets: dict[tuple[int, int], socket.socket] = {}
faults: set[str] = set()
chance = random.Random(1)


def has(fault, *cables):
    return any(f"{fault}={node}.{rail}" in faults for node, rail in cables)


def switch_of(cable):
    node, network = cable
    if network == 0:
        return "management"
    if "joined" in faults:
        return "rails"
    rail = 3 - network if f"crossed={node}" in faults else network
    return rail, has("island", cable)


def is_dropped(frame, ends):
    is_ipv4 = frame[12:14] == b"\x08\x00"
    has_class = is_ipv4 and frame[15] >> 2 != 0
    return (
        has("dead", *ends)
        or (has("mtu", *ends) and len(frame) > SMALL_MTU)
        or (has("class", *ends) and has_class)
        or (has("firewall", *ends) and is_ipv4)
        or (has("lossy", *ends) and is_ipv4 and chance.random() < 0.02)
    )


def deliver(frame, cable):
    try:
        path = sockets[cable].getsockname() + ".nic"
        sockets[cable].sendto(frame, path)
    except OSError:
        # That guest is not up yet, or cannot keep up.
        pass


def forward(frame, source):
    if source[1] == 0 and MARK in frame:
        faults.clear()
        faults.update(frame.split(MARK)[1].split(b";")[0].decode().split())
        return
    is_for_all = frame[0] & 1
    for cable in CABLES:
        is_for_it = is_for_all or tuple(frame[4:6]) == cable
        if not is_for_it or cable == source:
            continue
        ends = (source, cable)
        if switch_of(cable) != switch_of(source) or is_dropped(frame, ends):
            continue
        if has("slow", *ends):
            slow_port.take(frame, cable)
        elif "paced" in faults and len(frame) > SMALL_MTU:
            paced_ports[cable].take(frame, cable)
        else:
            deliver(frame, cable)


def main():
    selector = selectors.DefaultSelector()
    for cable in CABLES:
        sockets[cable] = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        sockets[cable].settimeout(0.05)
        sockets[cable].bind(f"{sys.argv[1]}/node{cable[0]}.{cable[1]}")
        selector.register(sockets[cable], selectors.EVENT_READ, cable)
    while True:
        is_holding = any(throttle.late for throttle in throttles)
        for key, _ in selector.select(0.001 if is_holding else None):
            forward(sockets[key.data].recv(65536), key.data)
        for throttle in throttles:
            throttle.deliver_what_is_due()


main()
