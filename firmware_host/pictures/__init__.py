"""The picture service: every pipeline over HTTP."""
