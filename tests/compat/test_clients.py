"""The release's programs and library, with today's daemon and beside today's clients."""

import itertools
import sys

from releases import (NEW, OLD, OLD_ON_NEW_LIBRARY, RELEASE_TREE, TIMEOUT, ReleasesTestCase,
                      wait_until)

EXAMPLES = {"hello": {}, "leak_at_exit": {"leak": 2}, "killed_holding": {"leak": 3},
            "double_release": {"double_release": 1}, "stale_release": {"stale_release": 1},
            "foreign_release": {"foreign_release": 1}, "exhaustion": {"exhausted": 1},
            "overrun": {"overrun": 1}, "write_after_release": {"write_after_release": 1}}
MESSAGES = "[b'%s %d' % (sys.argv[1].encode(), number) for number in range(200)]"


class Direct(ReleasesTestCase):
    def setUp(self):
        super().setUp()
        self.start_daemon(NEW)

    def test_the_examples_draw_their_reports(self):
        for build, (name, faults) in itertools.product((OLD, OLD_ON_NEW_LIBRARY), EXAMPLES.items()):
            with self.subTest(name, library=build.library):
                before = self.faults()
                self.finish(self.start(build, f"examples/{name}"), 0, -9)
                expected = before | {kind: before.get(kind, 0) + faults[kind] for kind in faults}
                wait_until(lambda: self.faults() == expected)
                for kind in faults:
                    wait_until(lambda: any(
                        event["site"].startswith(f"{name}.c:")
                        for event in self.ctl(OLD, "audit", "--event", kind)))

    def test_poolctl_works(self):
        for build in OLD, OLD_ON_NEW_LIBRARY:
            for command in ("stats", "clients", "channels", "templates", "settings", "metrics",
                            "leaks", "audit", "check", "advise", "why frames", "slots frames",
                            "create made slot_size=1K max_slots=4", "set made max_slots=8",
                            "prewarm made 4", "shrink made --to 2", "destroy made", "reload"):
                self.assertTrue(self.finish(self.start(build, "poolctl", *command.split()))
                                or command == "audit")
        for giver, taker in itertools.permutations((OLD, OLD_ON_NEW_LIBRARY, NEW), 2):
            ticket = self.finish(self.start(giver, "poolctl", "put", "frames"), given="bytes")
            self.assertEqual(self.finish(self.start(taker, "poolctl", "get", ticket.strip())),
                             "bytes")
        self.assertEqual(self.faults(), {})

    def test_the_release_claims_tied_tickets_and_shares_with_those_who_join(self):
        old, new = self.peer(OLD, "old"), self.peer(NEW, "new")
        ticket = new.get("filled('frames', b'tied').offer(keeper=client.keeper())")
        old.do("client.pool('frames')")
        self.assertEqual(old.get(f"emptied(client.claim({ticket}))"), b"tied")
        handle = old.do("slot = filled('frames', b'shared'); result = slot.handle; slot.share(0)")
        new.do(f"slot = client.join({handle})")
        old.do("slot.release()")
        self.assertEqual(new.get("emptied(slot)"), b"shared")
        self.assertEqual(new.get("client.pool('frames').stats()['in_use']"), 0)
        self.assertEqual(self.faults(), {})

    def test_a_pipeline_of_both_releases_loses_no_frame(self):
        for first, second in (OLD, NEW), (NEW, OLD), (OLD_ON_NEW_LIBRARY, OLD):
            readers = [self.start(build, "examples/pipeline", stage)
                       for build in (first, second) for stage in ("recorder", "detector")]
            for reader in readers:
                self.assertIn("ready", reader.stdout.readline())
            for stage in (self.start(second, "examples/pipeline", "filter"),
                          self.start(first, "examples/pipeline", "producer", "12")):
                self.finish(stage)
            outputs = [self.finish(reader) for reader in readers]
            for output in outputs[::2]:
                self.assertIn("frames 1-12\nrecorder: 12 intact, 0 dropped", output)
            self.assertEqual(self.faults(), {})

    def test_arrays_pass_between_the_releases(self):
        viewer = RELEASE_TREE / "client/examples/viewer.py"
        for camera, python in (OLD, NEW), (NEW, OLD):
            sender = self.start(camera, "examples/camera", "2")
            self.assertEqual(
                self.finish(self.start(python, sys.executable, viewer)).count("(1080, 1920)"), 2)
            self.finish(sender)
        self.assertEqual(self.faults(), {})

    def pass_messages(self, mode, each):
        """Both releases send at once, and both receive. Returns what each has received."""
        peers = {(role, name): self.peer(build, name) for role in ("receiver", "sender")
                 for name, build in (("old", OLD), ("new", NEW))}
        for (role, _), peer in peers.items():
            peer.do(f"end = client.{role}('mixed', mode='{mode}', depth=2)")
        for (role, _), peer in peers.items():
            peer.begin(f"result = drain(end, {each})" if role == "receiver" else
                       f"[end.send(filled('frames', data), timeout={TIMEOUT}) "
                       f"for data in {MESSAGES}]")
        received = [peer.finish() for peer in peers.values()][:2]
        for messages, name in itertools.product(received, (b"old", b"new")):
            numbers = [int(message[4:]) for message in messages if message.startswith(name)]
            self.assertEqual(numbers, sorted(numbers))
        self.assertEqual(self.faults(), {})
        return received

    def test_a_queue_gives_each_message_to_one_receiver(self):
        self.assertEqual(len(set(sum(self.pass_messages("queue", 200), []))), 400)

    def test_a_broadcast_gives_each_message_to_all(self):
        self.assertEqual([len(set(each)) for each in self.pass_messages("broadcast", 400)],
                         [400, 400])

    def test_tickets_and_templates_pass_between_the_releases(self):
        old, new = self.peer(OLD, "old"), self.peer(NEW, "new")
        for giver, taker in (old, new), (new, old):
            ticket = giver.get("filled('frames', b'offered').offer()")
            self.assertEqual(taker.get(f"emptied(client.claim({ticket}))"), b"offered")
            tickets = giver.do("with filled('frames', b'shared') as slot: result = slot.share(2)")
            for peer, ticket in zip((old, new), tickets):
                self.assertEqual(peer.get(f"emptied(client.claim({ticket}))"), b"shared")
            giver.do("client.define_template('seed', b'seed', pool='frames', replace=True)")
            self.assertEqual(taker.do(
                "with client.template('seed').acquire() as slot: result = bytes(slot)[:4]"),
                b"seed")
        self.assertEqual(self.faults(), {})


