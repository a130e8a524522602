"""Sorting documents by their looks and their words."""
