"""Tests refs, in one process and through multiprocessing and concurrent.futures."""

import concurrent.futures
import gc
import multiprocessing
import pickle
import signal
import sysconfig

import numpy
import poolclient
from support import TIMEOUT, DaemonTestCase, wait_until

FORK = multiprocessing.get_context("fork")


def total(ref):
    return int(ref.get().sum())


def make(number):
    with poolclient.connect() as client:
        return client.put(numpy.full(1000, number))


def send_total_when_told(refs, connection):
    connection.recv()
    connection.send(total(refs["ref"][0]))


def read_and_linger(ref, connection):
    view = ref.get()
    connection.send(int(view.sum()))
    signal.pause()


class Pause:
    """Whoever unpickles this gets no further."""

    def __reduce__(self):
        return signal.pause, ()


class Direct(DaemonTestCase):
    def setUp(self):
        super().setUp()
        for pool in ("frames", "single", "video"):
            self.observer.request("set", pool=pool, settings={"size_class": "no"})
        self.observer.request("set", pool="sized", settings={"offer_ttl": "1ms", "max_slots": "16"})

    def put(self, number=1):
        return self.client.put(numpy.full(1000, number))

    def in_use(self):
        return self.stat("in_use", "sized")

    def assert_all_back(self):
        def is_back():
            if sysconfig.get_config_var("Py_GIL_DISABLED"):
                gc.collect()  # which frees what a sleeping thread made, and another dropped
            return not self.in_use()
        wait_until(is_back)
        self.assert_clean()

    def start(self, target, *arguments, context=FORK):
        process = context.Process(target=target, args=arguments)
        process.start()
        self.addCleanup(process.join)
        self.addCleanup(process.kill)
        return process

    def await_check_of_tickets(self):
        """Returns once the daemon has ended a ticket that was made after all present ones."""
        with self.connect("brief") as brief:
            keeper = brief.keeper()
        before = self.in_use()
        self.client.acquire(1).offer(keeper=keeper)
        wait_until(lambda: self.in_use() <= before)

    def test_get_gives_read_only_views_until_the_last_ref_and_view_have_gone(self):
        ref = self.client.put({"name": "n", "array": numpy.arange(1000)})
        pickled = pickle.dumps(ref)
        self.assertLess(len(pickled), 200)
        twins = [pickle.loads(pickled), pickle.loads(pickled)]
        self.assertEqual({*twins}, {ref})
        first, second = ref.get(), twins[1].get()
        self.assertEqual((first["name"], first["array"].tolist()), ("n", list(range(1000))))
        self.assertTrue(numpy.shares_memory(first["array"], ref.get()["array"]))
        self.assertRaises(ValueError, second["array"].fill, 0)
        self.assertRaises(ValueError, second["array"].setflags, write=True)
        view = second["array"][5:]
        del ref, twins, first, second
        self.assertEqual((self.in_use(), view[0]), (1, 5))
        del view
        self.assert_clean()

    def test_a_ref_whose_object_has_gone_raises_and_never_gives_anothers(self):
        pickled = pickle.dumps(self.put(1))
        other = self.put(2)
        with self.assertRaisesRegex(poolclient.StaleError, "has gone"):
            pickle.loads(pickled).get()
        load, (socket, handles, tag) = other.__reduce__()
        self.assertRaises(poolclient.StaleError, load(socket, handles, tag ^ 1).get)
        del other
        self.assert_clean()

    def test_refs_are_told_apart_across_a_cold_start(self):
        old = self.put(1)
        pickled = pickle.dumps(old)
        self.stop_daemon()
        self.start_daemon()
        new = self.connect("new").put(numpy.full(1000, 2))
        self.assertEqual(total(pickle.loads(pickle.dumps(new))), 2000)
        self.assertEqual(total(old), 1000)
        self.assertRaises(poolclient.StaleError, pickle.loads(pickled).get)

    def test_an_object_may_need_several_slots_and_outlast_its_client(self):
        with self.connect("brief") as client:
            ref = client.put([numpy.full(6000, number) for number in range(3)])
        self.assertEqual(self.in_use(), 3)
        with FORK.Pool(1) as pool:
            echoed = pool.apply(list, ([ref],))[0]
        del ref
        self.assertEqual([int(array.sum()) for array in echoed.get()], [0, 6000, 12000])
        del echoed
        wait_until(lambda: not self.in_use())

    def test_large_buffers_of_any_length_and_alignment_are_copied_whole(self):
        pool = self.client.pool("large", slot_size="17M", max_slots=1)
        source = numpy.random.default_rng(0).integers(0, 256, (16 << 20) + 9000, "u1")
        for array in (source, source[3:-11], source[:2 << 20].reshape(2, -1).T):
            self.assertTrue(numpy.array_equal(self.client.put(array, pool=pool).get(), array))
        raw = memoryview(source)[1:]
        self.assertEqual(self.client.put(bytes(raw), pool=pool).get(), raw)

    def test_an_argument_is_held_after_its_sender_has_dropped_it(self):
        for method in ("fork", "spawn") if self.mode == "direct" else ("fork",):
            ours, theirs = multiprocessing.Pipe()
            child = self.start(send_total_when_told, {"ref": [self.put(3)]}, theirs,
                               context=multiprocessing.get_context(method))
            theirs.close()
            self.await_check_of_tickets()
            self.assertEqual(self.in_use(), 1)
            ours.send(None)
            self.assertEqual(ours.recv(), 3000)
            child.join()
            self.assert_all_back()

    def test_a_result_is_held_after_its_sender_has_ended(self):
        queue = FORK.Queue()
        self.start(lambda: queue.put(make(4))).join()
        self.await_check_of_tickets()
        self.assertEqual(total(queue.get(timeout=TIMEOUT)), 4000)
        with FORK.Pool(2, maxtasksperchild=1) as pool:
            refs = pool.map(make, range(6), 1)
            self.assertEqual(pool.map(total, refs, 1), [1000 * number for number in range(6)])
            pool.close()
            pool.join()
        del refs
        self.assert_all_back()

    def test_a_result_reaches_a_parent_that_is_no_client_and_ends_with_it(self):
        child = self.python(
            "import multiprocessing, poolclient, signal\n"
            "context = multiprocessing.get_context('fork')\n"
            "queue = context.SimpleQueue()\n"
            "worker = context.Process(target=lambda: [queue.put(poolclient.connect().put(word))\n"
            "                                         for word in ('read', 'unread')])\n"
            "worker.start(), worker.join()\n"
            "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
            "print('sent', flush=True), signal.sigwait([signal.SIGUSR1])\n"
            "print(queue.get().get(), flush=True), signal.pause()")
        self.assertEqual(child.stdout.readline(), "sent\n")
        self.await_check_of_tickets()
        child.send_signal(signal.SIGUSR1)
        self.assertEqual(child.stdout.readline(), "read\n")
        self.assertEqual(self.in_use(), 1)
        child.kill()
        self.assert_all_back()

    def test_idle_workers_hold_nothing_that_they_inherited(self):
        ref = self.put(5)
        with concurrent.futures.ProcessPoolExecutor(2, FORK) as executor:
            self.assertEqual(list(executor.map(total, [ref] * 4)), [5000] * 4)
            self.assertEqual(total(executor.submit(make, 6).result()), 6000)
            del ref
            self.assert_all_back()

    def test_an_inherited_ref_works_while_another_holds_the_object(self):
        refs = [self.put(7), self.put(8)]
        ours, theirs = multiprocessing.Pipe()

        def read_both():
            theirs.recv()
            self.assertRaises(poolclient.StaleError, refs[1].get)
            theirs.send(total(refs[0]))

        child = self.start(read_both)
        theirs.close()
        refs[1] = self.put(9)
        ours.send(None)
        self.assertEqual(ours.recv(), 7000)
        child.join()
        refs.clear()
        self.assert_all_back()

    def test_a_killed_reader_lets_go(self):
        ours, theirs = multiprocessing.Pipe()
        child = self.start(read_and_linger, self.put(2), theirs)
        theirs.close()
        self.assertEqual((ours.recv(), self.in_use()), (2000, 1))
        child.kill()
        wait_until(lambda: not self.in_use())

    def test_a_process_that_is_killed_before_it_has_loaded_its_arguments_lets_go(self):
        child = self.start(print, Pause(), self.put(), context=multiprocessing.get_context("spawn"))
        self.assertEqual(self.in_use(), 1)
        child.kill()
        child.join()
        self.assert_clean()

    def test_the_tasks_that_a_broken_executor_drops_let_go(self):
        with concurrent.futures.ProcessPoolExecutor(1, FORK) as executor:
            busy = executor.submit(signal.pause)
            waiting = executor.submit(total, self.put())
            wait_until(lambda: self.stat("references", "sized") == 2)
            for worker in multiprocessing.active_children():
                worker.kill()
            self.assertIsInstance(busy.exception(), concurrent.futures.BrokenExecutor)
        del executor, waiting
        self.assert_all_back()


class Brokered(Direct):
    mode = "brokered"
