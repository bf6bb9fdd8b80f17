"""Finds the bright ball in each frame of the stream "cam", and sends the frame on as "marked", with
a red box around the ball. detector.sh runs it between a test video and a recorder."""

import numpy

import poolclient
from poolclient import video

RED = (255, 0, 0)


def main() -> None:
    with poolclient.connect() as client, video.Writer(client, "marked") as writer:
        writer.channel.wait_for_peer()
        for frame in video.Reader(client, "cam", lossless=True):
            rows, columns = numpy.nonzero(frame.array[..., 1] > 128)
            with writer.frame("RGB", frame.width, frame.height, like=frame) as (image,):
                image[...] = frame.array
                if rows.size:
                    top, bottom, left, right = rows[0], rows[-1], columns.min(), columns.max()
                    image[[top, bottom], left:right + 1] = RED
                    image[top:bottom + 1, [left, right]] = RED
                    print(f"at {frame.pts} ns, the ball is at {left}, {top}")


if __name__ == "__main__":
    main()
