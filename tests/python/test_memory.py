"""Tests a slot's descriptor, the kernel's protection of readers, and the exported array calls."""

import ctypes
import os
import signal
import subprocess
import sys

import numpy
import poolclient
from support import DaemonTestCase

# This ignores the array's read-only flag, as torch.from_numpy does.
SCRIBBLER = """
import ctypes, poolclient, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
receiver = poolclient.connect(sys.argv[1]).receiver("news", mode="broadcast")
print(flush=True)
array = receiver.recv_array()
ctypes.memset(array.ctypes.data, 0, array.nbytes)
"""


class RawSlot(ctypes.Structure):
    _fields_ = [("handle", ctypes.c_uint64), ("data", ctypes.c_void_p), ("size", ctypes.c_size_t),
                ("tag", ctypes.c_uint64)]


class Direct(DaemonTestCase):
    def test_a_slot_has_a_descriptor_and_an_offset(self):
        with self.pool.acquire(), self.pool.acquire() as slot:
            fd, offset = slot.descriptor()
            os.pwrite(fd, b"hello", offset)
            self.assertEqual(bytes(slot.buf[:5]), b"hello")
            slot.share(0)
            fd, offset = slot.descriptor()
            self.assertEqual(os.pread(fd, 5, offset), b"hello")
            self.assertRaises(OSError, os.pwrite, fd, b"x", offset)
        self.assertRaises(poolclient.ClosedError, slot.descriptor)
        self.assert_clean()

    def test_a_subscriber_that_writes_changes_nothing_for_the_others(self):
        receiver = self.observer.receiver("news", mode="broadcast")
        with subprocess.Popen([sys.executable, "-c", SCRIBBLER, self.client._socket],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as scribbler:
            scribbler.stdout.readline()
            self.client.sender("news").send_array(numpy.arange(8), self.pool)
            report = scribbler.communicate()[1]
        self.assertEqual(scribbler.returncode, -signal.SIGSEGV, report)
        self.assertEqual(receiver.recv_array().tolist(), list(range(8)))

    def test_another_language_can_call_the_array_functions(self):
        library = ctypes.CDLL(os.path.join(os.environ.get("POOLD_BUILD", "build"),
                                           "libpoolclient.so"))
        library.poold_array_items.restype = ctypes.c_void_p
        with self.pool.put({"a": numpy.zeros(2, "u1"), "b": numpy.arange(3, dtype="u1")}) as slot:
            copy = ctypes.create_string_buffer(bytes(slot))
            raw = ctypes.byref(RawSlot(0, ctypes.addressof(copy), slot.size, 0))
        array, count, size = (ctypes.c_uint64 * 24)(), ctypes.c_uint32(), ctypes.c_size_t()
        self.assertEqual(library.poold_arrays_count(raw, ctypes.byref(count)), 0)
        self.assertEqual(count.value, 2)
        self.assertEqual(library.poold_arrays_find(raw, b"b", array), 0)
        self.assertEqual(ctypes.string_at(library.poold_array_items(raw, array), 3), b"\0\1\2")
        self.assertEqual((library.poold_array_bytes(array, ctypes.byref(size)), size.value), (0, 3))
        self.assertEqual(library.poold_arrays_plan(array, 1, ctypes.byref(size)), 0)
        self.assertEqual(size.value, 64 + 192 + 3)
        self.assertEqual(library.poold_arrays_write(raw, array, 1), 0)
        self.assertEqual(library.poold_arrays_read(raw, 1, array), -9)


class Brokered(Direct):
    mode = "brokered"
