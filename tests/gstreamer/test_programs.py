"""Programs with no GStreamer of their own join in, and the tools know the plugin."""

import hashlib
import subprocess
import unittest

import numpy

import poolclient
from pipelines import HEADER, OUT, PLUGIN_BUILD, WHOLE, PipelineTestCase, sums
from poolclient import video
from support import BUILD, TIMEOUT, wait_until


def md5(data):
    return hashlib.md5(data).hexdigest()


class Python(PipelineTestCase):
    def test_frames_arrive_as_views_with_their_times(self):
        with video.Reader(self.client, "gstreamer", lossless=True) as reader:
            self.assertIsNone(reader.caps())
            producer = self.play("videotestsrc pattern=red num-buffers=3 ! "
                                 "video/x-raw,format=RGB,width=35,height=21 ! pooldsink name=in")
            frames, sent = list(reader), producer.to_the_end("in")
            self.assertEqual([reader.caps()], producer.texts("caps"))
        self.assertEqual([(md5(each.data), each.pts, each.duration) for each in frames],
                         [(each["sum"], each["pts"], each["duration"]) for each in sent])
        self.assertEqual(frames[-1].due_ns, sent[-1]["base"] + sent[-1]["pts"])
        image = frames[0].array
        numpy.testing.assert_array_equal(image, numpy.tile([255, 0, 0], (21, 35, 1)))
        self.assertRaisesRegex(ValueError, "read-only", image.fill, 0)
        producer.quit()
        del frames
        self.assertEqual([pool["in_use"] for pool in self.made_pools() if pool["in_use"]], [1])

    def test_every_format_goes_through_its_arrays_unchanged(self):
        convert = f"videoconvert ! video/x-raw,format=ARGB64 ! {OUT}"
        direct = self.consume(f"{WHOLE} ignore-eos=true ! {convert}")
        copied = self.consume(f"{WHOLE} channel=b ! {convert}", "b")
        producer = self.prepare("videotestsrc num-buffers=1 ! capsfilter name=caps ! pooldsink")
        with video.Reader(self.client, "gstreamer", lossless=True) as reader, \
                video.Writer(self.client, "b") as writer:
            for name in video._FORMATS:
                producer.do("ready", f"set caps caps video/x-raw,width=34,height=21,format={name}",
                            "play")
                (frame,) = reader
                self.assertEqual(video._lay_out(name, 34, 21)[1], frame.data.size)
                writer.write(frame.planes, frame.format, like=frame)
        self.assertEqual(sums(copied.to_the_end()), sums(direct.wait("out", len(video._FORMATS))))

    def test_frames_from_python_play(self):
        consumer = self.consume(f"{WHOLE} ! {OUT}")
        images = numpy.random.default_rng(1).integers(256, size=(3, 8, 12, 3), dtype="u1")
        with video.Writer(self.client, "gstreamer", rate=25) as writer:
            for index, image in enumerate(images):
                writer.write(image, "BGR", pts=index * 40_000_000)
            with writer.frame("GRAY8", 16, 4, pts=120_000_000) as (grey,):
                grey[...] = 7
            self.assertRaises(poolclient.ClosedError, grey.sum)
            self.assertRaisesRegex(poolclient.InvalidError, "RGB needs", writer.write, images)
            self.assertRaisesRegex(poolclient.InvalidError, "uint8", writer.write, images[0] / 2)
            self.assertRaisesRegex(poolclient.InvalidError, "RGB9", writer.write, images, "RGB9")
        received = consumer.to_the_end()
        self.assertEqual(sums(received), [*map(md5, images), md5(b"\7" * 64)])
        self.assertEqual([(each["pts"], each["duration"]) for each in received],
                         [(index * 40_000_000, 40_000_000) for index in range(4)])
        self.assertEqual(consumer.texts("caps"), [
            f"video/x-raw, format=(string){name}, width=(int){width}, height=(int){height}, "
            "framerate=(fraction)25/1"
            for name, width, height in (("BGR", 12, 8), ("GRAY8", 16, 4))])

    def test_a_plane_that_is_in_other_hands_holds_its_frame_back(self):
        with video.Writer(self.client, "v") as writer:
            with writer.frame("I420", 4, 4) as planes:
                planes[1][...] = 1
            self.assertRaises(poolclient.ClosedError, planes[1].sum)
            with self.assertRaises(BufferError), writer.frame("I420", 4, 4) as planes:
                kept = {"luma": planes[0]}
            del kept, planes

    def test_a_slow_reader_learns_what_it_missed(self):
        with video.Reader(self.client, "v", depth=2) as reader, \
                video.Writer(self.client, "v") as writer:
            for shade in range(5):
                writer.write(numpy.full((2, 2), shade, "u1"), "GRAY8")
            self.assertEqual([(frame.array[0, 0], frame.dropped)
                              for frame in (reader.read(0), reader.read(0))], [(3, 3), (4, 0)])

    def send(self, channel, data, header=b"", tag=0):
        with self.client.pool("checked").acquire() as slot:
            slot.buf[:len(data)] = data
            channel.send_message(slot, header, size=len(data), tag=tag)

    def send_described(self, *frames):
        """Each has its caps, its bytes and its flags."""
        with self.client.sender("gstreamer") as channel, \
                self.client.sender("gstreamer/caps", history=1) as descriptions:
            for tag, (caps, data, flags) in enumerate(frames, 1):
                self.send(descriptions, caps.encode() + b"\0", tag=tag)
                header = video._Header(caps_id=tag, flags=flags)
                self.send(channel, data, video._LAYOUT.pack(*header))

    def test_frames_with_impossible_caps_are_skipped(self):
        consumer = self.consume()
        planar = "audio/x-raw,layout=non-interleaved,rate=1,channel-mask=(bitmask)0,format="
        cases = [planar + "ENCODED", planar + "S16LE,channels=268435456", "",
                 "a/b,c=" + "<" * 4000 + ">" * 4000, "video/x-raw,format=ENCODED,width=0,height=0"]
        self.send_described(*(frame for caps in cases
                              for frame in (("a/b", b"good", 0), (caps, b"bad", 0))))
        self.assertEqual(["caps" in each["text"] for each in consumer.wait("warning", len(cases))],
                         [True] * len(cases))
        self.assertEqual(sums(consumer.seen("out")), [md5(b"good")] * len(cases))

    def test_a_late_joiner_gets_headers_that_came_before_their_caps(self):
        """That is matroskamux's order."""
        relay = self.consume(f"{WHOLE} ! pooldsink name=in channel=b sync=false")
        self.send_described(("a/b", b"header", HEADER), ("a/b,c=1", b"missed", 0))
        wait_until(lambda: relay.count("in", "sent") == 2)
        late = self.consume(f"{WHOLE} channel=b ! {OUT}", "b")
        self.send_described(("a/b,c=1", b"frame", 0))
        self.assertEqual(late.wait("out")[0]["sum"], md5(b"header"))
        self.assertEqual(late.wait("out", 2)[1]["sum"], md5(b"frame"))

    def test_a_rate_or_time_that_is_not_whole_is_refused(self):
        self.assertRaisesRegex(poolclient.InvalidError, "numerator", video.Writer, self.client, "v",
                               rate=29.97)
        with video.Writer(self.client, "v", rate=numpy.int64(30)) as writer:
            self.assertRaisesRegex(poolclient.InvalidError, "whole", writer.write,
                                   numpy.zeros((2, 2), "u1"), "GRAY8", pts=0.5)

    def test_malformed_messages_are_skipped_with_the_cause(self):
        consumer = self.consume()
        good, _ = video._lay_out("GRAY8", 64, 48)
        wide = video._PER_PLANE.pack(2**31, 0, 0, 0)
        cases = [("no poold_media header", good._replace(magic=1)),
                 ("starts beyond", good._replace(start=9000)),
                 ("times are out of range", good._replace(pts=2**62)),
                 ("format or size", good._replace(format=b"x" * 24)),
                 ("do not fit", good._replace(height=49)),
                 ("have not arrived", good._replace(caps_id=5)),
                 ("do not fit", good._replace(strides=wide)),
                 ("caps are malformed", good._replace(caps_id=6)),
                 ("do not fit", good._replace(offsets=wide))]
        with self.client.sender("gstreamer") as frames, \
                self.client.sender("gstreamer/caps", history=1) as caps:
            self.send(caps, b"a/b\0\xff\xff\xff\xff", tag=6)
            for _, header in [*cases, ("", good)]:
                self.send(frames, bytes(64 * 48), video._LAYOUT.pack(*header))
            self.assertEqual(sums(consumer.wait("out")), [md5(bytes(64 * 48))])
        self.assertEqual(len(consumer.seen("warning")), len(cases))
        for (cause, _), warning in zip(cases, consumer.texts("warning")):
            self.assertIn(cause, warning)


