"""Tests multiprocessing, pickling and fork."""

import multiprocessing
import os
import pickle
import signal

import poolclient
from support import TIMEOUT, DaemonTestCase, mapped_bytes, wait_until

FORK = multiprocessing.get_context("fork")


def reverse(client, pool, template, requests, replies, ticket):
    for source in (client.claim(ticket), requests.recv(TIMEOUT), template.acquire()):
        with source, pool.acquire() as slot:
            slot.buf[:3] = bytes(source)[2::-1]
            replies.send(slot, 3)


def offer_number(pool, number):
    with pool.acquire() as slot:
        return slot.offer(tag=number), pool.client.id


class Processes(DaemonTestCase):
    def run_process(self, context, target, *arguments):
        process = context.Process(target=target, args=arguments)
        process.start()
        self.addCleanup(process.kill)
        process.join(TIMEOUT)
        self.assertEqual(process.exitcode, 0)

    def check_worker(self, method):
        pool = self.client.pool("many", slot_size=64, slots=8)
        first, second = pool.acquire(), pool.acquire()
        first.buf[:3], second.buf[:3] = b"abc", b"def"
        self.client.sender("requests").send(second)
        self.run_process(multiprocessing.get_context(method), reverse, self.client, pool,
                         self.client.define_template("t", b"ghi", pool="many"),
                         self.client.receiver("requests"), self.client.sender("replies"),
                         first.offer())
        replies = self.client.receiver("replies")
        self.assertEqual([bytes(replies.recv(0)) for _ in range(3)], [b"cba", b"fed", b"ihg"])
        self.assert_clean()

    def test_a_forked_worker_reconnects(self):
        self.check_worker("fork")

    def test_a_spawned_worker_reconnects(self):
        del os.environ["POOLD_SOCKET"]
        self.check_worker("spawn")

    def test_a_pool_of_workers_connects_once(self):
        with FORK.Pool(1) as workers:
            later = self.connect("made after the fork").pool("frames")
            tickets, ids = zip(*workers.starmap(offer_number, [(later, n) for n in range(3)], 1))
        self.assertEqual([self.client.claim(ticket).tag for ticket in tickets], [0, 1, 2])
        self.assertEqual(len(set(ids) - {later.client.id}), 1)

    def test_a_slot_does_not_pickle(self):
        with self.pool.acquire() as slot:
            self.assertRaisesRegex(TypeError, r"slot\.offer", pickle.dumps, slot)

    def test_a_child_keeps_live_views_and_nothing_else(self):
        def child():
            self.assertEqual(arrays[0].tolist(), [1, 2, 3])
            self.run_process(FORK, lambda: self.assertEqual(arrays[0].sum(), 6))
            self.assertRaises(poolclient.ForkedError, memoryview, unviewed)
            self.assertRaises(poolclient.ForkedError, unviewed.release)
            self.client.close()
            self.assertEqual(arrays[0][2], 3)
            arrays.clear()
            self.assertEqual(mapped_bytes(), 0)

        with self.pool.put([1, 2, 3]) as slot:
            arrays = [slot.read_array()]
        with self.client.pool("single").acquire() as unviewed:
            self.run_process(FORK, child)
            self.assertEqual((self.stat("in_use"), self.stat("in_use", "single")), (1, 1))
        arrays.clear()
        self.assertGreater(mapped_bytes(), 0)
        self.run_process(FORK, lambda: self.assertEqual(mapped_bytes(), 0))
        self.assert_clean()

    def test_a_dead_parents_slot_stays_until_its_child_lets_go(self):
        parent = self.python("""if True:
            import os, poolclient, signal
            slot = poolclient.connect(name="parent").pool("frames").acquire()
            view = slot.buf
            view[:4] = b"kept"
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            if os.fork():
                os._exit(0)
            print(os.getpid(), flush=True)
            signal.sigtimedwait([signal.SIGUSR1], 60)
            print(bytes(view[:4]), flush=True)
            del view
            signal.sigtimedwait([signal.SIGUSR1], 60)""")
        child = int(parent.stdout.readline())
        self.addCleanup(os.kill, child, signal.SIGKILL)
        wait_until(lambda: "lingering" in str(self.observer.request("clients")))
        self.assertEqual(self.stat("in_use"), 1)
        os.kill(child, signal.SIGUSR1)
        self.assertEqual(parent.stdout.readline(), "b'kept'\n")
        wait_until(lambda: not self.stat("in_use"))
