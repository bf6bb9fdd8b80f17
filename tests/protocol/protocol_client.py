"""A poold client written from docs/reference/protocol.md, with none of poold's code.

Takes all but one slot of the pool "frames", which must hold 'L' in every
byte, and fills them with 'P'. After a byte on stdin it releases them, the
first one twice, and then leaves with one slot held.
"""
import mmap
import os
import socket
import sys
from typing import Any

import msgpack


class Refused(Exception):
    """The daemon's error; its arguments are the code and the message."""


class Client:
    def __init__(self, name: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(os.environ["POOLD_SOCKET"])
        self.unpacker = msgpack.Unpacker()
        self.fds: list[int] = []
        self.last_id = 0
        self.call("hello", version=1, name=name)

    def call(self, method: str, **arguments: Any) -> Any:
        self.last_id += 1
        self.socket.sendall(
            msgpack.packb([0, self.last_id, method, [arguments]]))
        while (reply := next(self.unpacker, None)) is None:
            data, fds, _, _ = socket.recv_fds(self.socket, 65536, 4)
            if not data:
                raise EOFError("the daemon closed the connection")
            self.fds.extend(fds)
            self.unpacker.feed(data)
        _, reply_id, error, result = reply
        assert reply_id == self.last_id
        if error:
            raise Refused(error["code"], error["message"])
        return result

    def refusal(self, method: str, **arguments: Any) -> str:
        try:
            self.call(method, **arguments)
        except Refused as error:
            return str(error.args[0])
        return "none"

    def open(self, pool: str) -> mmap.mmap:
        opened = self.call("open", pool=pool)
        fd = self.fds.pop(opened["fds"].index("slots"))
        memory = mmap.mmap(fd, opened["map_size"])
        memory.madvise(mmap.MADV_DONTFORK)
        os.close(fd)
        return memory


def main() -> None:
    client = Client("python")
    memory = client.open("frames")
    count = client.call("stats")["pools"][0]["slots"] - 1
    granted = client.call("acquire", pool="frames", count=count)
    for slot in granted["slots"]:
        place = slice(slot["offset"], slot["offset"] + granted["size"])
        assert memory[place] == b"L" * granted["size"]
        memory[place] = b"P" * granted["size"]
    assert client.refusal("acquire", pool="frames") == "exhausted"
    print(end="!", flush=True)

    sys.stdin.read(1)
    handles = [slot["handle"] for slot in granted["slots"]]
    assert client.call("release", handles=handles)["released"] == count
    assert client.refusal("release", handle=handles[0]) == "double_release"
    site = {"file": "scripts/job.py", "line": 12, "function": "main"}
    client.call("acquire", pool="frames", timeout_ms=-1, site=site)
    client.call("goodbye")


if __name__ == "__main__":
    main()
