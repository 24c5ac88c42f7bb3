"""Measures the figures of docs/contracts.md. It installs griffe and httpx in a scratch folder.

uv run python tools/compare_griffe.py [pairs | speed | releases]
"""

import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ferrule.conformance import diff, emit, report

ROOT = Path(__file__).parents[1]
PACKAGES = ("attrs", "click", "httpx", "msgspec", "packaging")
HTTPX = ("0.27.2", "0.28.0", "0.28.1")
# What `griffe check` does, for each pair's folder.
GRIFFE = """
import importlib.metadata, json, sys
import griffe

def breaks(folder):
    old, new = (
        griffe.load("lib", search_paths=[f"{folder}/{side}"], resolve_aliases=True)
        for side in ("old", "new")
    )
    return any(True for _ in griffe.find_breaking_changes(old, new))

print(json.dumps([importlib.metadata.version("griffe"), list(map(breaks, sys.argv[1:]))]))
"""


def install(folder: Path, *wanted: str) -> Path:
    command = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target"]
    subprocess.run([*command, folder, *wanted], check=True, cwd=ROOT)
    return folder


def pairs(scratch: Path) -> None:
    table = runpy.run_path(str(ROOT / "tests/support/contract_pairs.py"))
    cases = table["pairs"]()
    folders = [scratch / str(number) for number in range(len(cases))]
    for folder, pair in zip(folders, cases, strict=True):
        table["write_package"](folder / "old/lib", pair.old)
        table["write_package"](folder / "new/lib", pair.new)

    def verdict(folder: Path) -> str:
        return diff(emit("lib", path=[folder / "old"]), emit("lib", path=[folder / "new"])).bump

    with ThreadPoolExecutor(2) as pool:
        ours = list(pool.map(verdict, folders))
    environment = os.environ | {"PYTHONPATH": str(install(scratch / "griffe", "griffe"))}
    printed = subprocess.check_output([sys.executable, "-c", GRIFFE, *folders], env=environment)
    version, theirs = json.loads(printed)
    rows = list(zip(cases, ours, theirs, strict=True))
    print(f"| right verdict | pairs | Ferrule | griffe {version} |\n|---|---|---|---|")
    for bump in ("major", "minor", "none"):
        some = [row for row in rows if row[0].bump == bump]
        right = sum(our == bump for _, our, _ in some)
        agreed = sum(their == (bump == "major") for _, _, their in some)
        print(f"| {bump} | {len(some)} | {right} | {agreed} |")
    print("\n| change | right verdict | Ferrule | griffe |\n|---|---|---|---|")
    for pair, our, their in rows:
        said = "breaking" if their else "passes"
        said = said if their == (pair.bump == "major") else f"**{said}**"
        print(f"| {pair.title} | {pair.bump} | {our} | {said} |")


def speed(scratch: Path) -> None:
    folder = install(scratch / "packages", *PACKAGES)
    print("| package | doors | CPU seconds | same bytes |\n|---|---|---|---|")
    for name in PACKAGES:
        command = ["ferrule", "contract", "emit", name, "--path", str(folder)]
        seconds, outputs = [], set()
        for seed in range(5):
            start = sum(os.times()[2:4])
            seeded = os.environ | {"PYTHONHASHSEED": str(seed)}
            outputs.add(subprocess.check_output(command, env=seeded))
            seconds.append(sum(os.times()[2:4]) - start)
        version = next(folder.glob(f"{name}-*.dist-info")).stem.partition("-")[2]
        doors = len(json.loads(min(outputs))["doors"])
        same = "yes" if len(outputs) == 1 else "no"
        print(f"| {name} {version} | {doors} | {statistics.median(seconds):.2f} | {same} |")


def releases(scratch: Path) -> None:
    built = [emit("httpx", path=[install(scratch / v, f"httpx=={v}")]) for v in HTTPX]
    for index in range(len(HTTPX) - 1):
        print(f"httpx {HTTPX[index]} to {HTTPX[index + 1]}")
        print(report(diff(built[index], built[index + 1])))


if __name__ == "__main__":
    for part in (pairs, speed, releases):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as place:
                part(Path(place))
