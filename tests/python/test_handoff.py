"""Tests tickets, sharing and channels."""

import numpy
import poolclient
from support import DaemonTestCase, line, wait_until


class Direct(DaemonTestCase):
    def filled(self, data):
        slot = self.pool.acquire()
        slot.buf[:len(data)] = data
        slot.size = len(data)
        return slot

    def assert_read_only(self, slot):
        self.assertTrue(slot.read_only and slot.buf.readonly and memoryview(slot).readonly)
        array = numpy.frombuffer(slot, "u1")
        self.assertRaises(ValueError, array.fill, 0)
        self.assertRaises(ValueError, array.setflags, write=True)
        self.assertRaises(poolclient.ViewError, slot.array, 1)

    def test_a_ticket_is_claimed_once(self):
        with self.filled(b"hello") as slot:
            ticket = slot.offer(size=4, tag=2**64 - 1)
        with self.observer.claim(ticket) as slot:
            self.assertEqual((bytes(slot), slot.tag, slot.read_only), (b"hell", 2**64 - 1, False))
            self.assertEqual(self.sites_held(), [line(-2)])
            self.assertRaises(poolclient.StaleError, self.client.claim, ticket)
        self.assertEqual(bytes(self.client.withdraw(self.filled(b"mine").offer())), b"mine")
        self.assert_clean()

    def test_a_tied_ticket_ends_with_its_keeper(self):
        keeper = self.connect("keeper")
        first, second = (self.filled(b"tied").offer(keeper=keeper.keeper()) for _ in range(2))
        self.assertEqual(bytes(self.observer.claim(first)), b"tied")
        keeper.close()
        wait_until(lambda: not self.stat("in_use"))
        self.assertRaises(poolclient.RevokedError, self.client.claim, second)
        self.assertRaises(poolclient.InvalidError, self.client.keeper, "nobody")
        with self.filled(b"x") as slot:
            self.assertRaises(poolclient.InvalidError, slot.offer, keeper=self.client.id)
        self.assert_clean()

    def test_a_shared_slot_is_joined_by_its_first_handle(self):
        with self.filled(b"news") as slot:
            handle = slot.handle
            slot.share(0, tag=5)
            reader = self.observer.join(handle)
        self.assertEqual((bytes(reader), reader.tag), (b"news", 5))
        self.assert_read_only(reader)
        reader.release()
        self.assertRaises(poolclient.StaleError, self.observer.join, handle)
        self.assert_clean()

    def test_a_shared_slot_is_read_only_for_all(self):
        with self.filled(b"news") as slot:
            readers = [self.observer.claim(ticket) for ticket in slot.share(2, tag=5)]
            self.assertEqual([(bytes(each), each.tag) for each in readers], [(b"news", 5)] * 2)
            self.assert_read_only(slot)
            self.assert_read_only(readers[0])
            self.assertRaises(poolclient.LimitError, slot.share, 1025)
        self.assertEqual(self.stat("in_use"), 1)
        del readers
        self.assert_clean()

    def test_a_read_only_mapping_gives_a_read_only_buffer(self):
        receiver = self.connect("by channel").receiver("out", read_only=True)
        self.client.sender("out").send(self.filled(b"one"))
        self.assert_read_only(receiver.recv())
        pool = self.observer.pool("frames", read_only=True)
        self.assert_read_only(self.observer.claim(self.filled(b"two").offer()))
        self.assertRaises(poolclient.DeniedError, pool.acquire)
        self.assert_clean()

    def test_a_queue_keeps_order_and_ends_with_its_senders(self):
        receiver = self.observer.receiver("out", report_no_sender=True)
        self.assertRaises(TimeoutError, receiver.recv, 0)
        self.assertRaises(poolclient.TimeoutError, receiver.recv, timeout=0.01)
        with self.client.sender("out") as sender:
            for number in range(3):
                sender.send(self.filled(b"abc"), number + 1, tag=number)
        self.assertEqual([(bytes(slot), slot.tag) for slot in receiver],
                         [(b"a", 0), (b"ab", 1), (b"abc", 2)])
        self.assert_clean()

    def test_a_failed_send_leaves_the_slot_as_it_was(self):
        waits = self.client.sender("waits", depth=1)
        fails = self.client.sender("fails", depth=1, when_full="fail")
        waits.send(self.filled(b"1"))
        fails.send(self.filled(b"2"))
        with self.filled(b"kept") as slot:
            self.assertRaises(poolclient.TimeoutError, waits.send, slot, 1, 9, timeout=0.01)
            self.assertRaises(poolclient.FullError, fails.send, slot)
            self.assertRaisesRegex(ValueError, "has 4096 bytes", waits.send, slot, 4097)
            self.assertRaisesRegex(ValueError, "different clients", self.observer.sender("x").send,
                                   slot)
            self.assertRaisesRegex(ValueError, "to receive", self.client.receiver("x").send, slot)
            self.assertEqual((bytes(slot), slot.tag), (b"kept", 0))
        self.assertEqual(self.stat("in_use"), 2)

    def test_a_broadcast_drops_for_a_slow_subscriber(self):
        every = self.observer.receiver("all", mode="broadcast", depth=2)
        latest = self.observer.receiver("all", depth=1, when_full="drop_oldest")
        sender = self.client.sender("all")
        sender.send(self.filled(b"old"))
        sender.send(self.filled(b"new"))
        self.assertEqual((bytes(latest.recv()), latest.dropped), (b"new", 1))
        self.assertEqual(bytes(every.recv()), b"old")
        self.assert_read_only(every.recv())
        self.assert_clean()

    def test_received_slots_are_no_leak_at_a_close(self):
        slot = self.client.claim(self.filled(b"x").offer())
        self.client.close()
        self.assertFalse(slot.held)
        self.assert_clean()


class Brokered(Direct):
    mode = "brokered"
