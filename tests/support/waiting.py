"""Waiting for another process to get somewhere."""

import time


def eventually(condition, what):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value
