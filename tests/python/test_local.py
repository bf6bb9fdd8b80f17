"""Tests local() and connect_or_local(), which start daemons of their own."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy
import poolclient
from support import TIMEOUT, line, wait_until


def report_socket(pipe):
    with poolclient.connect() as client:
        pipe.send((os.environ["POOLD_SOCKET"], client.stats()["daemon"]["pid"]))


def processes_of(client):
    """Returns the pids of poolctl and of the daemon."""
    return int(client._socket.split("/")[2]), client.stats()["daemon"]["pid"]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class Local(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        self.absent = os.path.join(self.folder, "absent")
        self.enterContext(mock.patch.dict(os.environ, TMPDIR=self.folder, POOLD_SOCKET=self.absent))

    def python(self, program):
        child = self.enterContext(subprocess.Popen(
            [sys.executable, "-W", "error", "-c", "import poolclient\n" + program], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            start_new_session=True))
        self.addCleanup(child.kill)
        return child

    def test_a_forked_worker_does_not_warn_of_its_parents_daemon(self):
        child = self.python("import gc, multiprocessing\n"
                            "forking = multiprocessing.get_context('fork')\n"
                            "poolclient.connect_or_local().close()\n"
                            "forking.Process(target=gc.collect).start()")
        self.assertEqual(child.communicate(), ("", ""))

    def test_it_passes_an_array_of_any_size_and_leaves_nothing(self):
        descriptors = os.listdir("/proc/self/fd")
        with poolclient.local(on_leak="raise") as client:
            pids = processes_of(client)
            with client.receiver("c") as receiver, poolclient.connect() as other:
                other.sender("c").send_array(numpy.full((2048, 2048), 3, "float32"))
                self.assertEqual(receiver.recv_array(TIMEOUT)[-1, -1], 3)
        self.assertEqual([pid for pid in pids if os.path.exists(f"/proc/{pid}")], [])
        self.assertEqual(os.listdir(self.folder), [])
        self.assertLessEqual(len(os.listdir("/proc/self/fd")), len(descriptors))
        self.assertEqual(os.environ["POOLD_SOCKET"], self.absent)

    def test_a_view_outlives_the_daemon(self):
        with poolclient.local(on_leak="raise") as client:
            receiver = client.receiver("c")
            client.sender("c").send_array(numpy.arange(100_000))
            array = receiver.recv_array(TIMEOUT)
        self.assertEqual(array[-1], 99_999)

    def test_children_find_the_present_one_with_any_start_method(self):
        for method in ("fork", "spawn", "forkserver", "forkserver"):
            context = multiprocessing.get_context(method)
            with poolclient.local() as client:
                ours, theirs = context.Pipe()
                child = context.Process(target=report_socket, args=(theirs,))
                child.start()
                child.join(TIMEOUT)
                self.assertEqual(child.exitcode, 0)
                self.assertEqual(ours.recv(), (client._socket, processes_of(client)[1]))

    def test_a_forked_child_does_not_end_it(self):
        with poolclient.local() as client:
            child = multiprocessing.get_context("fork").Process(target=client.close)
            child.start()
            child.join(TIMEOUT)
            self.assertEqual(child.exitcode, 0)
            poolclient.connect().close()

    def test_it_outlives_the_thread_that_started_it(self):
        clients = []
        thread = threading.Thread(target=lambda: clients.append(poolclient.local()))
        thread.start()
        thread.join()
        wait_until(lambda: not os.path.exists(f"/proc/self/task/{thread.native_id}"))
        with clients[0] as client:
            for _ in range(20):
                poolclient.connect().close()
            self.assertFalse(any(map(has_ended, processes_of(client))))

    def test_they_close_in_any_order(self):
        first, second, third = (poolclient.local() for _ in range(3))
        second.close()
        self.assertEqual(os.environ["POOLD_SOCKET"], third._socket)
        third.close()
        self.assertEqual(os.environ["POOLD_SOCKET"], first._socket)
        first.close()
        first.close()
        self.assertEqual(os.environ["POOLD_SOCKET"], self.absent)

    def test_nothing_is_left_whoever_is_killed(self):
        for victim in ("owner", "group", "all"):
            child = self.python("import os, sys\nclient = poolclient.local()\n"
                                "print(client._socket.split('/')[2],"
                                " client.stats()['daemon']['pid'], flush=True)\n"
                                "os.fork()\nsys.stdin.read()\nos._exit(0)")
            pids = [int(word) for word in child.stdout.readline().split()]
            self.assertEqual(len(pids), 2)
            if victim == "all":
                os.kill(pids[0], signal.SIGKILL)
            (os.killpg if victim == "group" else os.kill)(child.pid, signal.SIGKILL)
            wait_until(lambda: all(map(has_ended, pids)))
            self.assertEqual(os.listdir(self.folder), [])

    def test_it_lasts_until_the_children_are_joined_at_exit(self):
        child = self.python("""
