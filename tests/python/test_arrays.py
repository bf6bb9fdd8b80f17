"""Tests passing arrays between Python processes, and between Python and C."""

import struct
import subprocess
import sys

import numpy
import poolclient
from numpy.testing import assert_array_equal
from support import DaemonTestCase, built, wait_until

FIRST = 64  # the offset of the first description


class Arrays(DaemonTestCase):
    def setUp(self):
        super().setUp()
        self.sender = self.client.sender("out")
        self.receiver = self.observer.receiver("out")

    def assert_same(self, got, expected):
        self.assertEqual((got.dtype, got.shape), (expected.dtype, expected.shape))
        assert_array_equal(got, expected)

    def test_an_array_that_was_filled_in_place_can_be_sent(self):
        with self.pool.acquire() as slot:
            with slot.array((2, 3), "f4") as array:
                array[:] = [[1, 2, 3], [4, 5, 6]]
                self.assertRaises(poolclient.ViewError, self.sender.send, slot)
            self.sender.send(slot)
        self.assertEqual(array.size, 0)
        self.assertRaises(ValueError, array.fill, 9)
        self.assert_same(self.receiver.recv_array(), numpy.arange(1, 7, dtype="f4").reshape(2, 3))
        self.assert_clean()

    def test_an_array_filled_at_the_top_of_a_module_can_be_sent(self):
        exec("with slot.array(3, 'u1') as a: a[:] = 7\nsender.send(slot)",
             {"slot": self.pool.acquire(), "sender": self.sender})
        self.assertEqual(self.receiver.recv_array().tolist(), [7, 7, 7])

    def test_a_dict_of_arrays_can_be_sent_and_edited_on_the_way(self):
        slot = self.pool.acquire()
        with slot.arrays({"x": (3, "i2"), "y": ((1, 1), bool)}) as arrays:
            x = arrays["x"]
            x[:], arrays["y"][:] = 5, True
        slot = self.client.claim(slot.offer())
        with slot.arrays() as arrays:
            arrays["x"] += 1
        self.sender.send(slot)
        self.assertEqual({name: a.tolist() for name, a in self.receiver.recv_arrays().items()},
                         {"x": [6, 6, 6], "y": [[True]]})

    def test_what_escapes_the_block_stays_a_view(self):
        for escape in (lambda a: a[:], memoryview, lambda a: a.flat, lambda a: [a][:] * 8,
                       lambda a: a.view(numpy.recarray)):
            for keeps_name in (True, False):
                with self.pool.acquire() as slot:
                    with slot.array(8, "u1") as array:
                        array[:] = 3
                        escaped = escape(array)
                        if not keeps_name:
                            del array
                    self.assertRaises(poolclient.ViewError, self.sender.send, slot)
                self.assertEqual(self.stat("in_use"), 1)
                self.assertTrue((numpy.asarray(escaped[7]) == 3).all())
                array = escaped = None
                self.assert_clean()

    def test_a_dict_that_escapes_the_block_stays_a_view(self):
        kept = []
        with self.pool.acquire() as slot:
            with slot.arrays({"x": (2, "u1"), "y": (1, "u1")}) as arrays:
                x = arrays["x"]
                x[:], arrays["y"][:] = 7, 8
                kept.append(arrays)
            self.assertRaises(poolclient.ViewError, self.sender.send, slot)
        self.assertEqual([array.tolist() for array in kept.pop().values()], [[7, 7], [8]])
        del arrays, x
        self.assert_clean()

    def test_the_block_leaves_locals_alone(self):
        def fill(slot, escapes):
            mine = locals()
            with slot.array(1, int) as array:
                view = memoryview(array) if escapes else None
            self.assertIs(mine["slot"], slot)
            self.assertEqual(array.size, escapes)
            slot.release()
            return view

        for escapes in (False, True):
            fill(self.pool.acquire(), escapes)
        self.assert_clean()

    def test_the_block_keeps_no_other_variable_alive(self):
        self.sender.send_array([1], self.pool)
        received = self.receiver.recv_array()
        with self.pool.acquire() as slot, slot.array(1, int) as array:
            array[:] = received
        del received
        self.assert_clean()

    def test_the_block_leaves_variables_alone_under_a_debugger(self):
        def trace(frame, event, argument):
            return trace

        def fill(slot, value):
            with slot.array([1], int) as array:
                array[:] = value
            self.sender.send(slot, tag=value)

        self.addCleanup(sys.settrace, sys.gettrace())
        sys.settrace(trace)
        fill(self.pool.acquire(), 5)
        self.assertEqual(self.receiver.recv().tag, 5)

    def test_dtypes_and_shapes_travel(self):
        sent = {dtype: numpy.arange(6).astype(dtype).reshape(3, 2)
                for dtype in ("?", "i1", ">u2", "i8", "f2", "g", "c16", "M8[ns]", "m8[25s]", "S3",
                              "U2")}
        sent.update({"scalar": numpy.array(2.5), "strided": numpy.eye(4)[::2].T,
                     "é" * 31: numpy.ones((1,) * 8), "empty": numpy.zeros((3, 0))})
        self.sender.send_arrays(sent)
        received = self.receiver.recv_arrays()
        self.assertEqual(list(received), list(sent))
        for name, array in received.items():
            self.assert_same(array, sent[name])
            self.assertEqual(array.ctypes.data % 64, 0)
        self.sender.send_arrays({}, tag=4)
        slot = self.receiver.recv()
        self.assertEqual((slot.read_arrays(), slot.tag), ({}, 4))

    def test_the_last_view_releases_and_that_is_no_leak(self):
        self.sender.send_arrays({"a": [1, 2], "b": [3]}, self.pool)
        tail = self.receiver.recv_arrays()["a"][1:]
        self.assertEqual((self.stat("in_use"), tail[0]), (1, 2))
        del tail
        self.assert_clean()

    def test_an_array_that_lives_until_python_ends_is_no_leak(self):
        self.sender.send_array([1, 2], self.pool)
        child = self.python("import ctypes, poolclient\n"
                            "a = poolclient.connect(name='last').receiver('out').recv_array()\n"
                            "ctypes.pythonapi.Py_IncRef(ctypes.py_object(a))\n"
                            "print(a.sum())")
        self.assertEqual(child.communicate(), ("3\n", ""))
        wait_until(lambda: not self.is_connected("last"))
        self.assert_clean()

    def test_what_cannot_travel_is_refused_and_costs_no_slot(self):
        for source, message in ((numpy.array([None]), "dtype object cannot"),
                                (numpy.zeros(1, "i4,f4"), "cannot travel"),
                                (numpy.zeros((1,) * 9), "8 dimensions"),
                                ({"n" * 64: [1]}, "63 bytes"),
                                (numpy.zeros(4096, "u1"), "need 4352 bytes .* has 4096")):
            with self.assertRaisesRegex(poolclient.Error, message):
                self.sender.send_array(source, self.pool)
        with self.pool.acquire() as slot:
            self.assertRaisesRegex(ValueError, "a dimension", slot.array, -1)
            self.assertRaises(poolclient.LimitError, slot.array, (2**32, 2**32))
        self.assert_clean()

    def test_a_damaged_header_is_refused(self):
        for offset, form, value in ((0, "8s", b"nonsense"), (8, "I", 2), (12, "I", 2**31),
                                    (FIRST, "64s", b"n" * 64), (FIRST + 64, "4s", b"|O8"),
                                    (FIRST + 64, "4s", b"<f3"), (FIRST + 64, "5s", b"<c16"),
                                    (FIRST + 96, "I", 0), (FIRST + 100, "I", 9),
                                    (FIRST + 104, "Q", 2**64 - 64), (FIRST + 104, "Q", 255),
                                    (FIRST + 112, "Q", 3), (FIRST + 112, "Q", 2**61)):
            with self.pool.put([1.0, 2.0]) as slot:
                struct.pack_into(form, slot, offset, value)
                with self.assertRaises((poolclient.InvalidError, poolclient.VersionError)):
                    slot.read_array()
        with self.pool.put({"a": [1], "b": [2]}) as slot:
            self.assertRaisesRegex(ValueError, "has 2 arrays", slot.read_array)
            slot.buf[FIRST] = ord("b")
            self.assertRaisesRegex(ValueError, "two arrays named 'b'", slot.read_arrays)
        self.assert_clean()

    def test_c_reads_what_python_wrote(self):
        weights = numpy.arange(6.0).reshape(2, 3)
        for name, expected in (("weights", f"{weights.dtype.str} 2 3 sum 15\n"),
                               ("absent", "error -9\n")):
            ticket = self.pool.put({"first": [1], "weights": weights}).offer()
            self.assertEqual(subprocess.check_output(
                built("tests/programs/array_summer", str(ticket), name), text=True), expected)

    def test_the_camera_feeds_the_viewer(self):
        camera = self.enterContext(subprocess.Popen(built("examples/camera", "20")))
        self.addCleanup(camera.kill)
        shown = subprocess.check_output([sys.executable, "client/examples/viewer.py"], text=True)
        self.assertEqual(shown.splitlines(),
                         [f"frame {n}: uint8 (1080, 1920), square at {16 * n}, {9 * n}"
                          for n in range(1, 21)])
        self.assertEqual(camera.wait(), 0)
        self.assert_clean()
