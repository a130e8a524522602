"""A static site that scans with a phone's camera. See docs/web.md."""
