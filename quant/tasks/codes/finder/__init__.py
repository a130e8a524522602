"""The finder, which tells where in a frame any kind of code may be: its data and its task."""
