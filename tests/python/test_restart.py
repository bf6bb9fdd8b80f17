"""Tests clients across a restart of a supervised daemon, and across a cold start."""

import asyncio
import contextlib
import fcntl
import os
import signal
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import poolclient
from support import TIMEOUT, DaemonTestCase, line, wait_until


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "X"


def has_unread_request():
    """In one of this process's sockets."""
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if fd > 2 and any(fcntl.ioctl(fd, termios.TIOCOUTQ, bytes(4))):
                return True
    return False


class Direct(DaemonTestCase):
    options = ("--supervise",)

    def kill_daemon(self):
        pid = self.observer.request("ping")["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.observer.request("ping")["pid"] != pid)

    def test_other_threads_run_while_a_send_to_a_history_waits_for_the_daemon(self):
        creator = self.observer.sender("kept", mode="broadcast", history=1)
        sender, slot = self.client.sender(creator.name, mode="broadcast"), self.pool.acquire()
        pid = self.observer.request("ping")["pid"]
        os.kill(pid, signal.SIGSTOP)
        with ThreadPoolExecutor(1) as threads:
            try:
                wait_until(lambda: state_of(pid) == "T")
                gives_up_at = time.monotonic() + TIMEOUT  # the request, which frees the GIL too
                sending = threads.submit(sender.send, slot, tag=7)
                wait_until(has_unread_request)
                self.assertLess(time.monotonic(), gives_up_at)
            finally:
                os.kill(pid, signal.SIGCONT)
            sending.result()
        self.assertEqual(self.client.latest("kept").tag, 7)

    def test_slots_views_tickets_and_queues_survive(self):
        slot, site = self.pool.acquire(), line()
        view = memoryview(slot)
        view[:4] = b"kept"
        ticket = self.pool.acquire().offer(tag=5)
        self.client.sender("line").send(self.pool.acquire(), tag=6)
        self.kill_daemon()
        self.assertEqual(view[:4], b"kept")
        self.assertIn(site, self.sites_held())
        with self.client.claim(ticket) as claimed, self.client.receiver("line").recv(0) as sent:
            self.assertEqual((claimed.tag, sent.tag), (5, 6))
        view.release()
        slot.release()
        self.assert_clean()

    def test_a_thread_waits_on(self):
        single = self.client.pool("single")
        with ThreadPoolExecutor(1) as threads:
            with single.acquire():
                waiting = threads.submit(single.acquire, TIMEOUT)
                wait_until(lambda: self.stat("waiters", "single"))
                self.kill_daemon()
            waiting.result().release()
        self.assert_clean()

    def test_tasks_wait_on(self):
        single = self.client.pool("single")
        sender, receiver = self.client.sender("line"), self.client.receiver("line")

        async def main():
            held = single.acquire()
            acquiring = asyncio.create_task(single.acquire_async(TIMEOUT))
            receiving = asyncio.create_task(receiver.recv_async(TIMEOUT))
            await asyncio.to_thread(wait_until, lambda: self.stat("waiters", "single"))
            await asyncio.to_thread(self.kill_daemon)
            sender.send(held)
            (await receiving).release()
            (await acquiring).release()

        asyncio.run(main())
        self.assert_clean()

    def test_a_line_of_tasks_gives_up_on_the_daemon_together(self):
        single = self.enterContext(poolclient.connect(request_timeout=0.2)).pool("single")

        async def main():
            tasks = [asyncio.create_task(single.acquire_async()) for _ in range(1000)]
            await asyncio.to_thread(wait_until, lambda: self.stat("waiters", "single"))
            self.stop_daemon()
            return await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), TIMEOUT)

        with contextlib.suppress(poolclient.DisconnectedError), single.acquire():
            errors = asyncio.run(main())
        self.assertEqual(set(map(type, errors)), {poolclient.DisconnectedError})
        self.start_daemon()  # or closing the other clients would wait for it

    def test_a_cold_start_raises_and_leaves_views_valid(self):
        slot = self.pool.acquire()
        with memoryview(slot) as view:
            view[:3] = b"old"
            self.stop_daemon()
            self.start_daemon()
            self.connect("new")
            self.assertRaises(poolclient.RestartedError, self.client.stats)
            self.assertRaises(poolclient.RestartedError, self.pool.acquire)
            self.assertEqual(view[:3], b"old")
        if self.pool.direct:
            slot.release()
        else:
            self.assertRaises(poolclient.RestartedError, slot.release)

    def test_what_a_cold_start_refuses_leaves_the_slot_held(self):
        sender, slot = self.client.sender("line"), self.pool.acquire()
        slot.buf[:3] = b"old"
        self.stop_daemon()
        self.start_daemon()
        self.connect("new")
        if self.pool.direct:  # otherwise the send is the first to meet the new daemon
            self.assertRaises(poolclient.RestartedError, self.client.stats)
        for call in (lambda: sender.send(slot), slot.offer, lambda: slot.share(1)):
            self.assertRaises(poolclient.RestartedError, call)
            self.assertEqual(slot.buf[:3], b"old")
        with contextlib.suppress(poolclient.RestartedError):
            slot.release()


class Brokered(Direct):
    mode = "brokered"

    def test_a_slot_that_was_in_flight_at_a_cold_start_is_gone(self):
        sender, slot = self.client.sender("line"), self.pool.acquire()
        pid = self.observer.request("ping")["pid"]
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: state_of(pid) == "T")
        with ThreadPoolExecutor(1) as threads:
            sending = threads.submit(sender.send, slot)
            wait_until(has_unread_request)
            self.daemon.kill()  # the supervisor, which the daemon goes with
            self.daemon.wait()
            wait_until(lambda: state_of(pid) in "ZX")
            self.start_daemon()
            self.assertRaisesRegex(poolclient.DisconnectedError, "may have moved", sending.result)
        self.assertFalse(slot.held)
        self.assertRaises(poolclient.RestartedError, self.client.stats)
