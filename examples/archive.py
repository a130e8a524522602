"""Reads a folder of photos with Dask: python examples/archive.py FOLDER [SCHEDULER]"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from dask.distributed import Client, as_completed

from bitlens import BitlensError, PlateReader

BATCH = 100
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".heic"}


def read_one(path: Path, reader: PlateReader) -> dict:
    try:
        return {"source": str(path), "plates": [asdict(plate) for plate in reader.read(path)]}
    except BitlensError as error:
        return {"source": str(path), "error": str(error)}


def read_batch(paths: list[Path], reader: PlateReader) -> list[dict]:
    return [read_one(path, reader) for path in paths]


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    paths = sorted(x for x in folder.rglob("*") if x.suffix.lower() in SUFFIXES)
    batches = [paths[start : start + BATCH] for start in range(0, len(paths), BATCH)]
    local = {"threads_per_worker": 1, "dashboard_address": None}
    with Client(sys.argv[2]) if sys.argv[2:] else Client(**local) as client:
        for done in as_completed(client.map(read_batch, batches, reader=PlateReader())):
            for record in done.result():
                print(json.dumps(record, ensure_ascii=False))
