"""Pack what gpu.sh needs on an x86-64 Linux machine that has PyTorch but no network.

The archive holds the packages that such a machine lacks, in this environment's versions or the
last ones that its Python takes, and an ffmpeg for the baseline. It stays near 50 MB, because that
ffmpeg runs on the libraries in PyAV's wheel. Packing needs the network, and micromamba on the PATH.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

import av
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ARCHIVE = Path(__file__).resolve().with_name("offline.tar.gz")
PROJECT = tomllib.loads(ARCHIVE.parents[1].joinpath("pyproject.toml").read_text("utf-8"))["project"]
# The machine must have these, with whatever they require.
PRESENT = {
    "attrs", "filelock", "h5py", "httpcore2", "huggingface-hub", "jinja2", "joblib", "matplotlib",
    "msgpack", "numba", "numpy", "packaging", "pandas", "pillow", "psutil", "pyarrow", "pyyaml",
    "requests", "rich", "safetensors", "scikit-learn", "scipy", "timm", "torch", "torchvision",
    "tqdm", "transformers", "xxhash",
}  # fmt: skip
PLATFORMS = ["manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64"]


def lacking(python):
    found, waiting = {}, list(PROJECT["dependencies"])
    while waiting:
        needed = Requirement(waiting.pop())
        name = canonicalize_name(needed.name)
        applies = not needed.marker or needed.marker.evaluate({"python_version": python})
        if applies and name not in PRESENT and name not in found:
            found[name] = metadata.version(name)
            waiting += metadata.requires(name) or []
    return [f"{name}<={version}" for name, version in found.items()]


def add_packages(site, python):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    machine = [f"--python-version={python}", *(f"--platform={name}" for name in PLATFORMS)]
    subprocess.run([*install, *machine, "--target", site, *lacking(python)], check=True)
    for solver in site.glob("pulp/solverdir/*/*/"):  # 16 MB that the greedy scheduler never runs
        shutil.rmtree(solver)
    # affectflow runs from the checkout. Without a version, each job would search every package.
    own = metadata.distribution("affectflow")
    (record := site / f"affectflow-{own.version}.dist-info").mkdir()
    (record / "METADATA").write_text(str(own.metadata), "utf-8")


def add_ffmpeg(folder, scratch):
    """conda-forge's program looks for its libraries in ../lib, under their plain names."""
    release = av.ffmpeg_version_info.partition(".")[0]  # its minor releases share one interface
    create = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", scratch, f"ffmpeg={release}"], check=True)
    (folder / "bin").mkdir()
    shutil.copy(scratch / "bin/ffmpeg", folder / "bin")
    (folder / "lib").symlink_to("site/av.libs")
    for library in list(folder.glob("site/av.libs/lib*")):
        if named := re.fullmatch(r"(lib(?:av|sw)\w+)-\w+(\.so\.\d+).*", library.name):
            library.with_name(named[1] + named[2]).symlink_to(library.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="3.12", help="the version on the other machine")
    python = parser.parse_args().python
    if not shutil.which("micromamba"):
        parser.error("micromamba must be on the PATH, to fetch ffmpeg from conda-forge.")
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "packed")
        add_packages(folder / "site", python)
        add_ffmpeg(folder, Path(root, "ffmpeg"))
        (folder / "python-version").write_text(python)
        with tarfile.open(ARCHIVE, "w:gz", compresslevel=6) as archive:
            archive.add(folder, ".")
    print(f"Wrote {ARCHIVE}, {ARCHIVE.stat().st_size / 2**20:.0f} MiB, for Python {python}.")


if __name__ == "__main__":
    main()
