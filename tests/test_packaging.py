import os
import shutil
import subprocess
import sys

from bitlens.edge.runtime.model import Model, shipped_models
from helpers import EXAMPLE, EXAMPLE_TEXT, ROOT


def test_the_wheel_and_a_git_url_install_and_run_every_pipeline_without_torch(tmp_path):
    def run(*command, cwd=tmp_path, check=True):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        result = subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8"
        )
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result.stdout + result.stderr

    source, programs = tmp_path / "source", tmp_path / "venv" / "bin"
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: name and os.path.lexists(ROOT / name), listing.split("\0")):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
        run("git", *step, cwd=source)
    shutil.copy(EXAMPLE, tmp_path / "car.jpg")
    (tmp_path / "export.py").write_text("raise SystemExit('the package was shadowed')")
    run(sys.executable, "-m", "venv", "venv")

    run(programs / "pip", "wheel", "--no-deps", source, "-w", "wheels")
    run(programs / "pip", "install", *tmp_path.glob("wheels/*.whl"))
    assert EXAMPLE_TEXT in run(programs / "bitlens", "plates", "car.jpg", "--draw", "drawn")
    assert "京" in run(programs / "bitlens", "plates", "car.jpg", "--model", "classic")
    run(programs / "bitlens", "make-code", "car.jpg", "table 12", "-o", "code.png")
    assert "table 12" in run(programs / "bitlens", "codes", "code.png")
    for task in ("digits", "documents"):
        assert f'"{task}": [' in run(programs / "bitlens", task, "car.jpg", "--json")
    measured = run(programs / "bitlens", "bench", "--seconds", "0.1")
    assert "FPS" in measured and "bits: not tried: llvmlite is not installed" in measured
    assert "MMAC" in run(programs / "bitlens", "info")
    assert "torch" not in run(programs / "pip", "list")
    weights = tmp_path.glob("venv/lib/*/site-packages/bitlens/quant/shipped/*")
    assert {x.stem for x in weights} == {x for x in shipped_models() if Model(x).metadata.networks}
    for command, extra in (
        ("train plates . -o out", "[train]"),
        ("gate demo", "[gate]"),
        ("serve", "[serve]"),
        ("export default --to tflite -o out", "[export]"),
        ("plates car.jpg --engine tflite", "[tflite]"),
        ("plates car.jpg --engine bits", "[bits]"),
    ):
        (line,) = run(programs / "bitlens", *command.split(), check=False).splitlines()
        assert extra in line

    run(programs / "pip", "uninstall", "--yes", "bitlens")
    run(programs / "pip", "install", f"bitlens[gate] @ git+file://localhost{source}")
    assert "password" in run(programs / "bitlens", "gate", "init", "site")
    assert list(tmp_path.glob("venv/lib/*/site-packages/bitlens/firmware_host/web/static/app.js"))
    program = "from bitlens import PlateReader; print(PlateReader().read('car.jpg')[0].text)"
    assert run(programs / "python", "-c", program).strip() == EXAMPLE_TEXT
