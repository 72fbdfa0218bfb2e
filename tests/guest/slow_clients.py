"""Keeps sixteen requests to the NRI plugin's port unfinished.

    slow_clients.py ADDRESS
"""

import socket
import sys
import threading
import time


def dawdle():
    while True:
        try:
            with socket.create_connection((sys.argv[1], 9478)) as client:
                client.sendall(b"GET /healthz HTTP/1.1\r\nSlow: ")
                while True:
                    time.sleep(1.5)
                    client.sendall(b"x")
        except OSError:
            time.sleep(0.5)


for _ in range(16):
    threading.Thread(target=dawdle).start()
