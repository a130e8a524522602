import cv2
import numpy as np
import pytest

from benchmarks.web.phone import format_vectors, frame_of
from bitlens.edge.errors import ExportError
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.single.codes.checking import check_codes, codes_in
from bitlens.export.bundles.single.codes.pipeline import write_codes
from bitlens.export.bundles.single.running import runner
from helpers import ROOT

VECTORS = format_vectors()


@pytest.fixture(scope="module")
def run():
    return runner(write_codes(Model("codes")))


@pytest.mark.parametrize(
    ("density", "payload", "block"), VECTORS, ids=[x.name for x, *_ in VECTORS]
)
def test_the_cells_are_the_test_vectors_in_every_pose(run, density, payload, block):
    frame = frame_of(block, density)
    for picture in (np.rot90(x, turns) for x in (frame, frame[::-1]) for turns in range(4)):
        outputs = run(np.ascontiguousarray(picture))
        assert np.packbits(outputs["cells"][0, : outputs["count"][0]] > 0).tobytes() == block
        assert [x for x, _ in codes_in(outputs)] == [payload]


def test_several_codes_are_each_read_once(run):
    picture = np.hstack([frame_of(block, density)[:, 340:940] for density, _, block in VECTORS])
    assert sorted(x for x, _ in codes_in(run(picture))) == sorted(x for _, x, _ in VECTORS)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 3), (480, 640)])
def test_a_picture_of_any_shape_without_a_code_gives_none(run, shape):
    assert codes_in(run(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))) == []


def test_the_check_refuses_a_file_that_misses_a_code(run):
    picture = cv2.imread(str(ROOT / "docs" / "picture-code.png"))
    assert check_codes(Model("codes"), run, picture) == 4
    with pytest.raises(ExportError, match="where the model reads"):
        check_codes(Model("codes"), lambda image: run(image * 0), picture)
