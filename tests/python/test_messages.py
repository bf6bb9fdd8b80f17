"""Tests headers, empty messages, history, max_held and peers, and objects among them."""

import asyncio
import os
import select
import signal
import struct
import threading
import time
from unittest import mock

import poolclient
from poolclient import pieces
from support import TIMEOUT, DaemonTestCase, line, optional, wait_until


class ChannelTestCase(DaemonTestCase):
    def filled(self, data, pool=None):
        slot = (pool or self.pool).acquire()
        slot.size = len(data)
        slot.buf[:] = data
        return slot

    def pair(self, **options):
        return self.client.sender("c", **options), self.observer.receiver("c", **options)


class Messages(ChannelTestCase):
    def test_a_message_says_who_sent_it_and_when(self):
        sender, receiver = self.pair(timestamps=True)
        before = time.monotonic_ns()
        sender.send_message(self.filled(b"payload"), bytes(range(256)), size=3, tag=7)
        sender.send(self.filled(b"plain"))
        with receiver.recv_message(0) as message:
            self.assertIn(line(-1), self.sites_held())
            self.assertEqual((bytes(message.slot), message.header, message.tag, message.sequence),
                             (b"pay", bytes(range(256)), 7, 1))
            self.assertTrue(before <= message.sent_ns <= time.monotonic_ns())
            self.assertEqual(self.observer.sender_info(message.sender),
                             (self.client.id, os.getpid(), "subject"))
        with receiver.recv_message(0) as message:
            self.assertEqual((message.header, message.sequence), (b"", 2))
        self.assert_clean()

    def test_bad_messages_are_refused_and_leave_the_slot(self):
        sender, _ = self.pair(type="Image")
        with self.pool.acquire() as slot, self.observer.pool("frames").acquire() as foreign:
            for call, kind, text in (
                    (lambda: sender.send_message(slot, bytes(257)), poolclient.LimitError, "257"),
                    (lambda: sender.send_message(slot, "text"), TypeError, "bytes-like"),
                    (lambda: sender.send_message(b"header"), TypeError, "a slot or None"),
                    (lambda: sender.send_message(size=1), ValueError, "has no size"),
                    (lambda: sender.send_message(tag=-1), ValueError, "tag must be"),
                    (lambda: sender.send_message(foreign), ValueError, "different clients"),
                    (lambda: sender.send_object(1, header=bytes(300)), poolclient.Error, "300"),
                    (lambda: sender.call(slot), ValueError, "service"),
                    (lambda: sender.wait_for_change((1, 2)), TypeError, "6"),
                    (lambda: self.client.sender_info(2**32), ValueError, "sender's number"),
                    (lambda: self.client.sender("d", history=-1), ValueError, "history must"),
                    (lambda: self.client.receiver("d", max_held=0), ValueError, "max_held must"),
                    (lambda: self.client.sender("c", type="Pose"), poolclient.ConflictError,
                     "Image.*Pose|Pose.*Image")):
                self.assertRaisesRegex(kind, text, call)
            self.assertTrue(slot.held and foreign.held)
        self.assert_clean()

    def test_an_empty_message_comes_out_of_every_receive(self):
        optional("numpy")
        sender, receiver = self.pair()

        def empty(receive):
            sender.send_message(header=b"end", tag=9)
            return receive()

        for receive in (receiver.recv_message, receiver.recv_object_message,
                        lambda: asyncio.run(receiver.recv_message_async())):
            with empty(receive) as message:
                self.assertEqual((message.slot, message.header, message.tag, message.sent_ns),
                                 (None, b"end", 9, None))
                self.assertRaises(poolclient.EmptyError, message.read_array)
                self.assertRaises(poolclient.EmptyError, message.read_object)
        for receive in (receiver.recv, lambda: next(receiver), lambda: receiver.recv_many(4)[0],
                        lambda: asyncio.run(receiver.recv_async())):
            with empty(receive) as slot:
                self.assertEqual((bytes(slot), slot.tag), (b"", 9))
        for receive in (receiver.recv_array, receiver.recv_arrays, receiver.recv_object):
            with self.assertRaises(poolclient.EmptyError) as caught:
                empty(receive)
            self.assertEqual(caught.exception.tag, 9)
        self.assert_clean()

    def test_headers_travel_beside_arrays_and_objects(self):
        numpy = optional("numpy")
        sender, receiver = self.pair()
        sender.send_array([1, 2], header=b"one")
        sender.send_arrays({"x": [3]}, header=bytearray(b"two"))
        three = self.client.pool("three", slot_size="4K", slots=3)
        sender.send_object(numpy.arange(1000), three, timeout=TIMEOUT, header=b"assembly")
        for header, read, expected in ((b"one", lambda m: m.read_array(), [1, 2]),
                                       (b"two", lambda m: m.read_arrays()["x"], [3]),
                                       (b"assembly", lambda m: m.read_object(), [*range(1000)])):
            with receiver.recv_message(0) as message:
                self.assertEqual((message.header, read(message).tolist()), (header, expected))
        self.assert_clean()

    def test_a_kept_slot_is_taken_over_by_its_last_reader(self):
        sender, receiver = self.pair()
        with self.filled(b"abc") as kept:
            sender.send_message(kept, keep=True)
            self.assertEqual((kept.read_only, bytes(kept)), (True, b"abc"))
            slot = receiver.recv(0)
            self.assertRaises(poolclient.BusyError, slot.take_over)
            self.assertTrue(slot.read_only)
        with slot:
            with slot.buf:
                self.assertRaises(poolclient.ViewError, slot.take_over)
            slot.take_over()
            slot.buf[0] = ord("x")
            self.assertEqual(bytes(slot), b"xbc")
        self.assert_clean()

    def test_a_kept_slot_is_shared_even_if_the_send_fails(self):
        sender, receiver = self.pair(depth=1)
        sender.send_message()
        with self.filled(b"abc") as kept:
            self.assertRaises(TimeoutError, sender.send_message, kept, keep=True, timeout=0)
            self.assertEqual((kept.read_only, bytes(kept)), (True, b"abc"))
        receiver.recv_message(0)
        self.assert_clean()

    def test_the_latest_value_stays(self):
        optional("numpy")
        sender = self.client.sender("c", mode="broadcast", history=1)
        self.assertRaises(TimeoutError, self.observer.latest, "c")
        self.assertRaises(poolclient.NotFoundError, self.observer.latest, "absent")
        sender.send_message(self.filled(b"map"), b"v1")
        for _ in range(2):
            with self.observer.latest("c") as message:
                self.assertEqual((bytes(message.slot), message.header), (b"map", b"v1"))
                self.assertTrue(message.slot.read_only)
        sender.send_array([4, 5])
        self.assertEqual(self.observer.latest_array("c").tolist(), [4, 5])
        sender.send_message(header=b"none")
        self.assertRaises(poolclient.EmptyError, self.observer.latest_object, "c")
        sender.send_object({"pose": 3})
        sender.close()
        self.assertEqual(self.observer.latest_object("c"), {"pose": 3})
        self.assertEqual(self.observer.receiver("c").recv_object(TIMEOUT), {"pose": 3})

    def test_a_subscriber_at_its_cap_is_told_and_sees_the_gap(self):
        sender = self.client.sender("c", mode="broadcast")
        receiver = self.observer.receiver("c", max_held=1, depth=1)
        sender.send(self.filled(b"1"))
        with receiver.recv_message(0):
            self.assertRaises(poolclient.QuotaError, receiver.recv_message)
            sender.send(self.filled(b"2"), timeout=0)
            sender.send(self.filled(b"3"), timeout=0)
        with receiver.recv_message(0) as message:
            self.assertEqual((bytes(message.slot), message.sequence), (b"3", 3))

    def test_an_async_send_sleeps_until_there_is_room(self):
        sender, receiver = self.pair(depth=1)

        async def main():
            await sender.send_message_async(header=b"first")
            with mock.patch.object(sender, "send", wraps=sender.send) as attempts, \
                    mock.patch("poolclient.waiting._LONGEST_SLEEP", TIMEOUT * 2):
                task = asyncio.create_task(sender.send_async(self.filled(b"second")))
                self.assertFalse((await asyncio.wait([task], timeout=0.1))[0])
                self.assertEqual((await receiver.recv_message_async()).header, b"first")
                await asyncio.wait_for(task, TIMEOUT)
            self.assertLessEqual(attempts.call_count, 4)

        asyncio.run(main())
        with receiver.recv(0) as slot:
            self.assertEqual(bytes(slot), b"second")


