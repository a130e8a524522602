import json
import multiprocessing
import pickle
import re
import shutil
import subprocess
import sys

import pytest

from bitlens import BitlensError, CodeScanner, DocumentClassifier, PlateReader
from bitlens.edge.pipelines import example_for, open_pipeline
from bitlens.edge.runtime.model import Model, shipped_models
from helpers import EXAMPLE, EXAMPLE_TEXT, ROOT, texts


class TinyReader(PlateReader):
    def __init__(self, least):
        super().__init__("tiny")
        self.least = least


def copy_of(pipeline):
    return pickle.loads(pickle.dumps(pipeline))


@pytest.mark.parametrize("name", shipped_models())
def test_a_copy_reads_as_the_original_does(name):
    pipeline = open_pipeline(name)
    picture = example_for(pipeline.model)
    assert copy_of(copy_of(pipeline).read(picture)) == pipeline.read(picture) != []


def test_options_and_subclasses_survive():
    assert copy_of(CodeScanner(formats=["qr"])).read(example_for(Model("codes"))) == []
    with_text = copy_of(DocumentClassifier(text=True))
    assert with_text.read(example_for(with_text.model))[0].text
    tiny = copy_of(TinyReader(0.7))
    assert (type(tiny), tiny.least, tiny.model.name) == (TinyReader, 0.7, "tiny")


def test_a_process_opens_each_pipeline_once():
    reader = PlateReader()
    assert copy_of(reader) is copy_of(reader) is not copy_of(PlateReader())


def test_a_model_is_found_from_another_folder_and_refused_once_replaced(tmp_path, monkeypatch):
    shutil.copytree(Model("tiny").folder, tmp_path / "mine")
    monkeypatch.chdir(tmp_path)
    first, second = (pickle.dumps(PlateReader("mine")) for _ in range(2))
    monkeypatch.chdir(ROOT)
    assert texts(pickle.loads(first).read(EXAMPLE)) == [EXAMPLE_TEXT]
    shutil.copytree(Model().folder, tmp_path / "mine", dirs_exist_ok=True)
    with pytest.raises(BitlensError, match="not the model that was pickled"):
        pickle.loads(second)


def test_a_pool_of_new_processes_reads_and_reports_errors(reader):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(reader.read, [EXAMPLE] * 3) == [reader.read(EXAMPLE)] * 3
        with pytest.raises(BitlensError, match="not an image"):
            pool.map(reader.read, [b"words"])


def run_in(folder, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_manuals_pool_and_dask_examples_read_an_archive(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number in range(110):
        (photos / f"{number}.jpg").symlink_to(EXAMPLE)
    manual = (ROOT / "docs/archive.md").read_text("utf-8")
    (tmp_path / "pool.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    assert [line.split()[1] for line in run_in(tmp_path, "pool.py")] == [EXAMPLE_TEXT] * 110

    (photos / "bad.JPG").write_text("words")
    records = [*map(json.loads, run_in(tmp_path, ROOT / "examples/archive.py", "photos"))]
    assert [x["plates"][0]["text"] for x in records if "plates" in x] == [EXAMPLE_TEXT] * 110
    assert [x["source"] for x in records if "error" in x] == [str(photos / "bad.JPG")]
