"""Tests that a client which never disconnects lets go of pools and templates."""

import threading
from pathlib import Path

import poolclient
from support import DaemonTestCase, wait_until


def mappings(name):
    return Path("/proc/self/maps").read_text().count(name)


class Direct(DaemonTestCase):
    def is_unmapped_after_poll(self, receiver, name):
        self.assertRaises(poolclient.TimeoutError, receiver.recv, timeout=0)
        return not mappings(name)

    def test_pools_go_whether_they_were_closed_dropped_or_only_received_from(self):
        receiver = self.client.receiver("in")
        for number in range(30):
            with self.connect("producer") as producer:
                pool = producer.pool(f"brief{number}", slot_size=64, slots=2, mode=self.mode)
                producer.sender("in").send(pool.acquire())
                if number % 3 == 1:
                    self.client.pool(pool.name).close()
                elif number % 3 == 2:
                    self.client.pool(pool.name)
                with receiver.recv() as slot:
                    self.assertEqual(len(slot.buf), 64)
                producer.request("destroy", pool=pool.name)
        wait_until(lambda: self.is_unmapped_after_poll(receiver, "poold-slots:brief"))

    def test_templates_go_when_they_are_replaced_or_collected(self):
        receiver = self.client.receiver("in")
        for number in range(30):
            template = self.client.define_template(f"t{number % 15}", bytes([number]),
                                                   pool="frames", replace=True)
            with template.acquire() as slot:
                self.assertEqual(slot.buf[0], number)
        del template
        wait_until(lambda: self.is_unmapped_after_poll(receiver, "poold-template"))

    def test_a_waiting_thread_does_not_put_off_a_close(self):
        receiver = self.client.receiver("in")
        self.client.sender("in").send(self.pool.acquire())
        waiter = threading.Thread(target=lambda: [receiver.recv().release() for _ in range(2)])
        waiter.start()
        wait_until(lambda: self.stat("in_use") == 0)
        try:
            for number in range(3):
                self.client.pool(f"brief{number}", slot_size=64, slots=2, ephemeral=True).close()
            wait_until(lambda: "brief" not in str(self.observer.stats()["pools"]))
        finally:
            self.client.sender("in").send(self.pool.acquire())
            waiter.join()


class Brokered(Direct):
    mode = "brokered"