class BrokeredMessages(Messages):
    mode = "brokered"


class Peers(ChannelTestCase):
    def test_a_close_is_told_from_a_death(self):
        sender = self.client.sender("c")
        self.assertEqual(sender.peers, (1, 0, 0, 0, 0, 0))
        self.assertRaises(TimeoutError, sender.wait_for_peer, 0.01)
        child = self.python("import poolclient; poolclient.connect().receiver('c').recv()")
        peers = sender.wait_for_peer(TIMEOUT)
        self.assertEqual(peers.receivers, 1)
        self.assertRaises(TimeoutError, sender.wait_for_change, peers, 0)
        child.kill()
        self.assertEqual(sender.wait_for_change(peers, TIMEOUT), (1, 0, 0, 0, 0, 1))
        descriptor = sender.peers_fileno()
        self.observer.receiver("c").close()
        self.assertTrue(select.select([descriptor], [], [], TIMEOUT)[0])
        wait_until(lambda: sender.peers == (1, 0, 0, 0, 1, 1))

    def test_tasks_wait_for_peers_beside_a_receive(self):
        receiver = self.client.receiver("c")

        async def main():
            receiving = asyncio.create_task(receiver.recv_message_async())
            known = receiver.peers
            tasks = [asyncio.create_task(wait) for _ in range(3) for wait in
                     (receiver.wait_for_peer_async(), receiver.wait_for_change_async(known))]
            with self.assertRaises(TimeoutError):
                await receiver.wait_for_peer_async(0.01)
            self.assertFalse(any(task.done() for task in tasks))
            sender = self.observer.sender("c")
            self.assertEqual({peers.senders for peers in await asyncio.gather(*tasks)}, {1})
            sender.send_message(tag=1)
            self.assertEqual((await receiving).tag, 1)

        with mock.patch("poolclient.waiting._LONGEST_SLEEP", TIMEOUT * 2):
            asyncio.run(asyncio.wait_for(main(), TIMEOUT))