import multiprocessing, os
def work():
    os.read(reader, 1)
    print(poolclient.connect().stats()["daemon"]["pid"])
reader, writer = os.pipe()
poolclient.local()
multiprocessing.get_context("fork").Process(target=work).start()
multiprocessing.util.Finalize(None, os.write, (writer, b"x"), exitpriority=0)""")
        output, errors = child.communicate(timeout=TIMEOUT)
        self.assertEqual(errors, "")
        self.assertFalse(os.path.exists(f"/proc/{int(output)}"))

    def test_the_budget_is_kept(self):
        with poolclient.local("8M") as client, client.acquire(4 << 20):
            self.assertRaisesRegex(poolclient.ExhaustedError, "memory_budget",
                                   client.acquire, 4 << 20, 0)
            self.assertRaisesRegex(poolclient.ExhaustedError, "even one", client.acquire, 9 << 20)

    def test_leaks_are_reported_with_their_line(self):
        with self.assertRaises(poolclient.LeakError) as caught:
            with poolclient.local(on_leak="raise") as client, client.acquire(1) as slot:
                slot.offer()
        self.assertIn(line(-1), str(caught.exception))
        with self.assertWarnsRegex(RuntimeWarning, "found 1"), self.assertRaises(KeyError):
            with poolclient.local(on_leak="raise") as client, client.acquire(1) as slot:
                raise KeyError(slot.offer())
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            with poolclient.local() as client, client.acquire(1) as slot:
                slot.offer()

    def test_a_slot_that_is_still_held_is_a_leak(self):
        with warnings.catch_warnings(), self.assertRaisesRegex(poolclient.LeakError, line(3)):
            warnings.simplefilter("ignore", ResourceWarning)
            with poolclient.local(on_leak="raise") as client:
                slot = client.acquire(1)
        del slot

    def test_a_killed_daemon_is_not_called_clean(self):
        with self.assertRaisesRegex(poolclient.LeakError, "signal 9"):
            with poolclient.local(on_leak="raise") as client:
                pids = processes_of(client)
                os.kill(pids[1], signal.SIGKILL)
                wait_until(lambda: has_ended(pids[0]))

    def test_a_bad_start_says_why_and_leaves_nothing(self):
        children = Path(f"/proc/self/task/{os.getpid()}/children")
        before = children.read_text()
        config = Path(self.folder, "poold.conf")
        config.write_text("[pool p]\nslotsize = 1")
        self.assertRaisesRegex(ConnectionError, 'poold.conf:2: unknown key "slotsize"',
                               poolclient.local, config=config)
        self.assertRaisesRegex(ValueError, "memory_budget", poolclient.local, "lots")
        self.assertRaisesRegex(ValueError, "on_leak", poolclient.local, on_leak=True)
        self.assertEqual(children.read_text(), before)
        self.assertEqual(os.listdir(self.folder), ["poold.conf"])
        self.assertEqual(os.environ["POOLD_SOCKET"], self.absent)

    def test_libraries_share_the_daemon_that_is_found_or_else_one_of_their_own(self):
        child = self.python("""
def pid():
    with poolclient.connect_or_local() as client:
        return client.stats()["daemon"]["pid"]
shared = pid()
with poolclient.local() as client:
    print(pid() == client.stats()["daemon"]["pid"] != shared)
print(pid() == shared)
poolclient.connect()""")
        output, errors = child.communicate(timeout=TIMEOUT)
        self.assertEqual(output, "True\nTrue\n")
        self.assertRegex(errors, r"no daemon at .*absent(.|\n)*poolclient\.local\(\)")
