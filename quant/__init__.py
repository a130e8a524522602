"""Training: DoReFa quantizers, layers, one trainer, and a subpackage for each task."""