def large(number):
    """An object that takes three slots of the pool `frames`."""
    return struct.pack("H", number) * 5000


class ObjectsInPieces(ChannelTestCase):
    def test_a_late_subscriber_skips_what_the_history_has_only_part_of(self):
        pool = self.client.pool("many", slot_size="4K", slots=16)
        sender = self.client.sender("c", mode="broadcast", history=4)
        for number in (1, 2):
            sender.send_object(large(number), pool, header=bytes([number]))
        with self.observer.receiver("c").recv_object_message(TIMEOUT) as message:
            self.assertEqual((message.header, message.read_object()), (b"\2", large(2)))
        self.assertRaisesRegex(poolclient.LimitError, "3 slots", self.observer.latest_object, "c")

    def test_an_object_may_have_more_slots_than_max_held(self):
        self.config.write_text(self.config.read_text()
                               + "[channel capped]\nmode = broadcast\nmax_held = 1\n")
        self.observer.request("reload")
        for name, max_held in (("capped", None), ("c", 1)):
            sender = self.client.sender(name, mode="broadcast")
            receiver = self.observer.receiver(name, max_held=max_held)
            for number in (1, 2):
                sender.send_object(large(number), self.pool)
                self.assertEqual(receiver.recv_object(0), large(number))
        self.assert_clean()

    def test_a_lossy_subscriber_gets_whole_objects_and_holds_up_nobody(self):
        pool = self.client.pool("three", slot_size="4K", slots=3, max_slots=3)
        sender = self.client.sender("c", mode="broadcast")
        receiver = self.observer.receiver("c", when_full="drop_oldest")
        sender.send_object(large(1), pool)
        recv = receiver.recv

        def recv_and_lose_the_rest(timeout):
            del receiver.recv
            first = recv(timeout)
            self.client.release_many(pool.acquire_many(2, TIMEOUT))
            return first

        receiver.recv = recv_and_lose_the_rest
        self.assertRaises(TimeoutError, receiver.recv_object, 0)
        for number in (2, 3):
            sender.send_object(large(number), pool, timeout=5)
        self.assertEqual(receiver.recv_object(0), large(3))
        self.assert_clean()

    def test_an_empty_message_between_pieces_loses_nothing(self):
        sender, receiver = self.pair(mode="broadcast")
        send = sender.send
        sender.send = lambda *arguments: (sender.send_message(), send(*arguments))
        sender.send_object(large(1), self.pool)
        for _ in range(3):
            self.assertRaises(poolclient.EmptyError, receiver.recv_object, 0)
        self.assertEqual(receiver.recv_object(0), large(1))

    def test_an_object_waits_in_a_queue_that_becomes_a_broadcast(self):
        sender = self.client.sender("c")
        sender.send_object(large(1), self.pool)
        receiver = self.observer.receiver("c", mode="broadcast")
        self.assertEqual(receiver.recv_object(0), large(1))
        sender.send_object(large(2), self.pool)
        self.assertEqual(receiver.recv_object(0), large(2))
        self.assert_clean()

    def test_a_history_begins_while_an_object_waits_in_the_queue(self):
        sender = self.client.sender("c")
        sender.send_object(large(1), self.pool)
        receiver = self.observer.receiver("c", mode="broadcast", history=1)
        self.assertEqual(receiver.recv_object(0), large(1))
        sender.send_object(2)
        self.assertEqual((receiver.recv_object(0), self.observer.latest_object("c")), (2, 2))

    def test_the_queue_becomes_a_broadcast_while_a_send_waits_for_room(self):
        sender = self.client.sender("c", depth=1)
        sender.send_message()
        thread = threading.Thread(target=sender.send_object, args=(large(1), self.pool))
        thread.start()
        self.addCleanup(thread.join)
        wait_until(lambda: self.stat("in_use") == 3)
        receiver = self.observer.receiver("c", mode="broadcast")
        self.assertRaises(poolclient.EmptyError, receiver.recv_object, 0)
        self.assertEqual(receiver.recv_object(TIMEOUT), large(1))

    def test_the_queue_becomes_a_broadcast_during_a_send(self):
        sender, receivers, report_of = self.client.sender("c"), [], pieces._report_of

        def report_and_subscribe(channel):
            report = report_of(channel)
            while len(receivers) < 2:
                receivers.append(self.connect("reader").receiver("c", mode="broadcast"))
            return report

        with mock.patch.object(pieces, "_report_of", report_and_subscribe):
            sender.send_object(large(1), self.pool)
        self.assertEqual([receiver.recv_object(0) for receiver in receivers], [large(1)] * 2)
        self.assert_clean()


