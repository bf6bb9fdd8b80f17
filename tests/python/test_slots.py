"""Tests slots, their views, and what the audit reports about them."""

import ctypes
import io
import os
import pickle

import numpy
import poolclient
from support import DaemonTestCase, line, mapped_bytes, wait_until


class Direct(DaemonTestCase):
    def test_with_releases_even_on_an_exception(self):
        with self.assertRaises(KeyError), self.pool.acquire() as slot:
            self.assertEqual((slot.size, slot.capacity, slot.tag, slot.held), (4096, 4096, 0, True))
            self.assertEqual(self.stat("in_use"), 1)
            raise KeyError
        self.assertFalse(slot.held)
        self.assertEqual(self.pool.direct, self.mode == "direct")
        self.assert_clean()

    def test_views_copy_nothing(self):
        with self.pool.acquire() as slot:
            view, array = memoryview(slot), numpy.frombuffer(slot, numpy.uint8)
            array[7] = 42
            self.assertEqual((view[7], slot.buf[7], bytes(slot)[7], len(view)), (42, 42, 42, 4096))
            io.BytesIO(b"abc").readinto(slot)
            self.assertEqual(array[:3].tobytes(), b"abc")
            slot.size = 2
            self.assertEqual(bytes(slot), b"ab")

    def test_every_kind_of_view_defers_the_release_and_refuses_a_move(self):
        sender = self.client.sender("out")
        for make in (memoryview, lambda slot: slot.buf[8:], lambda slot: slot.buf.obj,
                     lambda slot: numpy.frombuffer(slot, "u1")[::2], pickle.PickleBuffer,
                     lambda slot: numpy.ndarray((4,), "u4", slot.buf),
                     lambda slot: numpy.ndarray((4,), "u4", memoryview(slot)),
                     (ctypes.c_char * 8).from_buffer):
            slot = self.pool.acquire()
            view = make(slot)
            for move in (sender.send, poolclient.Slot.offer, lambda slot: slot.share(1)):
                with self.assertRaisesRegex(poolclient.ViewError, r"while 1 view\(s\) of it are"):
                    move(slot)
            slot.release()
            self.assertEqual(self.stat("in_use"), 1)
            self.assertRaises(poolclient.ClosedError, memoryview, slot)
            del view
            self.assert_clean()

    def test_a_view_error_says_where_the_live_view_was_made(self):
        with self.pool.put([1]) as slot:
            first, first_line = slot.buf, line()
            second, second_line = slot.read_array()[:1], line()
            self.assertRaisesRegex(poolclient.ViewError, f"2 view.*{first_line}:", slot.offer)
            del first
            self.assertRaisesRegex(poolclient.ViewError, f"1 view.*{second_line}:", slot.offer)
            del second

    def test_a_consumer_that_would_keep_no_view_is_refused(self):
        with self.pool.acquire() as slot, self.assertRaisesRegex(BufferError, r"pass slot\.buf"):
            numpy.ndarray((4,), "u1", buffer=slot)

    def test_a_slot_that_was_given_up_cannot_be_used(self):
        sender = self.client.sender("out")
        for give_up in (poolclient.Slot.release, poolclient.Slot.offer, sender.send):
            slot = self.pool.acquire()
            give_up(slot)
            for use in (memoryview, sender.send, type(slot).offer, type(slot).keep,
                        type(slot).parts, type(slot).read_arrays, type(slot).__enter__,
                        lambda slot: slot.array(1), lambda slot: slot.buf):
                with self.assertRaisesRegex(poolclient.ClosedError, "released or handed on"):
                    use(slot)

    def test_a_disconnect_waits_for_the_last_view(self):
        with self.pool.acquire() as slot:
            view = slot.buf
        self.client.close()
        view[:2] = b"ok"
        self.assertTrue(self.is_connected("subject") and self.pool.closed)
        self.assertRaisesRegex(poolclient.ClosedError, "client of", self.pool.acquire)
        del view
        self.assertEqual(mapped_bytes(), 0)
        wait_until(lambda: not self.is_connected("subject"))
        self.assert_clean()

    def test_closing_a_pool_waits_for_its_slots(self):
        slot = self.pool.acquire()
        self.pool.close()
        self.assertRaisesRegex(poolclient.ClosedError, "'frames'> is closed", self.pool.acquire)
        view = slot.buf
        slot.release()
        view[0] = 1
        self.assertEqual(self.stat("clients"), 1)
        del view
        self.assertEqual((self.stat("clients"), mapped_bytes()), (0, 0))

    def test_a_view_outlives_every_other_object(self):
        slot = poolclient.connect(name="brief").pool("frames").acquire()
        view = slot.buf
        slot.release()
        del slot
        view[0] = 1
        self.assertEqual(self.stat("in_use"), 1)
        del view
        wait_until(lambda: not self.is_connected("brief"))
        self.assert_clean()

    def test_a_slot_held_at_a_close_is_a_leak_and_is_out_of_reach(self):
        slot, site = self.pool.acquire(), line()
        self.client.close()
        self.assertRaisesRegex(poolclient.ClosedError, "client is closed", memoryview, slot)
        slot.release()
        wait_until(lambda: self.events("leak"))
        self.assertEqual([(leak["site"], leak["reason"]) for leak in self.events("leak")],
                         [(site, "disconnected")])

    def test_a_collected_slot_goes_back_with_a_warning_and_a_leak(self):
        slot, site = self.pool.acquire(), line()
        with self.assertWarnsRegex(ResourceWarning, f"{site} was never released"):
            del slot
        wait_until(lambda: self.events("leak") and not self.stat("in_use"))
        [leak] = self.events("leak")
        self.assertEqual((leak["site"], leak["count"], leak["client"]),
                         (site, 1, "subject"))

    def test_a_collected_slot_goes_back_even_if_the_socket_has_moved(self):
        slot = self.pool.acquire()
        os.rename(self.socket, self.socket + ".away")
        with self.assertWarns(ResourceWarning):
            del slot
        self.assertEqual(self.stat("in_use"), 0)

    def test_a_double_release_names_its_python_lines(self):
        slot = self.pool.acquire()
        slot.release()
        with self.assertRaises(poolclient.DoubleReleaseError):
            slot.release()
        sites = [line(-4), line(-3), line(-1)]
        [event] = self.events("double_release")
        self.assertEqual([event["acquired"]["site"], event["released"]["site"], event["site"]],
                         sites)
        self.assertEqual((event["file"], event["function"]),
                         (__file__, "Direct.test_a_double_release_names_its_python_lines"))

    def test_sites_stay_right_when_code_comes_and_goes(self):
        for number in range(1, 40):
            code = compile("\n" * number + "slot = pool.acquire()", f"made{number}.py", "exec")
            scope = {"pool": self.pool}
            exec(code, scope)
            with scope["slot"]:
                self.assertEqual(self.sites_held(), [f"made{number}.py:{number + 1}"])

    def test_wrappers_pass_on_their_callers_site(self):
        site, expected = poolclient.here(), line()
        with self.pool.acquire(site=site), self.pool.put([1, 2]):
            self.assertCountEqual(self.sites_held(), [expected, line(-1)])

    def test_an_empty_pool(self):
        single = self.client.pool("single")
        with single.try_acquire():
            self.assertIsNone(single.try_acquire())
            self.assertRaises(poolclient.ExhaustedError, single.acquire, 0)
            self.assertRaises(poolclient.ExhaustedError, single.acquire, timeout=0.01)
        self.assertEqual(single.stats()["failures"], 3)

    def test_growing_is_no_failure(self):
        pool = self.client.pool("made", slot_size="8K", slots=1, grow_by=1, max_slots=8,
                                mode=self.mode, prefault=True)
        with pool.acquire(), pool.acquire(), pool.acquire(0) as third:
            self.assertEqual((third.size, pool.slot_size, pool.stats()["slots"]), (8192, 8192, 3))
        pool.prewarm(6)
        self.assertEqual(pool.stats()["slots"], 6)
        pool.shrink(2)
        self.assertEqual(pool.stats()["slots"], 2)
        self.assertRaises(poolclient.ConflictError, self.client.pool, "made", slot_size=64)
        self.assert_clean()

    def test_lifetimes(self):
        with self.pool.acquire(ttl=1000) as slot:
            slot.keep()
            self.assertTrue(self.observer.request("inspect", handle=slot.handle)["kept"])
            slot.renew(0.001)
            wait_until(lambda: self.events("revoked"))
            self.assertRaises(poolclient.RevokedError, slot.renew, 1)
            self.assertRaisesRegex(poolclient.ClosedError, "revoked", memoryview, slot)
        self.assertEqual(self.stat("in_use"), 0)

    def test_templates_and_parts(self):
        self.client.define_template("spark", b"spark", pool="frames")
        burst = self.client.define_template("burst", b"burst", pool="frames", parts=["spark"] * 2)
        with self.client.template("spark").acquire() as slot:
            self.assertEqual((slot.buf[:5], slot.parts()), (b"spark", []))
        with burst.acquire(timeout=0) as slot:
            parts = slot.parts()
        self.assertEqual([bytes(part[:5]) for part in parts], [b"spark"] * 2)
        self.assertEqual(self.stat("in_use"), 3)
        del parts
        self.client.remove_template("burst")
        self.assertRaises(poolclient.NotFoundError, self.observer.template, "burst")
        self.assert_clean()

    def test_views_outlive_the_daemon(self):
        slot = self.pool.acquire()
        view = slot.buf
        slot.release()
        self.stop_daemon()
        view[:4] = b"here"
        self.assertEqual(view[:4], b"here")


class Brokered(Direct):
    mode = "brokered"
