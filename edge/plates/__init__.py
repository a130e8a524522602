"""Licence plate reading."""
