"""Does the built wheel give the desktop's results on the platforms that boards have?

It needs Debian 12, with qemu-user-static, micromamba and uv. Emulated times are not board
figures, so it reports none.
"""

import itertools
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import click
import tomli

from benchmarks.figures import print_figures
from benchmarks.harness import inputs, matrix
from bitlens.edge.runtime.model import Model, shipped_models
from bitlens.edge.sources.images import save_image

_PROJECT = Path(__file__).parents[2]
_LEAST_AGREEMENT = 0.99
_MANYLINUX = ("2014", "_2_27", "_2_28", "_2_31", "_2_34", "_2_35", "_2_36")  # Debian 12 runs these
# The engines read this to choose their kernels, and crash on an x86 one.
_CPU_INFO = """processor\t: {}
BogoMIPS\t: 108.00
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""
Command = list[object]


def _run(*command: object) -> bytes:
    done = subprocess.run([*map(str, command)], capture_output=True)
    if done.returncode:
        raise click.ClickException(f"{command[:5]}: {done.stderr.decode()[-2000:]}")
    return done.stdout


def _native(folder: Path, version: str, *requirements: object) -> Command:
    if not (python := folder / "bin/python").exists():
        _run("micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", f"python={version}")
    install = sys.executable, "-m", "uv", "pip", "install", "--python", python
    _run(*install, "--only-binary", ":all:", "--reinstall-package", "bitlens", *requirements)
    return [python, "-I"]


def _oldest(folder: Path, wheel: Path) -> Command:
    """Every dependency at its declared floor, as JetPack 6 or an old image may have them."""
    floors = tomli.loads((_PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    options = "--resolution=lowest-direct", "tflite-runtime==2.14.0"
    return _native(folder, "3.10", *options, wheel, *floors)


def emulated(folder: Path, requirement: str, core: str = "cortex-a72") -> Command:
    """Debian's arm64 Python. The Cortex-A72 is a Raspberry Pi 4's core."""
    root, apt, python = folder / "root", folder / "apt", "python3.11"
    if not (root / "proc/cpuinfo").exists():
        for part in ("lists/partial", "archives/partial"):
            (apt / part).mkdir(parents=True, exist_ok=True)
        (apt / "status").touch()
        settings = {"Dir::State": apt, "Dir::State::status": apt / "status", "Dir::Cache": apt}
        options = [f"-o{name}={value}" for name, value in settings.items()]
        options += ["-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64", "-y"]
        _run("apt-get", *options, "update")
        wanted = "--download-only", "--no-install-recommends", python, "libstdc++6"
        _run("apt-get", *options, "install", *wanted)
        for package in apt.glob("archives/*.deb"):
            _run("dpkg", "-x", package, root)
        (root / "proc").mkdir(exist_ok=True)
        (root / "proc/cpuinfo").write_text("".join(map(_CPU_INFO.format, range(4))))
    target = root / f"usr/local/lib/{python}/dist-packages"
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in _MANYLINUX]
    options = ["--only-binary=:all:", "--python-version=3.11", "--upgrade", f"--target={target}"]
    _run(sys.executable, "-m", "pip", "install", *platforms, *options, requirement)
    return ["qemu-aarch64-static", "-cpu", core, "-L", root, root / "usr/bin" / python, "-I"]


def built_wheel(folder: Path) -> Path:
    _run(sys.executable, "-m", "pip", "wheel", "--no-deps", _PROJECT, "-w", folder)
    return max(folder.glob("bitlens-*.whl"), key=lambda path: path.stat().st_mtime)


_PLATFORMS: dict[str, Callable[[Path, Path], Command]] = {
    "python3.10": lambda folder, wheel: _native(folder, "3.10", f"{wheel}[tflite]"),
    "python3.13": lambda folder, wheel: _native(folder, "3.13", f"{wheel}[tflite]"),
    "oldest": _oldest,
    "aarch64": lambda folder, wheel: emulated(folder, f"{wheel}[tflite]"),
}


def _pictures(folder: Path, task: str, count: int) -> Path:
    scenes = itertools.islice(inputs.scenes(task, *matrix.SIZES["VGA"]), count)
    for index, (image, _) in enumerate(scenes):
        save_image(folder / f"{task}-{count}" / f"{index:04}.jpg", image)
    return folder / f"{task}-{count}"


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--only", type=click.Choice([*_PLATFORMS]), multiple=True, default=[*_PLATFORMS])
@click.option("--model", "models", multiple=True, help="Besides the shipped ones.")
@click.option("--count", type=click.IntRange(1), default=20, help="Generated pictures a task.")
def main(folder: Path, only: tuple[str, ...], models: tuple[str, ...], count: int) -> None:
    """Build the wheel, and run every pipeline on each platform. FOLDER keeps the downloads."""
    wheel = built_wheel(folder)
    names = [*shipped_models(), *models]
    tasks = {name: Model(name).metadata.task for name in names}
    pictures = {task: _pictures(folder, task, count) for task in set(tasks.values())}

    surest: dict[str, float] = defaultdict(float)  # of each case's results, on any platform

    def answers(python: Command) -> dict[str, str]:
        found = {}
        for model, engine in matrix.variants(names):
            task, options = tasks[model], ["--json", "--model", model, "--engine", engine]
            printed = _run(*python, "-m", "bitlens", task, pictures[task], *options)
            for index, line in enumerate(printed.splitlines()):
                case, results = f"{model}:{engine}:{index}", json.loads(line)[task]
                found[case] = inputs.answer(task, results)
                surest[case] = max([surest[case], *(x.get("confidence", 1) for x in results)])
        return found

    desktop, failed = answers([sys.executable]), []
    for name in only:
        theirs = answers(_PLATFORMS[name](folder / name, wheel))
        different = {case: surest[case] for case in desktop if theirs.get(case) != desktop[case]}
        counts = {"inputs": len(desktop), "answered": sum(map(bool, theirs.values()))}
        print_figures(f"platforms/{name}", counts | {"different": different})
        failed += [name] * (len(different) > (1 - _LEAST_AGREEMENT) * len(desktop))
    if failed:
        raise click.ClickException(f"results differ from the desktop's on {', '.join(failed)}")


if __name__ == "__main__":
    main()
