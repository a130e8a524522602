"""Sorting whole pictures into classes that a user trained."""
