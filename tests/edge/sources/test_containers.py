import subprocess

import pytest

from bitlens.edge.errors import InputError
from bitlens.edge.sources import frames
from helpers import require_programs


@pytest.mark.parametrize(
    "recipe",
    [
        "a.mkv", "a.ts", "a.m2ts", "a.flv", "a.wmv", "-movflags faststart a.mp4",
        "-movflags frag_keyframe+empty_moov -g 10 a.mp4",
    ],
)  # fmt: skip
def test_sound_may_outlast_the_picture_but_a_cut_file_is_truncated(tmp_path, recipe):
    require_programs("ffmpeg")
    tracks = "-f lavfi -i testsrc2=s=160x120:d=2 -f lavfi -i sine=d=6:r=22050 -b:a 32k -b:v 900k"
    subprocess.run(f"ffmpeg -v error {tracks} {recipe}".split(), cwd=tmp_path, check=True)
    (path,) = tmp_path.iterdir()
    assert len([*frames(path)]) == 50
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 800 * 188 + 101])
    with pytest.raises(InputError, match="truncated"):
        [*frames(path)]


def test_a_matroska_file_that_ends_in_zeros_is_truncated_and_a_live_one_is_not(tmp_path):
    require_programs("ffmpeg")
    command = "ffmpeg -v error -f lavfi -i testsrc2=s=160x120:d=2 -g 5 -cluster_time_limit 200"
    for options in ("-live 1 live.mkv", "a.mkv"):
        subprocess.run(f"{command} {options}".split(), cwd=tmp_path, check=True)
    assert len([*frames(tmp_path / "live.mkv")]) == 50
    content = (path := tmp_path / "a.mkv").read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="truncated"):
        [*frames(path)]
