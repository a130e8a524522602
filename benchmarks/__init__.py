"""The desktop harness: `python -m benchmarks`. It is not part of the wheel."""
