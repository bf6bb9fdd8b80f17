"""Tests what differs between Pythons. `make python-matrix` runs the suites on several."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import poolclient
from support import TIMEOUT, DaemonTestCase


class Interpreter(DaemonTestCase):
    def test_calls_leave_the_counts_of_none_true_and_false_alone(self):
        if sys.version_info >= (3, 12):
            self.skipTest("they are immortal in this Python")
        sender, receiver = self.client.sender("out"), self.client.receiver("out")

        def counts_after(rounds):
            for _ in range(rounds):
                sender.send_array(numpy.ones(1), self.pool)
                with receiver.recv() as slot:
                    with slot.array() as array:
                        array += slot.held + slot.read_only
                    sender.send_many([slot])
                receiver.recv().release()
            return numpy.array([sys.getrefcount(each) for each in (None, True, False)])

        before = counts_after(10)
        self.assertLess(abs(counts_after(500) - before).max(), 250)

    def test_importing_does_not_turn_the_gil_on(self):
        if not sysconfig.get_config_var("Py_GIL_DISABLED"):
            self.skipTest("it needs a free-threaded Python")
        child = self.python("import sys, poolclient; print(sys._is_gil_enabled())")
        self.assertEqual(child.communicate(), ("False\n", ""))

    def test_threads_race_to_view_and_to_end_one_slot(self):
        sender, receiver = self.client.sender("out"), self.client.receiver("out")
        barrier = threading.Barrier(4, timeout=TIMEOUT)
        slots = []

        def race(number):
            for _ in range(100):
                if number == 0:
                    slots.append(self.pool.acquire(TIMEOUT))
                barrier.wait()
                slot = slots[-1]
                try:
                    for _ in range(100):
                        slot.buf[number] = number
                    sender.send(slot)
                    receiver.recv(TIMEOUT).release()
                except (poolclient.ViewError, poolclient.ClosedError, poolclient.BusyError):
                    pass
                barrier.wait()
                slot.__exit__()

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(race, range(4)))
        self.assert_clean()

    def test_views_that_threads_make_at_once_are_all_counted(self):
        with self.pool.acquire() as slot, ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda _: all(slot.buf for _ in range(150_000)), range(4)))
        self.assert_clean()
