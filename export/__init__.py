"""The integer graph, its reference interpreter, and the file formats written from it."""
