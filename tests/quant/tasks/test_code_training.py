import numpy as np
import zxingcpp

from bitlens import CodeScanner
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import load_image, save_image
from bitlens.export.folder import read_graphs
from bitlens.quant.quantizers import Bits
from bitlens.quant.runs.recipe import Recipe
from bitlens.quant.tasks.codes.finder import collages
from bitlens.quant.tasks.codes.training import train_codes
from bitlens.quant.trainer import Schedule
from code_models import released_code_model
from helpers import EXAMPLE


def weights(model, network):
    return np.concatenate([x.weights.ravel() for x in read_graphs(model)[network].convolutions()])


def test_a_model_from_the_release_gains_a_finder_that_trains_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(collages, "_BARCODES", 60)
    monkeypatch.setattr(collages, "_PICTURE_CODES", 2)
    save_image(tmp_path / "photos/car.jpg", load_image(EXAMPLE))
    recipe = Recipe(
        (tmp_path / "photos",),
        Bits(4, 8),
        Schedule(learning_rate=3e-4),
        steps=(3,),
        start=str(released_code_model(tmp_path / "old")),
        options={"network": "finder", "maps": "shallow"},
    )
    runs = train_codes(recipe, tmp_path / "new", print)
    assert runs["finder"].history[-1]["recall"] > 0.6
    new, shipped = Model(tmp_path / "new"), Model("codes")
    assert (weights(new, "detector") == weights(shipped, "detector")).mean() > 0.999
    assert (weights(new, "finder") != weights(shipped, "finder")).any()
    code = np.array(zxingcpp.create_barcode("hello", zxingcpp.QRCode).to_image(scale=5))
    page = np.pad(code, 500, constant_values=255)
    assert [x.text for x in CodeScanner(new.folder).read(page)] == ["hello"]
