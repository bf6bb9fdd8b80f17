"""Today's daemon takes over from the release's, while the release's clients are at work."""

import os
import signal

from releases import NEW, OLD, ReleasesTestCase, wait_until

CONFIG = """
[pool work]
slot_size = 4K
max_slots = 64
offer_ttl = 1h
[template flash]
pool = work
[template effect]
pool = work
parts = flash*2
[channel jobs]
depth = 8
[channel news]
mode = broadcast
"""
REPORTS = ("stats", "channels", "templates", "settings", "leaks", "audit", "slots work",
           "slots made")
# These describe the daemon's process, or the passing of time.
PASSING = {"daemon.pid", "daemon.version", "daemon.restarts", "rates", "ledger_bytes"}
# This sum now leaves out the receivers that drop messages.
PASSING |= {"depths"}


class Direct(ReleasesTestCase):
    def assert_kept(self, before, after, path):
        """Today's report may have more keys, and more settings."""
        if path.endswith("_ms") or any(path.endswith(f".{key}") for key in PASSING):
            return
        if path.endswith(".settings") and isinstance(before, list):
            before, after = ({each["key"]: each for each in side} for side in (before, after))
        if isinstance(before, dict):
            for key in before:
                self.assertIn(key, after, path)
                self.assert_kept(before[key], after[key], f"{path}.{key}")
        elif isinstance(before, list):
            self.assertEqual(len(before), len(after), f"{path}: {before} became {after}")
            for index, pair in enumerate(zip(before, after)):
                self.assert_kept(*pair, f"{path}.{index}")
        else:
            self.assertEqual(before, after, path)

    def reports(self):
        return {name: self.ctl(OLD, *name.split()) for name in REPORTS}

    def make_state(self):
        self.start_daemon(OLD, CONFIG)
        self.ctl(OLD, "create", "made", "slot_size=1K", "max_slots=4", f"mode={self.mode}")
        self.ctl(OLD, "set", "work", "max_slots=48")
        self.ctl(OLD, "set", "--daemon", "memory_budget=3G")
        for name in "double_release", "leak_at_exit":
            self.finish(self.start(OLD, f"examples/{name}"))
        wait_until(lambda: self.faults() == {"double_release": 1, "leak": 2})

        self.writer = writer = self.peer(OLD, "writer")
        self.reader = reader = self.peer(OLD, "reader")
        writer.do("held = [filled(pool, b'held') for pool in ('work', 'made')]")
        writer.do("client.define_template('seed', b'seed', pool='work')")
        writer.do("effect = client.template('effect').acquire()")
        self.offered = writer.get("filled('work', b'offered').offer()")
        first, self.shared = writer.do(
            "with filled('work', b'shared') as slot: result = slot.share(2)")
        reader.do(f"shared = client.claim({first})")
        reader.do("news, latest = client.receiver('news'), "
                  "client.receiver('news', depth=1, when_full='drop_oldest')")
        writer.do("ends = [client.sender(name) for name in ('jobs', 'news', 'opened')]")
        writer.do("[end.send(filled('work', data)) for end in ends for data in (b'a', b'b', b'c')]")
        reader.do("jobs = client.receiver('jobs'); job = jobs.recv(); item = news.recv()")

    def use_state(self):
        writer, reader, new = self.writer, self.reader, self.peer(NEW, "new")
        self.assertEqual(writer.get("[emptied(slot) for slot in held]"), [b"held"] * 2)
        self.assertEqual(writer.do("result = len(effect.parts()); effect.release()"), 2)
        self.assertEqual(new.get(f"emptied(client.claim({self.offered}))"), b"offered")
        self.assertEqual(new.get(f"emptied(client.claim({self.shared}))"), b"shared")
        self.assertEqual(reader.get("[emptied(slot) for slot in (shared, job, item)]"),
                         [b"shared", b"a", b"a"])
        self.assertEqual(new.do(
            "with client.template('seed').acquire() as slot: result = bytes(slot)[:4]"),
            b"seed")

        new.do("news = client.receiver('news')")
        writer.do("[end.send(filled('work', b'old')) for end in ends]")
        new.do("[client.sender(name).send(filled('work', b'new')) for name in ('jobs', 'news')]")
        self.assertEqual(new.get("drain(client.receiver('jobs'), 2)"), [b"b", b"c"])
        self.assertEqual(reader.get("drain(jobs, 2)"), [b"old", b"new"])
        self.assertEqual(new.get("drain(client.receiver('opened'), 4)"), [b"a", b"b", b"c", b"old"])
        self.assertEqual(reader.get("drain(news, 4)"), [b"b", b"c", b"old", b"new"])
        self.assertEqual(reader.get("drain(latest, 1), latest.dropped"), ([b"new"], 4))
        self.assertEqual(new.get("drain(news, 2)"), [b"old", b"new"])
        self.assertEqual(self.faults(), {"double_release": 1, "leak": 2})

    def upgrade(self, ending):
        self.make_state()
        before = self.reports()
        self.assertLessEqual({"held", "offered", "shared", "queued", "part"},
                             {slot["state"] for slot in before["slots work"]["slots"]})
        for _ in range(2):  # the second adopts what today's daemon has made of that state
            self.replace_daemon(NEW, ending)
            self.assert_kept(before, self.reports(), "")
        self.use_state()

    def test_the_state_of_a_daemon_that_was_stopped_is_adopted_whole(self):
        self.upgrade(signal.SIGTERM)

    def test_the_state_of_a_daemon_that_was_killed_is_adopted_whole(self):
        self.upgrade(signal.SIGKILL)

    def test_the_release_leaves_alone_what_todays_daemon_has_adopted(self):
        self.make_state()
        self.replace_daemon(NEW, signal.SIGTERM)
        daemon = self.ctl(OLD, "ping")["pid"]
        self.install(OLD)
        os.kill(daemon, signal.SIGTERM)
        wait_until(lambda: "wrote it in format 2" in (self.folder / "log").read_text())
        self.install(NEW)
        self.finish(self.start(OLD, "poolctl", "ping", "--wait"))
        self.use_state()

    def test_the_slots_of_a_client_from_before_come_back_at_its_death(self):
        self.start_daemon(OLD)
        holder = self.peer(OLD, "holder")
        holder.do("held = filled('frames', b'held')")
        self.replace_daemon(NEW, signal.SIGKILL)
        holder.process.kill()
        wait_until(lambda: self.faults() == {"leak": 1})
        self.assertEqual([leak["function"] for leak in self.ctl(OLD, "leaks")["leaks"]], ["filled"])


class Brokered(Direct):
    mode = "brokered"
