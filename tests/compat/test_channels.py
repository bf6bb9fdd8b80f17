"""Channels with features that the release lacks: its library works beside them or is refused with
the reason, and today's library says so when the daemon is the release's."""

import signal

from releases import NEW, OLD, TIMEOUT, ReleasesTestCase

CONFIG = """
[channel map]
mode = broadcast
history = 2
[channel capped]
mode = broadcast
max_held = 1
[channel plan]
mode = service
"""


class ChannelsTestCase(ReleasesTestCase):
    def refusal(self, peer, expression):
        """Returns the name and the message of the error that the expression raises."""
        statement = (f"try: {expression}\n"
                     "except poolclient.Error as e: result = f'{type(e).__name__}: {e}'")
        refusal = peer.do(f"exec({statement!r})")
        self.assertIsNotNone(refusal, expression)
        return refusal


class Direct(ChannelsTestCase):
    def setUp(self):
        super().setUp()
        self.start_daemon(NEW, CONFIG)
        self.old, self.new = self.peer(OLD, "old"), self.peer(NEW, "new")

    def test_the_release_is_refused_what_it_cannot_honour(self):
        for opening, feature in (("sender('map')", "a history"),
                                 ("receiver('capped')", "a max_held"),
                                 ("sender('plan')", "mode = service"),
                                 ("receiver('plan')", "mode = service")):
            self.assertIn(f"has {feature}, which this program's libpoolclient is too old for",
                          self.refusal(self.old, f"client.{opening}"))
        self.old.do("end = client.sender('late', mode='broadcast')")
        self.assertIn("has a sender, old, whose library is too old for a history",
                      self.refusal(self.new, "client.receiver('late', history=1)"))

    def test_the_release_subscribes_to_a_history(self):
        self.new.do("end = client.sender('map')")
        self.new.do("[end.send_message(filled('frames', b'%d' % n), b'head') for n in range(3)]")
        self.old.do("end = client.receiver('map')")
        self.new.do("end.send_message(header=b'no slot')")
        self.assertEqual(self.old.get("drain(end, 3)"), [b"1", b"2", b""])
        self.ctl(OLD, "channels", "map", "--purge")
        self.assertEqual(self.faults(), {})

    def test_the_release_is_a_peer_and_its_messages_have_no_header(self):
        self.new.do("inbox = client.receiver('line', type='Note'); end = client.sender('line')")
        self.old.do("end = client.sender('line')")
        self.new.do("end.send_message(filled('frames', b'new'), b'head')")
        self.assertEqual(self.new.do("with inbox.recv_message(0) as m: result = m.header"), b"head")
        self.old.do("end.send(filled('frames', b'old')); end.close()")
        self.assertEqual(self.new.do("with inbox.recv_message(0) as m: result = "
                                     "m.header, m.sequence, client.sender_info(m.sender).name"),
                         (b"", 2, "old"))
        self.assertEqual(self.new.get("inbox.peers.senders_closed"), 1)
        self.assertEqual(self.faults(), {})

    def test_the_release_follows_a_mode_that_was_decided_late(self):
        self.new.do("end = client.receiver('line')")
        self.old.do("end = client.sender('line', mode='broadcast'); own = client.receiver('line')")
        self.old.do("end.send(filled('frames', b'both'))")
        self.assertEqual(self.new.get("drain(end, 1)") + self.old.get("drain(own, 1)"),
                         [b"both"] * 2)
        self.old.do("queue = client.receiver('other')")
        self.assertIn("exists as a queue",
                      self.refusal(self.new, "client.sender('other', mode='broadcast')"))

    def test_slow_subscribers_do_not_stop_the_release(self):
        self.ctl(OLD, "create", "few", "slot_size=64", "slots=4", f"mode={self.mode}")
        self.new.do("end = client.receiver('capped', when_full='drop_oldest')")
        self.old.do("end = client.sender('capped')")
        self.old.do("[end.send(filled('few', b'%d' % n), timeout=0) for n in range(20)]")
        self.assertEqual(self.new.get("drain(end, 4)"), [b"16", b"17", b"18", b"19"])


class Brokered(Direct):
    mode = "brokered"


class OldDaemon(ChannelsTestCase):
    def test_todays_library_says_that_the_daemon_is_too_old(self):
        self.start_daemon(OLD)
        new = self.peer(NEW, "new")
        new.do("inbox, end = client.receiver('line'), client.sender('line')")
        new.do("slot = filled('frames', b'plain')")
        for use in ("client.sender('a', history=1)", "client.receiver('b', max_held=1)",
                    "client.sender('c', type='T')", "client.sender('d', timestamps=True)",
                    "client.sender('e', mode='service')", "end.send_message(slot, b'head')",
                    "end.send_message()", "end.peers"):
            with self.subTest(use):
                self.assertRegex(self.refusal(new, use), "VersionError: .*daemon is too old")
        self.assertIn('has no method "latest"', self.refusal(new, "client.latest('line')"))
        new.do("end.send(slot)")
        self.assertEqual(new.get("drain(inbox, 1)"), [b"plain"])

        self.replace_daemon(NEW, signal.SIGKILL)
        new.do("client.sender('line').send_message(filled('frames', b'x'), b'head')")
        self.assertEqual(new.do(f"with client.receiver('line').recv_message({TIMEOUT}) as m: "
                                "result = m.header"), b"head")
