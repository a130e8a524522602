"""Prints one line for each vehicle: python examples/watch.py VIDEO_OR_CAMERA..."""

import sys

from bitlens import PlateTracker

for passage in PlateTracker().watch(*sys.argv[1:]):
    print(passage.text, passage.kind, passage.direction, flush=True)
