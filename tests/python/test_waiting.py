"""Tests waiting with threads, with signals, and under asyncio."""

import _thread
import asyncio
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import poolclient
from support import TIMEOUT, DaemonTestCase, line, wait_until

MANY_TASKS = 600  # more than the daemon lets wait, or the kernel lets a loop watch


def is_asleep(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0] == "S"


class Direct(DaemonTestCase):
    def setUp(self):
        super().setUp()
        self.single = self.client.pool("single")
        self.sender = self.client.sender("out", depth=1)
        self.receiver = self.client.receiver("out")
        self.threads = self.enterContext(ThreadPoolExecutor(4))

    def await_waiter(self):
        wait_until(lambda: self.stat("waiters", "single"))

    def test_other_threads_run_during_a_wait_which_is_no_event(self):
        with self.single.acquire():
            waiting = self.threads.submit(self.single.acquire, TIMEOUT)
            self.await_waiter()
        receiving = self.threads.submit(self.receiver.recv, TIMEOUT)
        self.sender.send(waiting.result(), tag=3)
        with receiving.result() as slot:
            self.assertEqual(slot.tag, 3)
        self.assert_clean()

    def test_a_slot_cannot_be_touched_while_a_send_waits(self):
        self.sender.send(self.pool.acquire())
        slot = self.pool.acquire()
        sending = self.threads.submit(self.sender.send, slot, timeout=TIMEOUT)
        wait_until(lambda: not slot.held)
        self.assertRaises(poolclient.BusyError, memoryview, slot)
        self.assertRaises(poolclient.BusyError, slot.offer)
        slot.release()
        self.sender.close()
        self.assertRaises(poolclient.ClosedError, sending.result)
        self.receiver.recv().release()
        self.assert_clean()

    def test_closing_the_client_ends_a_receive(self):
        receiving = self.threads.submit(self.receiver.recv)
        wait_until(receiving.running)
        self.client.close()
        self.assertRaises(poolclient.ClosedError, receiving.result, TIMEOUT)
        wait_until(lambda: not self.is_connected("subject"))

    def test_closing_ends_a_blocked_acquire_and_no_other(self):
        sibling = self.client.pool("single")
        with self.single.acquire():
            doomed = self.threads.submit(sibling.acquire)
            self.await_waiter()
            spared = self.threads.submit(self.single.acquire)
            wait_until(lambda: self.stat("waiters", "single") == 2)
            sibling.close()
            self.assertRaises(poolclient.ClosedError, doomed.result, TIMEOUT)
        spared.result(TIMEOUT).release()
        with self.observer.pool("single").acquire():
            doomed = self.threads.submit(self.single.acquire)
            self.await_waiter()
            self.client.close()
            self.assertRaises(poolclient.ClosedError, doomed.result, TIMEOUT)
            wait_until(lambda: not self.is_connected("subject"))
        self.assert_clean()

    def test_an_interrupt_ends_waits_until_the_resume(self):
        with self.single.acquire():
            acquiring = self.threads.submit(self.single.acquire)
            receiving = self.threads.submit(self.receiver.recv)
            self.await_waiter()
            for each in self.single, self.sender, self.receiver:
                each.interrupt()
            self.assertRaises(poolclient.AbortedError, acquiring.result, TIMEOUT)
            self.assertRaises(poolclient.AbortedError, receiving.result, TIMEOUT)
        self.assertRaises(poolclient.AbortedError, self.single.acquire)
        self.assertRaises(poolclient.AbortedError, self.single.acquire_many, 1)
        slot = self.single.acquire(0)
        self.assertRaises(poolclient.AbortedError, self.sender.send, slot)
        self.assertRaises(poolclient.AbortedError, self.sender.send_many, [slot])
        self.sender.send(slot, timeout=0)
        self.assertRaises(poolclient.AbortedError, self.receiver.recv_many, 1)
        self.assertTrue(self.receiver.interrupted)
        self.receiver.resume()
        self.single.resume()
        self.receiver.recv().release()
        self.single.acquire().release()
        self.assert_clean()

    def test_an_interrupt_or_a_close_ends_a_task_that_waits(self):
        async def end(wait, how, error):
            task = asyncio.create_task(wait)
            await asyncio.sleep(0)
            how()
            with self.assertRaises(error):
                await asyncio.wait_for(task, TIMEOUT)

        with self.single.acquire():
            aborted = poolclient.AbortedError
            asyncio.run(end(self.receiver.recv_async(), self.receiver.interrupt, aborted))
            asyncio.run(end(self.single.acquire_async(), self.single.interrupt, aborted))
            self.single.resume()
            asyncio.run(end(self.single.acquire_async(), self.single.close, poolclient.ClosedError))
        self.assert_clean()

    def test_threads_share_everything(self):
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-5)

        def produce(tags):
            for tag in tags:
                self.sender.send_array([tag], self.pool, tag, TIMEOUT)

        def consume():
            return [self.receiver.recv_array(TIMEOUT)[0] for _ in range(100)]

        jobs = [self.threads.submit(consume), self.threads.submit(consume),
                self.threads.submit(produce, range(100)),
                self.threads.submit(produce, range(100, 200))]
        self.assertCountEqual(jobs[0].result() + jobs[1].result(), range(200))
        self.assert_clean()

    def under_signals(self, handler, wait):
        """Signals keep coming, so that one finds the wait asleep."""
        stop, main = threading.Event(), threading.get_ident()

        def pester():
            while not stop.wait(0.01):
                signal.pthread_kill(main, signal.SIGUSR1)

        signal.signal(signal.SIGUSR1, handler)
        pestering = self.threads.submit(pester)
        try:
            return wait()
        finally:
            stop.set()
            pestering.result()

    def test_a_handler_that_raises_ends_each_kind_of_wait(self):
        self.sender.send(self.pool.acquire())
        empty = self.client.receiver("empty")
        with self.single.acquire() as slot:
            for wait in (lambda: self.single.acquire(), lambda: empty.recv(),
                         lambda: self.sender.send(slot)):
                def interrupt(_, frame):
                    if frame.f_code is wait.__code__:
                        raise KeyboardInterrupt
                self.assertRaises(KeyboardInterrupt, self.under_signals, interrupt, wait)
            self.assertTrue(slot.held)
        self.receiver.recv().release()
        self.assert_clean()

    def test_a_wait_outlasts_other_handlers_and_keeps_its_deadline(self):
        with self.single.acquire():
            self.assertRaises(poolclient.ExhaustedError, self.under_signals, lambda *_: None,
                              lambda: self.single.acquire(0.05))

    def unnoticed(self, handler, is_waiting, wait):
        """One signal, which interrupts no system call, as when it reaches another thread."""
        signal.signal(signal.SIGUSR1, handler)
        signalling = self.threads.submit(
            lambda: wait_until(is_waiting) or _thread.interrupt_main(signal.SIGUSR1))
        began = time.monotonic()
        try:
            try:
                return wait()
            finally:
                signalling.result()  # a handler that the wait has not run raises in here
        finally:
            self.assertLess(time.monotonic() - began, TIMEOUT / 2)

    def test_a_signal_that_interrupts_nothing_ends_each_kind_of_wait(self):
        template = self.client.define_template("page", b"x", pool="single")
        sized = [self.client.acquire(5000) for _ in range(4)]
        with self.single.acquire():
            for pool, wait in (("single", lambda: self.single.acquire(TIMEOUT)),
                               ("single", lambda: template.acquire(TIMEOUT)),
                               ("sized", lambda: self.client.acquire(5000, TIMEOUT))):
                self.assertRaises(KeyboardInterrupt, self.unnoticed, signal.default_int_handler,
                                  lambda: self.stat("waiters", pool), wait)
                wait_until(lambda: not self.stat("waiters", pool))
        for slot in sized:
            slot.release()
        self.assert_clean()

    def test_a_signal_that_interrupts_nothing_ends_a_drain_and_a_wait_to_connect(self):
        def is_in(function):
            return sys._current_frames()[threading.main_thread().ident].f_code is function.__code__

        self.assertRaises(KeyboardInterrupt, self.unnoticed, signal.default_int_handler,
                          lambda: is_in(poolclient.Client._reopen),
                          lambda: poolclient.connect(self.socket + "2", wait=TIMEOUT))
        with self.single.acquire():
            self.assertRaises(KeyboardInterrupt, self.unnoticed, signal.default_int_handler,
                              lambda: is_in(poolclient.Client.request),
                              lambda: self.client.request("destroy", pool="single", drain=True,
                                                          timeout_ms=TIMEOUT * 1000))

    def test_a_handler_may_use_the_client_and_the_wait_keeps_its_place(self):
        held, later = self.single.acquire(), []

        def handler(*_):
            if not self.single.direct:  # a direct pool's waiters have no order
                later.append(self.threads.submit(self.observer.pool("single").acquire, TIMEOUT))
                wait_until(lambda: self.stat("waiters", "single") == 2)
            held.release()

        self.unnoticed(handler, lambda: self.stat("waiters", "single"),
                       lambda: self.single.acquire(TIMEOUT)).release()
        for waiting in later:
            waiting.result().release()
        self.assertEqual(self.stat("failures", "single"), 0)
        self.assert_clean()

    def test_a_handler_may_fork(self):
        with self.single.acquire():
            child = self.python("import os, poolclient, signal\n"
                                "def split(*_):\n"
                                "    if os.fork():\n"
                                "        print(os.wait()[1], flush=True)\n"
                                "signal.signal(signal.SIGUSR1, split)\n"
                                "try:\n"
                                "    poolclient.connect().pool('single').acquire().release()\n"
                                "except poolclient.ForkedError:\n"
                                "    print('forked')")
            self.await_waiter()
            child.send_signal(signal.SIGUSR1)
            self.assertEqual([child.stdout.readline() for _ in range(2)], ["forked\n", "0\n"])
        self.assertEqual(child.wait(TIMEOUT), 0)

    def test_a_handlers_child_may_use_what_was_being_waited_on(self):
        program = ("import os, poolclient, signal\n"
                   "client = poolclient.connect(name='splitter')\n"
                   "pool, receiver = client.pool('single'), client.receiver('other')\n"
                   "def use():\n"
                   "    pool.try_acquire(), receiver.dropped, client.id\n"
                   "def split(*_):\n"
                   "    print(os.wait()[1] if os.fork() else use(), flush=True)\n"
                   "signal.signal(signal.SIGUSR1, split)\n"
                   "try:\n"
                   "    print('waiting', flush=True)\n"
                   "    {}\n"
                   "except poolclient.ForkedError:\n"
                   "    use()\n"
                   "    receiver.close(), pool.close(), client.close()\n"
                   "    print(sum('socket' in os.readlink(each) for each in os.scandir("
                   "'/proc/self/fd') if int(each.name) > 2))")
        for wait in "pool.acquire()", "receiver.recv()":
            with self.subTest(wait), self.single.acquire():
                child = self.python(program.format(wait))
                self.assertEqual(child.stdout.readline(), "waiting\n")
                wait_until(lambda: is_asleep(child.pid))
                child.send_signal(signal.SIGUSR1)
                self.assertEqual([child.stdout.readline() for _ in range(3)],
                                 ["None\n", "0\n", "0\n"])
                child.kill()

    def test_ctrl_c(self):
        with self.single.acquire():
            child = self.python("import poolclient, signal\n"
                                "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
                                "poolclient.connect().pool('single').acquire()")
            self.await_waiter()
            child.send_signal(signal.SIGINT)
            self.assertIn("KeyboardInterrupt", child.communicate(timeout=TIMEOUT)[1])

    def test_await_a_slot(self):
        async def main():
            with await self.single.acquire_async():
                task, site = asyncio.create_task(self.single.acquire_async(TIMEOUT)), line()
                await asyncio.to_thread(self.await_waiter)
                self.assertFalse(task.done())
            with await task:
                self.assertEqual(self.sites_held("single"), [site])
                self.assertEqual(self.events("exhausted"), [])
                with self.assertRaises(poolclient.ExhaustedError):
                    await self.single.acquire_async(0.01)
        asyncio.run(main())

    def test_cancelled_waits_take_nothing_and_leave_no_descriptor(self):
        async def wait_and_cancel():
            with self.single.acquire():
                tasks = [asyncio.create_task(self.single.acquire_async()),
                         asyncio.create_task(self.receiver.recv_async())]
                await asyncio.to_thread(self.await_waiter)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            wait_until(lambda: not self.stat("waiters", "single"))
            return os.listdir("/proc/self/fd")

        async def main():
            first = await wait_and_cancel()  # makes those that the client and the channel keep
            self.assertEqual(await wait_and_cancel(), first)
        asyncio.run(main())
        self.assert_clean()

    def test_many_tasks_are_served_in_order(self):
        async def take(number, served):
            with await self.single.acquire_async(TIMEOUT):
                served.append(number)
                await asyncio.sleep(0)

        async def main():
            served = []
            with self.single.acquire():
                tasks = [asyncio.create_task(take(number, served)) for number in range(MANY_TASKS)]
                await asyncio.to_thread(self.await_waiter)
                for task in tasks[::3]:
                    task.cancel()
            await asyncio.gather(*tasks[1::3], *tasks[2::3])
            self.assertEqual(served, [number for number in range(MANY_TASKS) if number % 3])
        asyncio.run(main())
        self.assert_clean()

    def test_many_tasks_on_a_channel_are_served_in_order(self):
        sender, receiver = self.client.sender("deep"), self.client.receiver("deep")

        async def receive():
            with await receiver.recv_async(TIMEOUT) as slot:
                return slot.tag

        async def main():
            receiving = asyncio.gather(*(receive() for _ in range(MANY_TASKS)))
            await asyncio.sleep(0)  # each of them begins to wait
            for tag in range(MANY_TASKS):
                await sender.send_async(await self.pool.acquire_async(TIMEOUT), tag=tag)
            self.assertEqual(await receiving, list(range(MANY_TASKS)))
        asyncio.run(main())
        self.assert_clean()

    def test_many_tasks_time_out_behind_a_task_that_waits_on(self):
        async def outcomes(wait, timeout):
            first = asyncio.create_task(wait())
            errors = await asyncio.gather(*(wait(timeout) for _ in range(MANY_TASKS)),
                                          return_exceptions=True)
            self.assertTrue(first.cancel())
            return set(map(type, errors))

        with self.single.acquire():
            self.assertEqual(asyncio.run(outcomes(self.single.acquire_async, 0.02)),
                             {poolclient.ExhaustedError})
        self.assertEqual(self.stat("failures", "single"), MANY_TASKS)
        self.assertEqual(asyncio.run(outcomes(self.receiver.recv_async, 0.02)),
                         {poolclient.TimeoutError})

    def test_tasks_with_no_time_to_wait_still_make_a_pool_grow(self):
        sized = self.client.pool("sized")

        async def main():
            for slot in await asyncio.gather(*(sized.acquire_async(0) for _ in range(4))):
                slot.release()
        asyncio.run(main())
        self.assert_clean()

    def test_tasks_wait_on_many_receivers(self):
        async def main():
            waits = (self.client.receiver("out").recv_async(0.02) for _ in range(120))
            return await asyncio.gather(*waits, return_exceptions=True)
        self.assertEqual(set(map(type, asyncio.run(main()))), {poolclient.TimeoutError})

    def test_tasks_pass_slots_through_a_full_channel(self):
        receiver = self.observer.receiver("out", report_no_sender=True)

        async def produce():
            with self.sender:
                for tag in range(12):
                    await self.sender.send_async(await self.pool.acquire_async(), tag=tag)

        async def consume():
            return [slot.tag async for slot in receiver]

        async def main():
            with self.assertRaises(TimeoutError):
                await receiver.recv_async(0.01)
            first, second, _ = await asyncio.gather(consume(), consume(), produce())
            self.assertCountEqual(first + second, range(12))
        asyncio.run(asyncio.wait_for(main(), TIMEOUT))
        self.assert_clean()


class WithoutTheDaemon(DaemonTestCase):
    def test_tasks_take_slots_that_come_back_while_it_is_stopped(self):
        single = self.client.pool("single")

        async def take():
            (await single.acquire_async()).release()

        async def main():
            with single.acquire():
                tasks = [asyncio.create_task(take()) for _ in range(3)]
                await asyncio.to_thread(wait_until, lambda: self.stat("waiters", "single"))
                self.daemon.send_signal(signal.SIGSTOP)
                self.addCleanup(self.daemon.send_signal, signal.SIGCONT)
                os.waitid(os.P_PID, self.daemon.pid, os.WSTOPPED | os.WNOWAIT)
            await asyncio.gather(*tasks)
        asyncio.run(asyncio.wait_for(main(), TIMEOUT))
        self.daemon.send_signal(signal.SIGCONT)
        self.client.request("ping")
        self.assert_clean()


class Brokered(Direct):
    mode = "brokered"
