"""The bits engine, whose kernels get faster as a network's widths get narrower.

docs/bits.md explains the method.
"""