class WriteProtection(ChannelTestCase):
    def test_a_subscriber_that_writes_through_torch_changes_nothing(self):
        optional("torch")
        sender, receiver = self.pair(mode="broadcast")
        child = self.python("import poolclient, resource, torch\n"
                            "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
                            "frame = poolclient.connect().receiver('c').recv_array()\n"
                            "tensor = torch.from_numpy(frame)\n"
                            "print(tensor.tolist(), flush=True)\n"
                            "tensor.zero_()\n"
                            "print('written')")
        while sender.peers.receivers < 2:
            self.assertIsNone(child.poll())
            time.sleep(0.01)
        sender.send_array([1, 2, 3], self.pool)
        output, errors = child.communicate()
        self.assertEqual(output, "[1, 2, 3]\n")
        self.assertEqual(child.returncode, -signal.SIGSEGV, errors)
        self.assertEqual(receiver.recv_array(0).tolist(), [1, 2, 3])


class Calls(ChannelTestCase):
    def setUp(self):
        super().setUp()
        self.caller, self.server = self.pair(mode="service")

    def serve(self, count, batch=1):
        """Echoes headers in a thread, answering each batch from its last request to its first."""
        def run():
            for _ in range(count // batch):
                for request in [self.server.recv_message(TIMEOUT) for _ in range(batch)][::-1]:
                    if request.slot:
                        request.slot.buf[:] = bytes(request.slot).upper()
                    self.server.reply(request, request.slot, request.header)

        thread = threading.Thread(target=run)
        thread.start()
        self.addCleanup(thread.join)

    def test_the_server_answers_in_the_same_slot(self):
        self.serve(1)
        slot = self.filled(b"ping")
        with self.caller.call(slot, b"h", tag=4, timeout=TIMEOUT) as reply:
            self.assertEqual((bytes(reply.slot), reply.header, reply.tag), (b"PING", b"h", 4))
        self.assertFalse(slot.held)
        self.assert_clean()

    def test_each_call_in_flight_gets_its_own_reply(self):
        calls = [self.caller.start_call(header=bytes([number])) for number in range(5)]
        self.assertRaises(TimeoutError, calls[0].result, 0.01)
        self.serve(5, 5)
        self.assertEqual([call.result(TIMEOUT).header[0] for call in calls], [*range(5)])

    def test_more_tasks_call_than_may_be_in_flight(self):
        self.serve(601, 1)
        unawaited = self.caller.start_call(header=b"aside")

        async def main():
            return await asyncio.gather(*(self.caller.call_async(header=b"%d" % number)
                                          for number in range(600)))

        with mock.patch("poolclient.waiting._LONGEST_SLEEP", TIMEOUT * 2):
            replies = asyncio.run(asyncio.wait_for(main(), TIMEOUT))
        self.assertEqual([int(reply.header) for reply in replies], [*range(600)])
        self.assertEqual(unawaited.result(0).header, b"aside")

    def test_tasks_get_replies_in_any_order(self):
        async def main():
            tasks = [asyncio.create_task(self.caller.call_async(tag=tag)) for tag in range(3)]
            requests = [await self.server.recv_message_async() for _ in tasks]
            for request in reversed(requests):
                self.assertFalse(tasks[request.tag].done())
                self.server.reply(request, tag=request.tag + 10)
                self.assertEqual((await tasks[request.tag]).tag, request.tag + 10)

        with mock.patch("poolclient.waiting._LONGEST_SLEEP", TIMEOUT * 2):
            asyncio.run(asyncio.wait_for(main(), TIMEOUT))

    def test_the_reply_to_a_call_that_has_ended_is_released(self):
        async def cancel():
            task = asyncio.create_task(self.caller.call_async(self.filled(b"a")))
            await asyncio.sleep(0)
            task.cancel()
            with self.assertRaises(TimeoutError):
                await self.caller.call_async(self.filled(b"b"), timeout=0.01)

        asyncio.run(cancel())
        self.assertRaises(TimeoutError, self.caller.call, self.filled(b"c"), timeout=0.01)
        self.caller.start_call(self.filled(b"d"))
        self.serve(5)
        self.assertEqual(self.caller.call(header=b"e", timeout=TIMEOUT).header, b"e")
        self.assertEqual(len(self.caller._calls), 0)
        self.assert_clean()

    def test_callers_learn_that_the_server_has_gone(self):
        async def main():
            tasks = [asyncio.create_task(self.caller.call_async()) for _ in range(2)]
            await self.server.recv_message_async()
            self.server.close()
            return await asyncio.gather(*tasks, return_exceptions=True)

        call = self.caller.start_call()
        errors = asyncio.run(asyncio.wait_for(main(), TIMEOUT))
        self.assertEqual([type(error) for error in errors], [poolclient.NoServerError] * 2)
        self.assertRaises(poolclient.NoServerError, call.result, TIMEOUT)
        with self.pool.acquire() as slot:
            self.assertRaises(poolclient.NoServerError, self.caller.call, slot)
            self.assertTrue(slot.held)

    def test_a_child_leaves_its_parents_call_alone(self):
        call = self.caller.start_call(header=b"parent")
        if not (child := os.fork()):
            try:
                call.cancel()
                call.result(0)
            except poolclient.ForkedError:
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.serve(1)
        self.assertEqual(call.result(TIMEOUT).header, b"parent")

    def test_a_close_ends_the_wait_for_a_reply(self):
        async def main():
            task = asyncio.create_task(self.caller.call_async())
            await self.server.recv_message_async()
            self.caller.close()
            await asyncio.wait_for(task, TIMEOUT)

        self.assertRaises(poolclient.ClosedError, asyncio.run, main())


class BrokeredCalls(Calls):
    mode = "brokered"