class Brokered(Direct):
    mode = "brokered"


class Library(ReleasesTestCase):
    def test_every_symbol_keeps_its_version(self):
        old, new = ({line.split()[-1].replace("@@", "@") for line in self.finish(self.start(
            build, "/usr/bin/env", "nm", "-D", "--defined-only", build.library / "libpoolclient.so"
        )).splitlines()} for build in (OLD, NEW))
        self.assertGreater(len(old), 50)
        self.assertEqual(old - new, set())

    def test_the_programs_load_the_library_that_they_are_meant_to(self):
        for build, name in itertools.product((OLD, OLD_ON_NEW_LIBRARY, NEW),
                                             ("poolctl", "examples/hello", "contender")):
            self.assertIn(f"=> {build.library}/libpoolclient.so.1 ", self.finish(
                self.start(build, "/usr/bin/env", "ldd", build.programs / name)))

    def test_the_inline_fast_paths_share_a_pool(self):
        self.start_daemon(NEW)
        contenders = [self.start(build, "contender") for build in (OLD, OLD_ON_NEW_LIBRARY, NEW)]
        wait_until(lambda: self.ctl(OLD, "stats", "frames")["pools"][0]["clients"] == 3)
        for contender in contenders:
            contender.stdin.close()
            contender.stdin = None
        calls = [[int(word) for word in self.finish(each).split()] for each in contenders]
        for total, slow in calls:
            self.assertLess(slow, total / 2)
        self.assertEqual(self.faults(), {})
        self.assertEqual(self.ctl(OLD, "stats", "frames")["pools"][0]["acquires"],
                         sum(total for total, _ in calls) / 2)
