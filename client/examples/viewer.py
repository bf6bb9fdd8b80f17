"""Finds the white square in each frame that camera.c sends, and ends when the camera does.

The arrays are the camera's own memory. Nothing here releases a slot: each goes back to the pool
when its last array does.
"""

import poolclient


def main() -> None:
    with poolclient.connect() as client:
        for slot in client.receiver("camera", report_no_sender=True):
            luma = slot.read_arrays()["luma"]
            left, top = luma.max(axis=0).argmax(), luma.max(axis=1).argmax()
            print(f"frame {slot.tag}: {luma.dtype} {luma.shape}, square at {left}, {top}")


if __name__ == "__main__":
    main()
