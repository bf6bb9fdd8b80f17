"""The release's programs beside a client of today that has a thread cache or a circuit."""

import signal

from releases import NEW, OLD, OLD_ON_NEW_LIBRARY, Peer, ReleasesTestCase, wait_until

BATCH = 3  # as in hot.c


class Caches(ReleasesTestCase):
    def start_hot(self, daemon=NEW):
        self.start_daemon(daemon, f"[channel line]\ndepth = {BATCH}")
        hot = Peer(self.start(NEW, "hot"))
        self.addCleanup(hot.process.kill)  # it may be stopped
        return hot

    def stat(self, key):
        return self.ctl(NEW, "stats", "frames")["pools"][0][key]

    def start_contender(self, build):
        """Returns once it has the pool open. It begins when its input is closed."""
        contender = self.start(build, "contender")
        wait_until(lambda: self.stat("clients") == 2)
        return contender

    def finish_beside(self, contender, hot):
        contender.stdin.close()
        contender.stdin = None
        hot.do("cache")
        while contender.poll() is None:
            hot.do("cache")
        self.finish(contender)

    def test_the_old_library_turns_caches_off_while_it_stays(self):
        hot = self.start_hot()
        wait_until(lambda: hot.do("cache") == BATCH)
        contender = self.start_contender(OLD)
        self.assertEqual(hot.do("cache"), 0)
        self.replace_daemon(NEW, signal.SIGKILL)
        self.assertEqual(hot.do("cache"), 0)
        self.finish_beside(contender, hot)
        wait_until(lambda: hot.do("cache") == BATCH)
        self.assertEqual(self.faults(), {})

    def test_the_old_inline_path_on_the_new_library_evicts(self):
        hot = self.start_hot()
        contender = self.start_contender(OLD_ON_NEW_LIBRARY)
        wait_until(lambda: hot.do("cache") == BATCH)
        hot.process.send_signal(signal.SIGSTOP)
        self.finish(contender)
        hot.process.send_signal(signal.SIGCONT)
        self.assertEqual(self.stat("peak"), BATCH)  # so it has had its slot from the cache
        self.finish_beside(self.start_contender(OLD_ON_NEW_LIBRARY), hot)
        self.assertEqual(self.faults(), {})

    def test_the_old_wheel_gets_the_idle_slots_of_a_stopped_cache(self):
        hot, old = self.start_hot(), self.peer(OLD, "old")
        wait_until(lambda: hot.do("cache") == BATCH)
        hot.process.send_signal(signal.SIGSTOP)
        old.do(f"slots = [filled('frames', b'old') for _ in range({BATCH})]")
        hot.process.send_signal(signal.SIGCONT)
        self.assertEqual(self.stat("peak"), BATCH)
        hot.do("cache")
        self.assertEqual(old.get("[emptied(slot) for slot in slots]"), [b"old"] * BATCH)
        self.assertEqual(self.faults(), {})

    def test_the_old_wheel_receives_what_a_stopped_circuit_has_queued(self):
        hot, old = self.start_hot(), self.peer(OLD, "old")
        wait_until(lambda: hot.do("circuit") >= BATCH)
        hot.process.send_signal(signal.SIGSTOP)
        received = old.get(f"drain(client.receiver('line'), {BATCH})")
        hot.process.send_signal(signal.SIGCONT)
        self.assertEqual(received, [b"a", b"b", b"c"])
        self.assertEqual(self.faults(), {})

    def test_a_pool_that_the_release_made_works_without_them(self):
        hot = self.start_hot(OLD)
        self.assertEqual(hot.do("cache"), 0)
        self.replace_daemon(NEW, signal.SIGTERM)
        self.assertEqual([hot.do("circuit"), hot.do("cache")], [0, 0])
        self.peer(OLD, "old").do(f"drain(client.receiver('line'), {BATCH})")
        self.assertEqual(self.faults(), {})
