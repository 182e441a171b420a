"""Times `sidemark audit`, RapidOCR and pydicom's decoding, on the same files and the same core.

    pip install '.[deid]' python-gdcm pylibjpeg pylibjpeg-openjpeg
    python benchmarks/throughput.py SCRATCH PICTURE...

The pictures are enlarged to five million 12-bit pixels. Each run is a new process, so start-up
counts, and the files are in the page cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from full_size import SYNTAXES, write_files

SIDEMARK = Path(sys.executable).with_name("sidemark")
DECODE = """
import sys, pathlib, pydicom
for file in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    pydicom.dcmread(file).pixel_array
"""
OCR = """
import sys, pathlib, pydicom, rapidocr
threads = "EngineConfig.onnxruntime.intra_op_num_threads"
ocr = rapidocr.RapidOCR(params={"Global.max_side_len": 1024, threads: 1})
for file in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    ocr((pydicom.dcmread(file).pixel_array >> 4).astype("uint8"))
"""


def seconds(*command, cores=1):
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start = time.perf_counter()
    run = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=lambda: os.sched_setaffinity(0, allowed)
    )
    if run.returncode:
        sys.exit(run.stderr)
    return time.perf_counter() - start


def audit(folder, cores=1):
    with tempfile.TemporaryDirectory() as scratch:
        return seconds(SIDEMARK, "audit", folder, "--db", Path(scratch, "db"), cores=cores)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path, help="for 3 GB of files, which a later run reuses")
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--uncompressed", type=int, default=200, help="files")
    parser.add_argument("--compressed", type=int, default=50, help="files of each codec")
    arguments = parser.parse_args()

    folders = {name: arguments.scratch / syntax.keyword for name, syntax in SYNTAXES.items()}
    for name, syntax in SYNTAXES.items():
        count = arguments.compressed if syntax.is_compressed else arguments.uncompressed
        write_files(arguments.pictures, folders[name], count, syntax)
    os.sync()

    print(
        "| Files | MB each | `audit` | pydicom, only decoding | RapidOCR |\n|---|---|---|---|---|"
    )
    for name, folder in folders.items():
        sizes = [len(file.read_bytes()) for file in folder.iterdir()]
        ours = audit(folder)
        theirs = [seconds(sys.executable, "-c", script, folder) for script in (DECODE, OCR)]
        cells = [f"{1000 * each / len(sizes):.0f} ms ({each / ours:.1f} times)" for each in theirs]
        row = [f"{len(sizes)} {name}", f"{sum(sizes) / len(sizes) / 1e6:.1f}"]
        print(
            "|", " | ".join([*row, f"{1000 * ours / len(sizes):.0f} ms", *cells]), "|", flush=True
        )

    plain = folders["uncompressed"]
    repeated = arguments.scratch / "repeated"
    repeated.mkdir(exist_ok=True)
    for file, copy in product(plain.iterdir(), range(5)):
        if not (link := repeated / f"{copy}-{file.name}").exists():
            link.hardlink_to(file)
    print()
    for folder in (plain, repeated):
        one, two = (min(audit(folder, cores) for _ in range(3)) for cores in (1, 2))
        count = len(list(folder.iterdir()))
        print(f"{count} files: two cores give {one / two:.2f} times one, the best of 3 each")
    for words in (["--help"], ["read", min(plain.iterdir())]):
        median = sorted(seconds(SIDEMARK, *words) for _ in range(5))[2]
        print(f"sidemark {words[0]}: {median:.2f} s, the median of 5")


if __name__ == "__main__":
    main()
