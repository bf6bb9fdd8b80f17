"""Tests send_object() and recv_object(), and objects that need several slots."""

import pickle
import struct
import threading
import tracemalloc
import warnings

import numpy
import poolclient
from numpy.testing import assert_array_equal
from poolclient import objects
from support import TIMEOUT, DaemonTestCase, optional, wait_until


def large(value=1):
    """Needs three slots of `sized`."""
    return [numpy.full(40_000, value + i, "u1") for i in range(3)]


class Objects(DaemonTestCase):
    channel_mode = "queue"

    def setUp(self):
        super().setUp()
        self.sender = self.client.sender("out", mode=self.channel_mode)
        self.receiver = self.observer.receiver("out")

    def passed(self, thing, pool=None):
        self.sender.send_object(thing, pool)
        return self.receiver.recv_object(TIMEOUT)

    def assert_in_a_pool(self, address):
        with open("/proc/self/maps") as maps:
            spans = [row.split()[0].split("-") for row in maps if "memfd:" in row]
        self.assertTrue(any(int(start, 16) <= address < int(end, 16) for start, end in spans))

    def assert_view_of(self, got, sent):
        self.assertEqual((type(got), got.dtype, got.shape), (type(sent), sent.dtype, sent.shape))
        self.assertEqual(got.tobytes(), sent.tobytes())
        self.assertEqual(got.flags.writeable, self.channel_mode == "queue")
        self.assertEqual(got.ctypes.data % 64, 0)
        self.assert_in_a_pool(got.ctypes.data)

    def test_containers_arrive_equal_and_hold_no_slot(self):
        for thing in (None, 2**53 + 1, {"a": [(1, "é"), {2.5}], 3: b"\0" * 1000}, bytearray(5)):
            self.assertEqual(self.passed(thing), thing)
            self.assert_clean()

    def test_arrays_of_every_kind_arrive_as_views(self):
        grid = numpy.arange(24.0).reshape(2, 3, 4)
        records = numpy.array([(1, [2.5, 3])], [("id", ">i8"), ("at", "f4", 2)])
        sent = [grid, grid.T, grid[:, ::-2], numpy.array(7), records, records.view(numpy.recarray),
                numpy.arange(3).astype("M8[ns]"), numpy.array(["ab", "c"])]
        got = self.passed({"all": sent, "again": grid})
        for array, original in zip(got["all"], sent, strict=True):
            self.assert_view_of(array, original)
        self.assertIs(got["again"], got["all"][0])
        del got
        self.assertEqual(sum(pool["in_use"] for pool in self.client.stats()["pools"]), 1)
        del array
        self.assert_clean()

    def test_arrays_with_more_than_items_keep_it(self):
        masked, mixed, empty = self.passed((numpy.ma.array([1, 2], mask=[0, 1]),
                                            numpy.array([None, "a"]), numpy.zeros((0, 2))))
        self.assertEqual((masked.tolist(), mixed.tolist(), empty.shape),
                         ([1, None], [None, "a"], (0, 2)))

    def test_neither_side_makes_a_copy_of_its_own(self):
        sent, video = numpy.ones((2000, 1000), "u1")[:, ::2], self.client.pool("video")
        self.passed(sent[:1])
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.assertEqual(self.passed([sent, sent.T[1:]], video)[0].shape, sent.shape)
        self.assertLess(tracemalloc.get_traced_memory()[1], sent.size // 4)

    def test_buffers_that_together_exceed_a_slot(self):
        for got, sent in zip(self.passed(large()), large(), strict=True):
            self.assert_view_of(got, sent)
        del got
        self.assert_clean()

    def test_a_buffer_or_a_pickle_that_exceeds_a_slot(self):
        sent = numpy.arange(3000, dtype="i4").reshape(60, 50)
        for array in (sent, sent.T, sent[:, 1:]):
            assert_array_equal(self.passed(array, self.pool), array)
        self.assertEqual(self.passed(b"ab" * 70_000), b"ab" * 70_000)
        self.assertEqual(bytes(self.passed(pickle.PickleBuffer(b"ab" * 70_000))), b"ab" * 70_000)
        self.assert_clean()

    def test_every_size_around_the_end_of_a_slot(self):
        for size in (*range(3700, 4100, 16), 4031, 4032, 4033):
            sent = [numpy.arange(size).astype("u1"), numpy.ones(1)]
            self.assertEqual([array.tolist() for array in self.passed(sent, self.pool)],
                             [array.tolist() for array in sent])
        self.assert_clean()

    def test_what_fails_costs_no_slot(self):
        self.assertRaises(TypeError, self.sender.send_object, threading.Lock())
        self.assertRaises(ValueError, self.sender.send_object, large(), tag=-1)
        with self.assertRaises((poolclient.ExhaustedError, poolclient.InvalidError,
                                poolclient.LimitError)):
            self.sender.send_object(bytes(30_000), self.pool, timeout=0)
        self.assertRaises(TimeoutError, self.receiver.recv_object, 0)
        self.assertEqual((self.stat("in_use"), self.stat("in_use", "sized")), (0, 0))

    def test_arrays_and_objects_are_not_taken_for_each_other(self):
        self.sender.send_object(numpy.ones(2))
        self.assertRaisesRegex(ValueError, "no array header", self.receiver.recv_array)
        self.sender.send_array(numpy.ones(2))
        self.assertRaisesRegex(ValueError, "holds no object", self.receiver.recv_object)

    def test_a_damaged_layout_is_refused(self):
        for offset, form, value in ((8, "I", 2), (12, "I", 1), (16, "I", 2), (20, "I", 0),
                                    (20, "I", 2**31), (24, "Q", 0), (64, "Q", 2**63),
                                    (72, "Q", 2**63), (88, "Q", 4096)):
            [slot] = objects.store(numpy.ones(2), self.client)
            with slot, self.assertRaises((poolclient.InvalidError, poolclient.VersionError)):
                struct.pack_into(form, slot, offset, value)
                objects.load([slot.buf])

    def test_torch_tensors(self):
        torch = optional("torch")
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        grid = torch.arange(6).reshape(2, 3)
        sent = [grid.to(dtype) for dtype in (torch.bool, torch.bfloat16, torch.float32,
                                             torch.complex64, torch.complex128)]
        sent += [grid.T, torch.tensor(2.5), (grid * 1j).conj(), torch.nn.Parameter(grid * 0.5)]
        for got, tensor in zip(self.passed(sent), sent, strict=True):
            self.assertEqual((type(got), got.dtype, got.requires_grad, got.tolist()),
                             (type(tensor), tensor.dtype, tensor.requires_grad, tensor.tolist()))
            self.assert_in_a_pool(got.data_ptr())
        last = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
        got = self.passed(last)
        self.assertEqual((got.stride(), got.tolist()), (last.stride(), last.tolist()))
        sparse, empty = self.passed((grid.to_sparse(), torch.zeros(0, 2)))
        self.assertEqual((sparse.to_dense().tolist(), empty.shape), (grid.tolist(), (0, 2)))
        del got
        self.assert_clean()

    def test_pandas_frames(self):
        pandas = optional("pandas")
        sent = pandas.DataFrame({"id": [2**53 + 1, 2], "x": [0.5, None], "name": ["a", "b"],
                                 "at": pandas.to_datetime([1, 2])}, index=["p", "q"])
        got = self.passed(sent)
        pandas.testing.assert_frame_equal(got, sent)
        for column in ("id", "at"):
            self.assert_in_a_pool(got[column].values.ctypes.data)

    def test_arrow_tables(self):
        sent = optional("pyarrow").table({"id": [2**53 + 1, None], "name": ["a", "b"]})
        got = self.passed(sent)
        self.assertTrue(got.equals(sent))
        self.assert_in_a_pool(got["id"].chunk(0).buffers()[1].address)
        del got
        self.assert_clean()

    def test_numpy_bfloat16(self):
        sent = numpy.arange(5).astype(optional("ml_dtypes").bfloat16)
        self.assert_view_of(self.passed(sent), sent)
        self.assertRaisesRegex(ValueError, "cannot travel", self.sender.send_array, sent)


class Queue(DaemonTestCase):
    def test_each_receiver_gets_whole_objects(self):
        sender = self.client.sender("out")
        receivers = [self.connect(name).receiver("out") for name in "ab"]
        pool = self.client.pool("roomy", slot_size="64K", max_slots=8, mode=self.mode)
        for value in (1, 11):
            sender.send_object(large(value), pool)
        self.client.close()
        self.assertEqual([[array[-1] for array in receiver.recv_object(0)]
                          for receiver in receivers], [[1, 2, 3], [11, 12, 13]])

    def test_too_many_slots_are_refused(self):
        self.assertRaisesRegex(poolclient.LimitError, "may have 65 slots",
                               self.client.sender("out").send_object, bytes(300_000), self.pool)


class BrokeredQueue(Queue):
    mode = "brokered"


class Broadcast(Objects):
    channel_mode = "broadcast"

    def pieces(self, client, value, thread=1):
        encoded = objects.Encoded(large(value))
        pool = client.pool("roomy", slot_size="64K", max_slots=16)
        slots = objects.acquire_each(encoded.choose_pools(client, pool), 0)
        encoded.fill(slots, (client.id, thread, value))
        return slots

    def test_every_subscriber_gets_objects_whose_pieces_are_interleaved(self):
        other = self.connect("other").receiver("out")
        for pair in zip(self.pieces(self.client, 1), self.pieces(self.client, 11, thread=2)):
            self.assertRaises(TimeoutError, other.recv_object, 0)
            self.sender.send_many(pair)
        for receiver in (self.receiver, other):
            self.assertEqual([[array[0] for array in receiver.recv_object(0)] for _ in range(2)],
                             [[1, 2, 3], [11, 12, 13]])
        self.assert_clean()

    def test_pieces_of_different_objects_are_never_joined(self):
        first, second = self.pieces(self.client, 1), self.pieces(self.client, 11)
        self.sender.send_many([first[0], *second[1:], *self.pieces(self.client, 21)])
        self.client.release_many([*first[1:], second[0]])
        self.assertEqual([array[0] for array in self.receiver.recv_object(0)], [21, 22, 23])
        self.assert_clean()

    def test_the_pieces_from_a_sender_that_has_gone_are_given_up(self):
        brief = self.connect("brief")
        first, *rest = self.pieces(brief, 1)
        brief.sender("out").send(first)
        brief.release_many(rest)
        brief.close()

        def is_given_up():
            self.assertRaises(TimeoutError, self.receiver.recv_object, 0.05)
            return not self.stat("in_use", "roomy")
        wait_until(is_given_up)
