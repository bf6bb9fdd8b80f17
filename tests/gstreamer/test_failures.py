"""Pipelines outlive each other and the daemon, never hang, and say what is wrong."""

import os
import signal
import subprocess
import unittest

from pipelines import (DELTA, DISCONT, LIVE, OUT, PLUGIN_BUILD, THEORA, VIDEO, WHOLE,
                       PipelineTestCase, sums)
from support import wait_until

LOSSY = f"pooldsrc name=source depth=4 ! {OUT}"
IN = "pooldsink name=in sync=false"


def gaps(frames):
    return [at for at in range(1, len(frames))
            if frames[at]["offset"] != frames[at - 1]["offset"] + 1]


def marked(frames):
    return [at for at in range(1, len(frames)) if frames[at]["flags"] & DISCONT]


class Peers(PipelineTestCase):
    def assert_time_goes_forward(self, frames):
        times = [each["pts"] for each in frames]
        self.assertEqual(times, sorted(set(times)))

    def test_a_stopped_paused_or_killed_consumer_affects_nobody(self):
        witness = self.consume()
        stopped, paused, killed = (self.consume(LOSSY) for _ in range(3))
        producer = self.play(f"{LIVE} ! {IN}")
        for consumer in (stopped, paused, killed):
            consumer.goes_on()
        stopped.process.send_signal(signal.SIGSTOP)
        paused.do("pause")
        self.kill(killed)
        witness.goes_on(count=30)
        stopped.process.send_signal(signal.SIGCONT)
        paused.do("play")
        for consumer in (stopped, paused):
            received = consumer.goes_on(count=10)
            self.assertTrue(gaps(received))
            self.assertEqual(marked(received), gaps(received))
            self.assertGreater(consumer.count("source", "dropped"), 10)
            self.assertLessEqual(set(sums(received)), set(sums(producer.goes_on("in"))))
            self.assert_time_goes_forward(received)
        self.assertEqual(gaps(witness.seen("out")), [])

    def test_a_stopped_consumer_cannot_use_up_a_small_pool(self):
        self.allowed_events.add("exhausted")
        stopped = self.consume(f"pooldsrc ! {OUT}")
        stopped.process.send_signal(signal.SIGSTOP)
        producer = self.play(f"{LIVE} ! {IN} pool=few")
        producer.goes_on("in", 30)
        stopped.process.send_signal(signal.SIGCONT)
        stopped.goes_on()
        self.assertEqual(stopped.texts("caps"), producer.texts("caps"))

    def test_compressed_video_goes_on_from_a_key_frame_after_a_drop(self):
        consumer = self.consume(LOSSY)
        producer = self.play(f"{THEORA} ! {IN}")
        consumer.wait("out", 6)
        consumer.process.send_signal(signal.SIGSTOP)
        producer.goes_on("in", 20)
        consumer.process.send_signal(signal.SIGCONT)
        received = consumer.goes_on(count=10)
        place = {each: at for at, each in enumerate(sums(producer.goes_on("in")))}
        jumps = [at for at in range(4, len(received))
                 if place[received[at]["sum"]] != place[received[at - 1]["sum"]] + 1]
        self.assertTrue(jumps)
        self.assertEqual({received[at]["flags"] & (DISCONT | DELTA) for at in jumps}, {DISCONT})

    def test_a_consumer_outlives_its_producers_at_any_size(self):
        consumer = self.consume(f"pooldsrc ignore-eos=true ! {OUT}")
        for count, (width, frames) in enumerate((("64", -1), ("200", 10), ("32", -1)), 1):
            source = LIVE.replace("64", width).replace("snow", f"snow num-buffers={frames}")
            producer = self.play(f"{source} ! {IN}")
            self.assertIn(f"width=(int){width},", consumer.wait("caps", count)[-1]["text"])
            if frames < 0:
                consumer.goes_on()
                self.kill(producer)
            else:
                producer.to_the_end()
                producer.quit()
        self.assertEqual(marked(consumer.seen("out")), gaps(consumer.seen("out")))
        self.assert_time_goes_forward(consumer.seen("out"))
        self.assertEqual(consumer.seen("eos"), [])

    def test_both_outlive_a_cold_start_of_the_daemon(self):
        consumers = [self.consume(LOSSY), self.consume()]
        producer = self.play(f"{LIVE} ! {IN}")
        consumers[0].goes_on()
        self.daemon.kill()
        self.daemon.wait()
        self.start_daemon()
        wait_until(lambda: self.subscribers() == 2 and self.made_pools())
        for consumer in consumers:
            received = consumer.goes_on(count=10)
            self.assertLessEqual(set(sums(received)), set(sums(producer.goes_on("in"))))
            self.assertLessEqual(set(gaps(received)), set(marked(received)))
            self.assertIn("daemon has gone", consumer.texts("warning")[0])
        copies = producer.count("in", "copies")
        producer.goes_on("in")
        self.assertEqual(producer.count("in", "copies"), copies)

    def test_a_producer_with_no_consumer_finds_the_next_daemon(self):
        self.play(f"{LIVE} ! {IN}").goes_on("in")
        self.daemon.terminate()
        self.daemon.wait()
        self.start_daemon()
        self.consume().goes_on()

    def test_reports_name_the_element(self):
        self.consume(f"pooldsrc name=hoarder ! queue min-threshold-buffers=999 ! {OUT}")
        self.play(f"{LIVE} ! pooldsink name=camera pool=asked")
        wait_until(lambda: "player:hoarder" in str(self.client.request("slots", pool="asked")))
        self.assertIn("player:camera", str(self.channels()["gstreamer"]["senders"]))


