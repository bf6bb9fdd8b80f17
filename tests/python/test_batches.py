"""Tests the calls on several slots at once, and pinning."""

import ctypes

import poolclient
from support import DaemonTestCase, line


class Direct(DaemonTestCase):
    def test_a_batch_goes_through_a_channel_in_order(self):
        slots, site = self.pool.acquire_many(3), line()
        self.assertEqual(self.sites_held(), [site] * 3)
        for number, slot in enumerate(slots):
            slot.buf[0], slot.size, slot.tag = number, 1, 10 + number
        self.client.sender("out").send_many(iter(slots))
        self.assertEqual([slot.held for slot in slots], [False] * 3)
        receiver, got = self.observer.receiver("out"), []
        while len(got) < 3:
            got += receiver.recv_many(2, 0)
        self.assertEqual([(bytes(slot), slot.tag) for slot in got],
                         [(b"\0", 10), (b"\1", 11), (b"\2", 12)])
        self.assertRaises(TimeoutError, receiver.recv_many, 2, 0)
        self.observer.release_many(got)
        self.assert_clean()

    def test_an_acquire_takes_all_or_none(self):
        with self.pool.acquire():
            self.assertRaises(poolclient.ExhaustedError, self.pool.acquire_many, 4, 0)
            self.assertEqual(self.stat("in_use"), 1)
        self.assertRaisesRegex(ValueError, "count must be", self.pool.acquire_many, 0)

    def test_a_send_that_runs_out_of_room_leaves_the_rest_held(self):
        slots = self.pool.acquire_many(3)
        self.assertRaises(TimeoutError, self.client.sender("out", depth=2).send_many, slots, 0.01)
        self.assertEqual([slot.held for slot in slots], [False, False, True])
        slots[2].release()

    def test_a_bad_batch_sends_nothing(self):
        sender, (first, second) = self.client.sender("out"), self.pool.acquire_many(2)
        view = second.buf
        with self.observer.pool("frames").acquire() as foreign:
            for other, error in ((second, poolclient.ViewError), (first, poolclient.BusyError),
                                 (foreign, poolclient.InvalidError), (b"", TypeError)):
                self.assertRaises(error, sender.send_many, [first, other])
                self.assertTrue(first.held)
        sender.send_many([])
        self.client.release_many([first, second])
        self.assertEqual(self.stat("in_use"), 1)
        self.assertRaises(poolclient.ClosedError, self.client.release_many, [first])
        del view
        self.assert_clean()

    def test_a_pinned_pool_keeps_its_memory(self):
        pinned = self.pool.pin()
        self.assertEqual((pinned.slots, pinned.size), (4, 4 * 4096))
        with self.pool.acquire() as slot:
            slot.buf[:6] = b"pinned"
            self.assertIn(b"pinned", ctypes.string_at(pinned.address, pinned.size))
        self.assertRaises(poolclient.BusyError, self.pool.shrink, 1)
        self.pool.unpin()
        self.pool.shrink(1)
        self.assertEqual(self.stat("slots"), 1)


class Brokered(Direct):
    mode = "brokered"
