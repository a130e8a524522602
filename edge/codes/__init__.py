"""Picture codes and barcodes: making them, finding them and decoding them."""
