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
SLOW_BYTES_A_SECOND = 50_000
# A slow port lets this much through at once, so that it passes small trials.
SLOW_BURST_SECONDS = 4

sockets: dict[tuple[int, int], socket.socket] = {}
faults: set[str] = set()
late: collections.deque = collections.deque()
busy_until = 0.0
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


def delay(frame, cable):
    global busy_until
    if len(late) < 100:
        start = max(time.monotonic() - SLOW_BURST_SECONDS, busy_until)
        busy_until = start + len(frame) / SLOW_BYTES_A_SECOND
        late.append((busy_until, frame, cable))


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
            delay(frame, cable)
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
        for key, _ in selector.select(0.001 if late else None):
            forward(sockets[key.data].recv(65536), key.data)
        while late and late[0][0] <= time.monotonic():
            deliver(*late.popleft()[1:])


main()
