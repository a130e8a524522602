import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from bitlens import PlateReader

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session", params=["onnx", "tflite"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def reader(engine):
    return PlateReader(engine=engine)


@pytest.fixture(scope="session")
def data():
    if "BITLENS_DATA" not in os.environ:
        pytest.skip("BITLENS_DATA does not name a folder of real test photos")
    return Path(os.environ["BITLENS_DATA"])
