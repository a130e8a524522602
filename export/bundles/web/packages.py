"""The site's npm packages, which are fetched when it is exported."""

import base64
import hashlib
import io
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from bitlens.edge.errors import ExportError


class Package(NamedTuple):
    name: str  # with its version
    sha512: str  # of its archive, as `npm view NAME dist.integrity` gives it
    files: dict[str, str]  # the site's name for each file that it takes


PACKAGES = (
    Package(
        "onnxruntime-web@1.31.1",
        "5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw==",
        {
            # Many hosts give .mjs a type that browsers refuse to run.
            "dist/ort.wasm.bundle.min.mjs": "onnxruntime/index.js",
            "dist/ort-wasm-simd-threaded.wasm": "onnxruntime/engine.wasm",
        },
    ),
    Package(
        "zxing-wasm@3.1.9",
        "JcAPYEebzxAg739eg3d3x9CQEFFDL/kjeFExjAT976w2ULqdOz5spxSZhi+QC/Ge8vF6Q8jGHhNsjGtoNSeu/Q==",
        {
            "dist/es/reader/index.js": "zxing/reader/index.js",
            "dist/es/share.js": "zxing/share.js",
            "dist/reader/zxing_reader.wasm": "zxing/engine.wasm",
            "LICENSE": "zxing/LICENSE.txt",
        },
    ),
)


def files_of(package: Package) -> dict[str, bytes]:
    content = _archive(package.name)
    if base64.b64encode(hashlib.sha512(content).digest()).decode() != package.sha512:
        raise ExportError(f"npm's copy of {package.name} does not have the pinned checksum")
    files = {}
    with tarfile.open(fileobj=io.BytesIO(content), mode="r|gz") as archive:
        for member in archive:
            name = package.files.get(member.name.removeprefix("package/"))
            if name and (file := archive.extractfile(member)):
                files[name] = file.read()
    return files


def _archive(name: str) -> bytes:
    if not (npm := shutil.which("npm")):
        raise ExportError(f"npm is not installed, and the site needs {name}: install Node.js")
    with tempfile.TemporaryDirectory() as folder:
        command = [npm, "pack", name, "--prefer-offline", "--ignore-scripts", "--loglevel=error"]
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        if done.returncode:
            raise ExportError(f"npm could not fetch {name}: {' '.join(done.stderr.split())}")
        return next(Path(folder).glob("*.tgz")).read_bytes()