class Supervised(PipelineTestCase):
    options = ("--supervise",)

    def test_no_frame_is_lost_when_the_daemon_is_killed(self):
        consumer = self.consume()
        producer = self.play(f"{LIVE} ! {IN}")
        for _ in range(2):
            consumer.goes_on()
            pid = self.client.request("ping")["pid"]
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: self.client.request("ping")["pid"] != pid)
        received = sums(consumer.goes_on())
        self.assertEqual(received, sums(producer.goes_on("in"))[:len(received)])
        self.assertEqual(consumer.seen("warning") + producer.seen("warning"), [])
        self.consume().goes_on()


class States(PipelineTestCase):
    def stall(self, sink, depth):
        """Returns a paused lossless consumer, and a producer that is waiting for it."""
        self.allowed_events.add("exhausted")
        consumer = self.consume(f"{WHOLE} depth={depth} ! {OUT}")
        consumer.do("pause")
        producer = self.play(f"{VIDEO} ! {sink}")
        producer.wait("in", 3)
        return consumer, producer

    def test_a_lossless_consumer_holds_the_producer_back_and_misses_nothing(self):
        consumer, producer = self.stall(IN, 2)
        producer.do("pause", "settle", "play", "settle")
        self.assertLessEqual(len(producer.seen("in")), 4)
        consumer.do("play")
        received = sums(consumer.goes_on(count=20))
        self.assertEqual(received, sums(producer.goes_on("in"))[:len(received)])

    def test_killing_a_lossless_consumer_frees_the_producer(self):
        consumer, producer = self.stall(IN, 2)
        self.kill(consumer)
        producer.goes_on("in")

    def test_a_producer_that_waits_can_seek_and_stop(self):
        for sink, depth in ((IN, 2), (f"{IN} pool=few", 16), (f"{IN} wait-for-consumers=1", 2)):
            consumer, producer = self.stall(sink, depth)
            producer.do("seek 100", "seek 50", "pause", "play", "ready", "play", "seek 1000")
            consumer.do("play")
            wait_until(lambda: consumer.goes_on()[-1]["offset"] > 0)
            producer.do("settle", "seek 2000")
            wait_until(lambda: consumer.goes_on()[-1]["offset"] >= 200_000)
            producer.quit()
            consumer.quit()

    def test_a_producer_that_waits_can_pause_and_play_in_quick_succession(self):
        producer = self.play(f"{VIDEO} ! {IN} wait-for-consumers=1")
        commands = ["settle", *["pause", "play"] * 20] * 50
        print(*commands, sep="\n", file=producer.process.stdin, flush=True)
        producer.wait("answer", 1 + len(commands))
        self.consume().goes_on()

    def test_a_producer_with_no_consumer_yet_can_stop(self):
        producer = self.play(f"{VIDEO} ! {IN} wait-for-consumers=1")
        producer.do("settle", "pause", "settle", "play", "seek 5", "null")
        self.assertEqual(producer.count("in", "sent"), 0)

    def test_a_pause_drops_nothing_that_comes_after_it(self):
        consumer = self.consume(f"pooldsrc ! {OUT}")
        consumer.do("pause", "play", "settle")
        sent = self.play(f"videotestsrc num-buffers=5 ! {IN}").to_the_end("in")
        self.assertEqual(sums(consumer.to_the_end()), sums(sent))

    def test_a_consumer_follows_when_a_seek_starts_its_pipelines_time_again(self):
        consumer = self.consume(f"{LOSSY} {VIDEO} ! fakesink sync=true")
        self.play(f"{LIVE} ! {IN}")
        wait_until(lambda: consumer.goes_on()[-1]["pts"] > 10**9)
        consumer.ask("seek 0")
        before = len(consumer.seen("out"))
        wait_until(lambda: any(each["pts"] < 10**9 for each in consumer.seen("out")[before:]))

    def test_stopping_does_not_wait_for_a_stopped_daemon_to_answer(self):
        players = self.consume(LOSSY), self.play(f"{LIVE} ! {IN}")
        players[0].goes_on()
        self.daemon.send_signal(signal.SIGSTOP)
        try:
            for player in players:
                player.do("pause", "play", "null")
                threads = subprocess.run(f"cat /proc/{player.process.pid}/task/*/comm", shell=True,
                                         capture_output=True, text=True).stdout
                self.assertIn("poold-close", threads)  # which is still waiting
        finally:
            self.daemon.send_signal(signal.SIGCONT)
        for player in players:
            player.do("play")
        players[0].goes_on()

    def test_a_consumer_that_waits_can_flush_stop_and_change_channel(self):
        consumer = self.consume(LOSSY)
        consumer.do("flush source", "pause", "play", "ready", "set source channel b", "play")
        self.assertEqual(consumer.ask("seek 1"), "failed")
        self.play(f"{LIVE} ! {IN} channel=b")
        for commands in (["flush source"], ["pause", "play"], ["null", "play"]):
            consumer.goes_on()
            consumer.do(*commands)
        consumer.goes_on()


