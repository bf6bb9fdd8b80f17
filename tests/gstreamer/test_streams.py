"""A stream arrives whole, and is copied only where it must be."""

import hashlib
import random
import statistics
import time

from pipelines import (DELTA, DISCONT, HEADER, LIVE, OUT, SMALL, THEORA, WHOLE, PipelineTestCase,
                       sums)
from support import wait_until

COUNTED = f"videotestsrc pattern=snow num-buffers=40 ! {SMALL}"
IN = "pooldsink name=in sync=false"


def facts(frames):
    return [(each["sum"], each["pts"], each["duration"], each["offset"], each["flags"] & ~DISCONT)
            for each in frames]


class Streams(PipelineTestCase):
    def assert_arrives(self, upstream, sink=IN):
        consumer = self.consume()
        producer = self.play(f"{upstream} ! {sink}")
        sent, received = producer.to_the_end("in"), consumer.to_the_end()
        self.assertGreater(len(sent), 5)
        self.assertEqual(facts(received), facts(sent))
        self.assertEqual([each["flags"] & DISCONT for each in received[1:]],
                         [each["flags"] & DISCONT for each in sent[1:]])
        self.assertEqual(consumer.texts("caps"), producer.texts("caps"))
        self.assertEqual(producer.count("in", "sent"), len(sent))
        self.assertEqual(consumer.count("source", "received"), len(sent))
        self.assertEqual(consumer.count("source", "copies"), 0)
        return producer

    def test_raw_video_is_rendered_into_slots(self):
        self.assertEqual(self.assert_arrives(COUNTED).count("in", "copies"), 0)

    def test_raw_audio_is_rendered_into_slots(self):
        producer = self.assert_arrives("audiotestsrc wave=white-noise num-buffers=30")
        self.assertEqual(producer.count("in", "copies"), 0)

    def test_foreign_buffers_of_varying_size_and_no_caps_are_copied_once(self):
        producer = self.assert_arrives("fakesrc num-buffers=40 format=time datarate=1000000 "
                                       "sizetype=random sizemax=300000 filltype=pattern-span")
        self.assertEqual(producer.count("in", "copies"), 40)

    def test_empty_buffers(self):
        self.assert_arrives("fakesrc num-buffers=10 format=time datarate=1000 sizetype=empty")

    def test_compressed_video(self):
        consumer = self.consume()
        producer = self.play(f"{THEORA} ! {IN}".replace("is-live=true", "num-buffers=40"))
        sent, received = producer.to_the_end("in"), consumer.to_the_end()
        self.assertEqual(sums(received), sums(sent))
        self.assertEqual(facts(received[1:]), facts(sent[1:]))  # GstBaseSrc gives the first a time
        self.assertEqual(consumer.texts("caps"), producer.texts("caps"))
        self.assertLessEqual({0, HEADER, DELTA},
                             {each["flags"] & (HEADER | DELTA) for each in sent})

    def test_configured_pools_of_each_kind(self):
        self.allowed_events.add("exhausted")
        for pool in ("few", "asked", "checked"):
            producer = self.assert_arrives(f"{COUNTED} ! queue", f"{IN} pool={pool}")
            self.assertEqual(producer.count("in", "copies"), 0)
            self.assertEqual(self.made_pools(), [])
            while self.players:
                self.players.pop().quit()

    def assert_makes_no_difference(self, upstream, downstream):
        consumer = self.consume(f"{WHOLE} ! {downstream} ! {OUT}")
        self.play(f"{upstream} ! {IN}")
        expected = self.play(f"{upstream} ! {downstream} ! {OUT}").to_the_end()
        self.assertEqual(sums(consumer.to_the_end()), sums(expected))

    def test_planar_audio(self):
        self.assert_makes_no_difference(
            "audiotestsrc wave=saw num-buffers=10 ! "
            "audio/x-raw,format=S16LE,channels=2,layout=non-interleaved",
            "audioconvert ! audio/x-raw,layout=interleaved")

    def test_an_encoders_padding_is_clipped(self):
        self.assert_makes_no_difference("audiotestsrc num-buffers=5 ! opusenc", "opusdec")

    def test_caps_change_with_the_frame_and_the_old_pool_goes(self):
        consumer = self.consume(f"{WHOLE} depth=1000 ! {OUT}")
        producer = self.play(f"videotestsrc pattern=snow is-live=true ! capsfilter name=size "
                             f"caps={SMALL} ! {IN}")
        consumer.goes_on()
        consumer.do("pause")  # so that frames of several sizes are queued at once
        for width in (320, 128, 256):
            changes = len(producer.seen("caps"))
            producer.do(f"set size caps {SMALL.replace('64', str(width))}")
            producer.wait("caps", changes + 1)
            producer.goes_on("in", 2)
        consumer.do("play")
        consumer.wait("caps", 4)
        consumer.goes_on()

        def story(player):
            return [line.get("sum") or line["text"] for line in player.lines
                    if line["kind"] != "answer"]
        received = story(consumer)
        wait_until(lambda: len(story(producer)) >= len(received))
        self.assertEqual(received, story(producer)[:len(received)])
        wait_until(lambda: {pool["slot_size"] for pool in self.made_pools()} == {4096, 20480})

    def test_strides_and_offsets_are_kept_or_undone(self):
        data = random.randbytes(8000 * 8)
        (self.folder / "frames").write_bytes(data)
        padded = (f"filesrc location={self.folder}/frames ! rawvideoparse format=i420 width=64 "
                  "height=48 plane-strides=<80,48,40> plane-offsets=<16,4000,6000> frame-size=8000")
        convert = f"videoconvert ! video/x-raw,format=RGBA ! {OUT}"
        plain, aware = self.consume(), self.consume(f"{WHOLE} ! {convert}")
        self.play(f"{padded} ! {IN}")
        planes = (16, 80, 64, 48), (4000, 48, 32, 24), (6000, 40, 32, 24)
        rows = [(offset + y * stride, width)
                for offset, stride, width, height in planes for y in range(height)]
        packed = [b"".join(data[frame + at:frame + at + width] for at, width in rows)
                  for frame in range(0, len(data), 8000)]
        self.assertEqual(sums(plain.to_the_end()),
                         [hashlib.md5(each).hexdigest() for each in packed])
        self.assertEqual(sums(aware.to_the_end()),
                         sums(self.play(f"{padded} ! {convert}").to_the_end()))
        self.assertEqual([each.count("source", "copies") for each in (plain, aware)], [8, 0])

    def test_a_frame_is_due_at_the_same_moment_in_both_processes(self):
        consumer = self.consume(f"pooldsrc lossless=true latency=7000000 ! {OUT} sync=true "
                                "processing-deadline=0")
        other = self.prepare(f"pooldsrc lossless=true ! {OUT}")
        other.do("wall-clock", "play")
        wait_until(lambda: self.subscribers() == 2)
        producer = self.play(f"{LIVE} ! pooldsink name=in")
        consumer.wait("out", 30)
        latency = int(producer.ask("latency"))
        due = {each["sum"]: each["base"] + each["pts"] + latency for each in producer.seen("in")}

        def error(player, skew):
            return statistics.median(abs(each["base"] + each["pts"] - skew - due[each["sum"]])
                                     for each in player.wait("out", 30)[10:30])
        self.assertEqual(error(consumer, 0), 0)
        self.assertLess(error(other, time.time_ns() - time.monotonic_ns()), 50e6)
        self.assertEqual(consumer.ask("latency"), "7000000")

    def test_a_late_joiner_gets_the_caps_before_any_frame(self):
        producer = self.play(f"{LIVE} ! {IN}")
        producer.goes_on("in")
        producer.do("pause")
        consumer = self.consume()
        consumer.wait("caps")
        self.assertEqual((consumer.texts("caps"), consumer.seen("out")),
                         (producer.texts("caps"), []))

    def test_a_late_joiner_gets_the_headers_and_then_a_key_frame(self):
        producer = self.play(f"{THEORA} ! {IN}")
        producer.wait("in", 15)
        consumer, decoder = self.consume(), self.consume(f"pooldsrc ! theoradec ! {OUT}")
        received = consumer.wait("out", 20)
        sent = producer.seen("in")
        start = sums(producer.goes_on("in")).index(received[3]["sum"])
        self.assertGreater(start, 10)
        self.assertEqual(sums(received[:20]),
                         sums(sent[:3] + producer.seen("in")[start:start + 17]))
        self.assertEqual([each["flags"] & (HEADER | DELTA) for each in received[:5]],
                         [HEADER, HEADER, HEADER, 0, DELTA])
        decoder.wait("out", 5)
        self.assertEqual(decoder.seen("warning"), [])

    def test_the_sink_waits_for_its_consumers(self):
        producer = self.play(f"{COUNTED} ! {IN} wait-for-consumers=2")
        consumers = [self.consume(), self.play(f"{WHOLE} ! {OUT}")]
        for consumer in consumers:
            self.assertEqual(sums(consumer.to_the_end()), sums(producer.to_the_end("in")))
        self.assertEqual(producer.count("in", "consumers"), 2)