class C(PipelineTestCase):
    def test_frames_from_c_play(self):
        consumer = self.consume()
        subprocess.run([PLUGIN_BUILD / "tests/gstreamer/media_sender"], check=True)
        self.assertEqual([(each["sum"], each["pts"]) for each in consumer.to_the_end()],
                         [(md5(bytes([shade]) * 64 * 48), shade * 1000) for shade in (1, 2, 3)])


@unittest.skipIf(PLUGIN_BUILD != BUILD, "GStreamer's tools cannot load a plugin that has ASan")
class Tools(PipelineTestCase):
    def test_gst_inspect_describes_the_elements(self):
        for element, word in (("pooldsink", "wait-for-consumers"), ("pooldsrc", "lossless")):
            self.assertIn(word, subprocess.check_output(["gst-inspect-1.0", element], text=True))

    def test_the_example_records_the_box(self):
        film = self.folder / "film.ogv"
        printed = subprocess.check_output(["client/examples/detector.sh", film, "6"], text=True,
                                          timeout=TIMEOUT)
        self.assertEqual(printed.count("the ball is at"), 6)
        with video.Reader(self.client, "gstreamer", lossless=True) as reader:
            self.play(f"filesrc location={film} ! oggdemux ! theoradec ! videoconvert ! "
                      "video/x-raw,format=RGB ! pooldsink sync=false")
            redness = [(frame.array[..., 0] > frame.array[..., 1].astype(int) + 60).sum()
                       for frame in reader]
        self.assertEqual([count > 60 for count in redness], [True] * 6)
