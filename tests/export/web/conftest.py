import pytest

from helpers import bitlens, require_programs


@pytest.fixture(scope="session")
def site_folder(tmp_path_factory):
    require_programs("npm")
    done = bitlens(
        "export", "plates", "--to", "web", "-o", folder := tmp_path_factory.mktemp("site")
    )
    assert done.returncode == 0, done.stderr
    return folder
