"""The bits engine against the stock ones, and on processors that are not at hand."""
