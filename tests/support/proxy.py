"""Stands between a tuner and a real worker, and makes things go wrong. See protocol.h.

What it must remember across restarts, it keeps in files of the working folder."""

import argparse
import os
import struct
import subprocess
import sys
import zlib

GREETING = b"\nkerntune-worker\n"
KINDS = "hello peak reset unit workload check plan time model infer".split()
KINDS += "kernel build verify sample".split()

CAPABILITIES = 4  # at the end of the reply to HELLO

# Kernels that trap, spin, and return at once without writing their output.
FAULTS = {
    "x86_64": {"crash": "0f0b", "hang": "ebfe", "wrong": "31c0c3"},
    "aarch64": {"crash": "00000000", "hang": "00000014", "wrong": "00008052c0035fd6"},
}[os.uname().machine]


def number(value):
    return struct.pack("<q", value)


def string(data):
    return number(len(data)) + data + b"\0"


def number_at(frame, offset):
    return struct.unpack_from("<q", frame, offset)[0]


def skip_string(frame, offset):
    return offset + 8 + number_at(frame, offset) + 1


def receive(stream):
    header = stream.read(8)
    if len(header) < 8:
        sys.exit()
    return stream.read(number_at(header, 0))


def send(stream, data):
    stream.write(data)
    stream.flush()


def remember(name, line):
    """Adds a line to a file, and returns all of its lines."""
    with open(name, "a+") as file:
        print(line, file=file, flush=True)
        file.seek(0)
        return file.read().splitlines()


class FaultInjector:
    """Appends a faulty kernel to each unit, and points the victims at it."""

    def __init__(self, fault, victims):
        self.code, self.victims, self.units = bytes.fromhex(FAULTS[fault]), victims, []

    def alter(self, kind, frame):
        if kind == "reset" and number_at(frame, 8):
            self.units.clear()
        if kind == "unit":
            unit = frame[16:-1] + bytes(-len(frame[16:-1]) % 16)
            self.units.append(unit)
            # A kernel's entry counts the 32-bit words up to the one that holds its offset.
            return frame[:8] + string(unit + struct.pack("<I", len(unit) + 4) + self.code)
        if kind == "check":  # It ends with its last kernel: unit, entry and three more numbers.
            unit = self.units[number_at(frame[-40:], 0)]
            name = f"{zlib.crc32(unit)} {number_at(frame[-32:], 0)}"
            position = list(dict.fromkeys(remember("met", name))).index(name)
            if not self.victims or position in self.victims:
                return frame[:-32] + number(len(unit) // 4) + frame[-24:]
        return frame


def change_facts(reply, options):
    """Changes the facts in the reply to HELLO."""
    start = skip_string(reply, 8) + 16
    if options.real:
        reply = reply[: start - 16] + number(0) + reply[start - 8 :]
    middle = skip_string(reply, start)
    end = skip_string(reply, middle)
    architecture = options.architecture and string(options.architecture.encode())
    model = options.model and string(options.model.encode())
    facts = (architecture or reply[start:middle]) + (model or reply[middle:end])
    return reply[:start] + facts + reply[end : -8 * CAPABILITIES if options.no_blocks else None]


def misbehave(action, worker):
    if action == "stall":
        remember("stalled", worker.pid)
        sys.stdin.buffer.read()
    elif action == "garbage":
        send(sys.stdout.buffer, b"Broadcast message from root: going down\n")
    elif action == "short":
        send(sys.stdout.buffer, number(8) + number(0))
        return
    elif action == "huge":
        send(sys.stdout.buffer, number(1 << 36))
    worker.kill()
    sys.exit("Connection closed by remote host")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", choices=FAULTS)
    parser.add_argument("--victim", type=int, action="append", help="from 0; default: all")
    parser.add_argument("--do", choices=["drop", "garbage", "short", "huge", "stall"])
    parser.add_argument("--at", help="KIND:N, the Nth such request since the first start")
    parser.add_argument("--down", type=int, default=0, help="starts that fail after the first")
    parser.add_argument("--version", type=int)
    parser.add_argument("--model")
    parser.add_argument("--architecture")
    parser.add_argument("--real", action="store_true", help="hide an emulator")
    parser.add_argument("--no-blocks", action="store_true", help="greet as an older worker")
    parser.add_argument("--name", default="proxy", help="of its files")
    parser.add_argument("worker", nargs=argparse.REMAINDER)
    return parser.parse_args()


def main():
    options = parse_options()
    journal = f"{options.name}.requests"
    past = remember(journal, "start 0")
    if "dropped" in past and past[past.index("dropped") :].count("start 0") <= options.down:
        sys.exit("ssh: connect to host board port 22: No route to host")
    worker = subprocess.Popen(options.worker, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    send(sys.stdout.buffer, b"Welcome to the board\r\n" + worker.stdout.read(len(GREETING)))
    injector = options.fault and FaultInjector(options.fault, options.victim)
    while True:
        frame = receive(sys.stdin.buffer)
        kind = KINDS[number_at(frame, 0)]
        seen = sum(line.split()[0] == kind for line in remember(journal, f"{kind} {len(frame)}"))
        if options.at == f"{kind}:{seen}":
            remember(journal, "dropped")
            misbehave(options.do, worker)
            continue
        if kind == "hello" and options.version is not None:
            frame = frame[:8] + number(options.version) + frame[16:]
        if injector:
            frame = injector.alter(kind, frame)
        send(worker.stdin, number(len(frame)) + frame)
        reply = receive(worker.stdout)
        if kind == "hello" and not number_at(reply, 0):
            reply = change_facts(reply, options)
        send(sys.stdout.buffer, number(len(reply)) + reply)


if __name__ == "__main__":
    main()