class Sharing(PipelineTestCase):
    """The player's `scribble` writes to each buffer in place."""

    def test_a_lone_consumer_writes_in_place_and_passes_the_slot_on(self):
        last = self.consume(f"{WHOLE} channel=b ! {OUT}", "b")
        relay = self.consume(f"{WHOLE} max-held=99 ! identity name=scribble ! {IN} channel=b")
        sent = self.play(f"{COUNTED} ! {IN}").to_the_end("in")
        self.assertEqual(sums(last.to_the_end()), sums(relay.to_the_end("in")))
        self.assertEqual(len(set(sums(sent) + sums(last.seen("out")))), 80)
        self.assertEqual((relay.count("source", "copies"), relay.count("in", "copies")), (0, 0))

    def test_a_consumer_that_writes_leaves_the_others_frames_alone(self):
        reader = self.consume(f"{WHOLE} depth=99 ! {OUT}")
        reader.do("pause")
        writer = self.consume(f"{WHOLE} ! identity name=scribble ! {OUT}")
        sent = self.play(f"{COUNTED} ! {IN}").to_the_end("in")
        self.assertEqual(len(set(sums(sent) + sums(writer.to_the_end()))), 80)
        self.assertEqual(writer.count("source", "copies"), 40)
        reader.do("play")
        self.assertEqual(sums(reader.to_the_end()), sums(sent))

    def test_frames_that_a_tee_still_has_are_neither_reused_nor_written(self):
        """The tee's second branch holds every frame until the end."""
        writer = self.consume(f"{WHOLE} channel=b ! identity name=scribble ! {OUT}", "b")
        relay = self.consume(f"{WHOLE} max-held=99 ! tee name=t ! {IN} channel=b async=false "
                             f"t. ! queue max-size-time=0 min-threshold-buffers=100 ! {OUT}")
        sent = self.play(f"{COUNTED} ! {IN}").to_the_end("in")
        self.assertEqual(sums(relay.to_the_end()), sums(sent))
        self.assertEqual(len(writer.to_the_end()), 40)
        self.assertEqual(relay.count("in", "copies"), 0)

    def test_a_consumer_that_hoards_frames_is_given_copies(self):
        self.allowed_events.add("exhausted")
        hoarder = self.consume(f"{WHOLE} max-held=2 ! "
                               f"queue max-size-time=0 min-threshold-buffers=100 ! {OUT}")
        sent = self.play(f"{COUNTED} ! {IN} pool=few").to_the_end("in")
        self.assertEqual(sums(hoarder.to_the_end()), sums(sent))
        self.assertEqual(hoarder.count("source", "copies"), 38)
