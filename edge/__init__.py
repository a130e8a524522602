"""The runtime: engines, image and video input, and the pipelines. Never imports torch."""
