"""The web scanner, in headless Chromium."""