@unittest.skipIf(os.geteuid(), "it needs root, to be other users")
class OtherUsers(PipelineTestCase):
    config = "".join(f"{section}\nwriters = 61001\nreaders = 61002\n" for section in (
        "[pool video]\nslot_size = 8K\nmax_slots = 40", "[channel cam]\nmode = broadcast",
        "[channel cam/caps]\nmode = broadcast"))

    def channels(self):
        """Configured ones stay."""
        return {name: each for name, each in super().channels().items() if each["senders"]}

    def test_a_writer_sends_to_a_reader_and_is_told_what_it_needs(self):
        if subprocess.run(["test", "-r", PLUGIN_BUILD / "poold"], user=61001).returncode:
            self.skipTest("other users cannot read the build folder")
        self.folder.chmod(0o755)
        self.allowed_events.add("denied")
        refused = self.prepare(f"{VIDEO} ! pooldsink channel=cam", 61001)
        refused.ask("play")
        self.assertIn("property `pool`", refused.wait("error")[0]["text"])
        refused.quit()
        producer = self.prepare(f"{LIVE} ! {IN} channel=cam pool=video", 61001)
        consumer = self.prepare(f"{WHOLE} channel=cam ! identity name=scribble ! {OUT}", 61002)
        producer.do("play")
        producer.goes_on("in")
        consumer.do("play")
        consumer.goes_on()
        self.assertGreaterEqual(consumer.count("source", "copies"), 5)


class Errors(PipelineTestCase):
    def error_of(self, pipeline):
        player = self.prepare(pipeline)
        player.ask("play")
        return player.wait("error")[0]["text"]

    def test_with_no_daemon_the_error_says_what_to_do(self):
        nowhere = f"socket={self.folder}/none"
        for pipeline in (f"{VIDEO} ! pooldsink {nowhere}", f"pooldsrc {nowhere} ! fakesink"):
            error = self.error_of(pipeline)
            self.assertIn(f"{self.folder}/none", error)
            self.assertIn("Start the daemon", error)

    def test_bad_settings_are_named(self):
        for pipeline, cause in (
                (f"{VIDEO} ! pooldsink pool=absent", "absent"),
                ("videotestsrc ! pooldsink pool=few channel=a", 'pool "few" are too small'),
                (f"{VIDEO} ! pooldsink channel={'x' * 59}", "1 to 58 characters"),
                ("pooldsrc channel=a* ! fakesink", "name"),
                ("fakesrc ! capsfilter caps=\"a/b(memory:GLMemory)\" ! pooldsink channel=b",
                 "system memory")):
            self.assertIn(cause, self.error_of(pipeline))

    def test_the_longest_name_works(self):
        name = "a/" + "x" * 56
        self.play(f"{LIVE} ! pooldsink channel={name}")
        self.consume(f"pooldsrc channel={name} ! {OUT}", name).goes_on()

    def test_a_second_producer_is_refused_and_disturbs_nothing(self):
        producer = self.play(f"{LIVE} ! {IN}")
        self.assertIn("has a sender already", self.error_of(f"{VIDEO} ! pooldsink"))
        consumer = self.consume()
        consumer.goes_on()
        self.assertEqual(consumer.texts("caps"), producer.texts("caps"))

    def test_caps_that_downstream_refuses_are_an_error(self):
        self.play(f"{LIVE} ! {IN}")
        self.assertIn("stream error", self.error_of("pooldsrc ! audio/x-raw ! fakesink"))

    def test_the_leak_tracer_is_watching(self):
        player = self.prepare("pooldsrc ! fakesink")
        player.do("leak")
        self.assertRaisesRegex(AssertionError, "object-alive.*GstBuffer", player.quit)
