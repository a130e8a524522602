"""The barrier's benchmarks, and the rigs that they share with its tests."""
