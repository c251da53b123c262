"""Turns pickles of GraphAdapter from releases up to 0.2 into model files.

Such a pickle names classes that are gone. So this installs the last release that has them from a
git clone of cpgda into a temporary folder, and lets that write the files. Each NAME.pickle gets a
NAME.pt beside it. A pickle can run any code: convert only your own.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

RELEASE = "0dd0d3b"

_CONVERT = """
import pathlib, pickle, sys
for path in map(pathlib.Path, sys.argv[1:]):
    pickle.loads(path.read_bytes()).save(path.with_suffix(".pt"))
    print("Wrote", path.with_suffix(".pt"))
"""


def convert(pickles: list[Path], clone: Path) -> None:
    """Write a model file beside each pickle, by the code that ``clone`` has at ``RELEASE``."""
    with TemporaryDirectory() as scratch:
        archive, site = Path(scratch, "cpgda.tar.gz"), Path(scratch, "site")
        export = ["git", "-C", str(clone), "archive", "--prefix=cpgda/", "-o", str(archive)]
        subprocess.run([*export, RELEASE], check=True)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*install, "--target", site, archive], check=True)
        # The user's own modules stay importable, but behind the release: -P drops this folder.
        folders = [str(site), os.environ.get("PYTHONPATH", ""), os.getcwd()]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
        command = [sys.executable, "-P", "-c", _CONVERT, *map(str, pickles)]
        subprocess.run(command, env=environment, check=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("pickles", nargs="+", type=Path, metavar="PICKLE")
    parser.add_argument("--clone", type=Path, default=Path(), help="default: the current folder")
    args = parser.parse_args(argv)
    for path in args.pickles:
        if not path.is_file():
            parser.error(f"{path} does not exist")
        if path.with_suffix(".pt").exists():
            parser.error(f"{path.with_suffix('.pt')} exists. Move it, or rename the pickle")
    try:
        convert(args.pickles, args.clone)
    except (OSError, subprocess.CalledProcessError) as error:
        parser.exit(2, f"The conversion needs git, pip and a whole clone of cpgda. {error}\n")


if __name__ == "__main__":
    main()
