"""The Latin model on real photos of several countries, in turns with fast-alpr."""

import zipfile
from pathlib import Path

import click

from benchmarks.figures import data_option, print_figures
from benchmarks.plates.turns import scored_in_turns
from bitlens import PlateReader
from bitlens.edge.cli.console import FOLDER, print_error
from bitlens.edge.plates.labels import read_labels
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.tables import LABELS_FILE, read_table

_COUNTRIES = {"eu": "europe", "br": "br", "us": "us"}  # of each set


def _pictures_without_plates(data: Path) -> dict[str, list[bytes]]:
    with zipfile.ZipFile(data / "photos/test.zip") as archive:
        photos = [archive.read(x) for x in archive.namelist() if x.endswith(".webp")]
    folder = data / "documents/test"
    rows = [x for _, x in read_table((folder / LABELS_FILE).read_bytes(), "labels", {"file"})]
    others = [(folder / x["file"]).read_bytes() for x in rows if "other" in x.values()]
    return {"photos": photos, "documents": others}


@click.command()
@data_option
@click.argument("sets", type=FOLDER)
@click.option("--model", default="latin")
@click.option("--peer", type=FOLDER, help="Holds fast-alpr's detector, reader and its settings.")
def main(data: Path, sets: Path, model: str, peer: Path | None) -> None:
    """SETS has the folders eu, br and us, each with a labels.csv. O and 0 count as one."""
    reader, peers = PlateReader(model), {}
    if peer:
        from benchmarks.harness.fast_alpr_peer import open_peer

        peers = {"peer": open_peer(peer)}
    for name, countries in _COUNTRIES.items():
        readers = {"latin": reader.read, "narrowed": PlateReader(model, countries=countries).read}
        images = read_labels(sets / name, reader.region, print_error)
        scores, times = scored_in_turns(readers | peers, images, reader.region.shapes_of)
        for way, score in scores.items():
            sure = [is_right for confidence, is_right in score.reads if confidence >= SURE]
            counts = {"plates": score.plates, "right": score.right, "misread": score.misread}
            promise = {"sure": len(sure), "sure_and_wrong": sure.count(False)}
            print_figures(f"{name}/{way}", counts | promise | {"ms": times[way]})
    for name, pictures in _pictures_without_plates(data).items():
        found = sum(len(reader.read(picture)) for picture in pictures)
        print_figures(name, {"pictures": len(pictures), "plates": found})


if __name__ == "__main__":
    main()
