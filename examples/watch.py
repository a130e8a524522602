"""Prints each plate once as it appears: python examples/watch.py VIDEO_OR_CAMERA"""

import sys

from bitlens import PlateReader
from bitlens.edge.sources import frames

reader, seen = PlateReader(), set()
for frame in frames(sys.argv[1]):
    for plate in reader.read(frame.image):
        if plate.confidence >= 0.9 and plate.text not in seen:
            seen.add(plate.text)
            print(f"frame {frame.index}: {plate.text} ({plate.kind})")
