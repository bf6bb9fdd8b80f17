"""Tests passing arrays between Python processes, and between Python and C."""

import asyncio
import contextlib
import ctypes
import pickle
import struct
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy
import poolclient
from numpy.testing import assert_array_equal
from support import DaemonTestCase, built, line, optional, wait_until

FIRST = 64  # the offset of the first description


class Arrays(DaemonTestCase):
    def setUp(self):
        super().setUp()
        self.sender = self.client.sender("out")
        self.receiver = self.observer.receiver("out")

    def assert_same(self, got, expected):
        self.assertEqual((got.dtype, got.shape), (expected.dtype, expected.shape))
        assert_array_equal(got, expected)

    def overwrite_idle_slots(self):
        for slot in [self.pool.acquire() for _ in range(self.stat("idle"))]:
            with slot:
                slot.buf[:] = bytes(4096)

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

    def test_what_is_made_from_the_array_is_a_view_of_its_own(self):
        for escape in (lambda a: a[:], memoryview, lambda a: a.data, lambda a: a.flat,
                       lambda a: a.view(numpy.recarray), lambda a: a.reshape(8, 1).T[0],
                       numpy.asarray, numpy.ascontiguousarray, numpy.from_dlpack,
                       numpy.ma.array, numpy.nditer,
                       lambda a: numpy.frombuffer(a, "u1"), (ctypes.c_uint8 * 8).from_buffer):
            for keeps_name, is_late in ((True, False), (False, False), (True, True)):
                with self.pool.acquire() as slot:
                    with slot.array(8, "u1") as array:
                        array[:], made_at = 3, line(-1)
                        escaped = None if is_late else escape(array)
                    escaped = escape(array) if is_late else escaped
                    if not keeps_name:
                        del array
                    for _ in range(2):
                        self.assertRaisesRegex(poolclient.ViewError, f"made at .*{made_at}:",
                                               self.sender.send, slot)
                    self.assertEqual(list(escaped), [3] * 8)
                    del escaped
                    self.sender.send(slot)
                self.assertEqual(self.receiver.recv_array().tolist(), [3] * 8)
        self.assert_clean()

    def test_an_array_is_unchanged_by_the_end_of_its_block_and_by_a_release(self):
        def returned():
            with self.pool.acquire() as slot, slot.array((4,), "f4") as array:
                array[:] = 1
                return array

        def converted():
            with self.pool.acquire() as slot, slot.array((4,), "f4") as array:
                array[:] = 1
                other = numpy.ascontiguousarray(array)
            return other

        def renamed():
            with self.pool.acquire() as slot, slot.arrays({"x": (4, "f4")}) as arrays:
                arrays["x"][:] = 1
                other = arrays["x"]
            return other

        kept = [returned(), converted(), renamed()]
        self.overwrite_idle_slots()
        self.client.close()
        self.assertEqual([array.tolist() for array in kept], [[1] * 4] * 3)
        del kept
        wait_until(lambda: not self.is_connected("subject"))

    def test_a_name_does_not_hold_a_slot_that_is_released(self):
        for release in (poolclient.Slot.release, poolclient.Slot.__exit__,
                        lambda slot: self.client.release_many([slot])):
            slot = self.pool.acquire()
            with slot.arrays({"x": ((2, 3), ">u2"), "y": ((), "f8")}) as arrays:
                x = arrays["x"]
                x[:], arrays["y"][...] = [1, 2, 3], 4
            release(slot)
            self.assert_clean()
            self.overwrite_idle_slots()
            self.assert_same(x, numpy.array([[1, 2, 3]] * 2, ">u2"))
            self.assertEqual(arrays["y"], 4)

    def test_a_long_loop_needs_only_one_slot(self):
        single = self.client.pool("single")
        for number in range(5000):  # enough for the library's caches to come and go
            with single.acquire(0) as slot:
                with slot.array(1, int) as sent:
                    sent[0] = number
                self.sender.send(slot)
            with self.receiver.recv(0) as slot, slot.array() as received:
                self.assertEqual(received[0], number)
        self.assert_clean()

    def test_only_the_other_views_delay_a_release(self):
        with self.pool.acquire() as slot, slot.array(2, "u1") as array:
            array[:] = 1
            tail = array[1:]
        self.assertEqual((self.stat("in_use"), tail[0]), (1, 1))
        del tail
        self.assert_clean()
        slot = self.pool.acquire()
        with slot.array(2, "u1") as array:
            array[:] = 2
            slot.release()
        self.assert_clean()
        self.sender.send_array(array, self.pool)
        with self.receiver.recv().array() as array:
            self.assertEqual(self.stat("in_use"), 1)
        self.assert_clean()
        self.overwrite_idle_slots()
        self.assertEqual(array.tolist(), [2, 2])

    def check_wrapper(self, wrap, items):
        """`wrap` keeps the array's address, and tells nobody."""
        def inside(slot, end):
            with slot.array(2, "i8") as array:
                array[:] = 7
                wrapped = wrap(array)
            end(slot)
            return wrapped

        def in_its_place(slot, end):
            with slot.array(2, "i8") as array:
                array[:] = 7
            array = wrap(array)
            end(slot)
            return array

        def returned(slot, end):
            def fill():
                with slot.array(2, "i8") as array:
                    array[:] = 7
                return wrap(array)
            wrapped = fill()
            end(slot)
            return wrapped

        def passed_on(slot, end):
            with slot.array(2, "i8") as array:
                array[:] = 7
            wrapped = wrap(array)
            (lambda borrowed: end(slot))(array)
            return wrapped

        def in_another_thread(slot, end):
            return inside(slot, lambda slot: executor.submit(end, slot).result())

        def in_a_notebook(slot, end):
            names = {"slot": slot, "wrap": wrap, "end": end}
            for cell in ("with slot.array(2, 'i8') as a: a[:] = 7", "a = wrap(a)", "end(slot)"):
                exec(cell, names)
            return names["a"]

        def refused(slot):
            self.assertRaisesRegex(poolclient.ViewError, "made at", self.sender.send, slot)

        executor = self.enterContext(ThreadPoolExecutor(1))
        for use in (inside, in_its_place, returned, passed_on, in_another_thread, in_a_notebook):
            slot = self.pool.acquire()
            use(slot, refused)
            self.sender.send(slot)
            self.assertEqual(self.receiver.recv_array().tolist(), [7, 7])
            wrapped = use(self.pool.acquire(), poolclient.Slot.release)
            self.overwrite_idle_slots()
            self.assertEqual(items(wrapped), [7, 7], use)
            del wrapped
            self.assert_clean()

    def test_a_masked_array_of_the_array_is_a_view(self):
        self.check_wrapper(numpy.ma.array, lambda masked: masked.tolist())

    def test_a_tensor_from_the_array_is_a_view(self):
        self.check_wrapper(optional("torch").from_numpy, lambda tensor: tensor.tolist())

    def test_an_arrow_array_of_the_array_is_a_view(self):
        self.check_wrapper(optional("pyarrow").array, lambda column: column.to_pylist())

    def test_the_name_may_be_in_a_generator_a_thread_a_task_or_a_caller(self):
        def generate():
            with self.pool.acquire() as slot:
                with slot.array(1, "u1") as array:
                    array[:] = 1
                yield slot

        @contextlib.contextmanager
        def sending():
            with self.pool.acquire() as slot:
                with slot.array(1, "u1") as array:
                    yield array
                self.sender.send(slot)

        async def through(send):
            with self.pool.acquire() as slot:
                with slot.array(1, "u1") as array:
                    array[:] = 1
                await asyncio.gather(send(slot))

        for slot in generate():
            self.sender.send(slot)
        with sending() as array:
            array[:] = 1
        asyncio.run(through(self.sender.send_async))
        self.assertEqual([self.receiver.recv_array(0)[0] for _ in range(3)], [1] * 3)
        if not sysconfig.get_config_var("Py_GIL_DISABLED"):  # there, its own thread frees a view
            asyncio.run(through(lambda slot: asyncio.to_thread(self.sender.send, slot)))
            self.assertEqual(self.receiver.recv_array(0)[0], 1)

    def test_a_hand_off_that_fails_leaves_the_array_alone(self):
        full = self.client.sender("full", depth=1)
        full.send_array([0], self.pool)
        with self.pool.acquire() as slot:
            with slot.array(2, "u1") as array:
                array[:] = 5
            self.assertRaises(poolclient.TimeoutError, full.send, slot, timeout=0)
            self.assertRaises(poolclient.InvalidError, full.send, slot, size=5000)
            array += 1
            self.sender.send(slot)
        self.assertEqual(self.receiver.recv_array().tolist(), [6, 6])

    def test_each_hand_off_ends_the_array_loudly(self):
        for hand_on in (self.sender.send, poolclient.Slot.offer, lambda slot: slot.share(1),
                        lambda slot: self.sender.send_many([slot])):
            with self.pool.acquire() as slot:
                with slot.array((), "u1") as array:
                    array[...] = 5
                hand_on(slot)
            self.assertEqual((array.size, array.flags.writeable), (0, False))
            for use in (array.sum, array.tolist, lambda: array + 1, lambda: numpy.mean(array),
                        lambda: array[:], lambda: self.sender.send_array(array)):
                self.assertRaises(ValueError, use)

    def test_a_lent_array_computes_and_pickles_like_any_other(self):
        with self.pool.acquire() as slot, slot.array((2, 2), "f4") as array:
            array.flat = 2
            array *= 2
            self.assertIs(type(array.sum()), numpy.float32)
            for result in (array + 0, array.max(0), pickle.loads(pickle.dumps(array))):
                self.assertIs(type(result), numpy.ndarray)
                self.assertTrue((result == 4).all())

    def test_dlpack_gives_views(self):
        with self.pool.put([1, 2]) as slot:
            for source in (lambda: slot, slot.read_array):
                other = numpy.from_dlpack(source())
                self.assertEqual(other.ctypes.data, slot.read_array().ctypes.data)
                self.assertRaises(poolclient.ViewError, slot.offer)
        self.assertEqual((self.stat("in_use"), other.tolist()), (1, [1, 2]))
        del other, source
        self.assert_clean()

    def test_torch_fills_an_array_through_dlpack(self):
        torch = optional("torch")
        with self.pool.acquire() as slot:
            with slot.array(3, "f4") as array:
                tensor = torch.from_dlpack(array).fill_(2)
            self.assertRaises(poolclient.ViewError, self.sender.send, slot)
            del tensor
            self.sender.send(slot)
        self.assertEqual(torch.from_dlpack(self.receiver.recv()).tolist(), [2, 2, 2])
        self.sender.send_array(torch.ones(2, dtype=torch.bool))
        self.assertEqual(self.receiver.recv_array().tolist(), [True, True])

    def assert_refused(self, *sources):
        for source in sources:
            for call in (self.sender.send_array, self.pool.put,
                         lambda source: self.sender.send_arrays({"x": source})):
                self.assertRaisesRegex(poolclient.InvalidError, "not arrive equal", call, source)
        self.assert_clean()

    def test_what_would_not_arrive_equal_is_refused(self):
        class Metres(numpy.ndarray):
            pass

        masked = numpy.ma.array([1, 2], mask=[0, 1])
        self.assert_refused(masked, [masked, masked], numpy.ones(1).view(Metres),
                            (numpy.ones(1, "f4"), numpy.array([2**53 + 1])), [2**53 + 1, 0.5],
                            [[numpy.int64(2**53 + 1)], [0.5]], [-1, 2**63 + 1], [1, "a"], b"a\0",
                            ["a\0"], [b"a", "a"], [[1], [2, 3]], {1, 2}, None)

    def test_a_pandas_frame_is_refused(self):
        pandas = optional("pandas")
        self.assert_refused(pandas.DataFrame({"a": [2**53 + 1], "b": [0.5]}),
                            pandas.Series([1], index=["a"]))

    def test_an_arrow_table_is_refused(self):
        arrow = optional("pyarrow")
        self.assert_refused(arrow.table({"a": [2**53 + 1], "b": [0.5]}), arrow.array([1, None]))

    def test_what_converts_exactly_is_accepted(self):
        for source in ([1, 2.5], [[1.0], [float("nan")]], (numpy.ones(2, "f4"),) * 2, range(3), 7,
                       numpy.float16(2), ["a", "bc"], [], b"ab", bytearray(b"a\0"),
                       memoryview(b"ab"), [numpy.datetime64(1, "s")], [numpy.longdouble(1) / 3]):
            self.sender.send_array(source)
            self.assert_same(self.receiver.recv_array(), numpy.asarray(source))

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
