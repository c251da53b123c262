"""Finds the published files: in CPGDA_DATA, else in the user's cache, else by one download."""

import hashlib
import json
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import pooch

from cp_plugins.errors import InputError

_GITHUB = "https://raw.githubusercontent.com"
ADDRESSES = {
    "citation": f"{_GITHUB}/yuntaodu/ASN/5659a0f9d598110c9349f7ec57c41f73c24a9ab2/data",
    "twitch": f"{_GITHUB}/benedekrozemberczki/MUSAE/5f901232957b6c9985d750aac48cda39a4b24285/input",
    "airport": f"{_GITHUB}/leoribeiro/struc2vec/77b4cc63e79a37b1496f340c7772d932038417ec/graph",
    "facebook": f"{_GITHUB}/sisaman/pyg-datasets/9a92bf1e84f73b7b24dd745eb14f13e4d1979769"
    "/datasets/facebook100",
    "webkb": f"{_GITHUB}/yandex-research/heterophilous-graphs"
    "/a431395582e929d88271309716bea4fe24ce6318/data",
    "cora-text": f"{_GITHUB}/thunlp/CANE/a0e7e7802c3e0f9daf3c230ca6ba91e314f3a749/datasets/cora",
    "bitcoin": f"{_GITHUB}/Starkiller13/LFN_project/afdf7f1e69d824f6044380969559fec91cfeee13/data",
    "imdb": f"{_GITHUB}/cynricfu/MAGNN/b8557f58ae04a7fe3e7a9fde64ea87c81b331efe/data/raw/IMDB",
    "counties": f"{_GITHUB}/000Justin000/gnn-residual-correlation"
    "/03608b39b0da2c64293ba685213585de4ff8291f/datasets/election",
    "f1": f"{_GITHUB}/TracingInsights/RaceData/7688b1dc932d89374f8693a78fc9687c813e3e55/data",
    "retail": f"{_GITHUB}/allanvc/onlineretail/3a77afe42f2650c54221573f9537e45cde646834/data",
    "cdnow": f"{_GITHUB}/CamDavidsonPilon/lifetimes/4f2833f4518621343bb6983eb3e540c11f66ec6a"
    "/lifetimes/datasets",
    "football": f"{_GITHUB}/martj42/international_results/65d212aac5deec5157071dcf6e9b05fce0223c84",
    "graphs": f"{_GITHUB}/bknyaz/graph_nn/72eaa1c6bd70a90fde772ad4a21049ccd6bc97a2/data",
}
CHECKSUMS: dict[str, str] = json.loads((files(__package__) / "checksums.json").read_bytes())


class UnavailableError(InputError):
    """A published file is not on this machine and cannot be downloaded."""


def cache_folder() -> Path:
    return Path(os.environ.get("CPGDA_CACHE") or pooch.os_cache("cpgda")).expanduser()


def address(name: str) -> str:
    family, rest = name.split("/", 1)
    if family == "pages":  # they are beside Twitch's files
        return f"{ADDRESSES['twitch']}/{Path(rest).stem.removeprefix('facebook_')}/{rest}"
    return f"{ADDRESSES[family]}/{Path(rest).name if family == 'graphs' else rest}"


def _local(name: str) -> Path | None:
    folder = os.environ.get("CPGDA_DATA")
    if not folder or not (path := Path(folder).expanduser() / name).is_file():
        return None
    if hashlib.sha256(path.read_bytes()).hexdigest() != CHECKSUMS[name]:
        raise InputError(
            f"{path} differs from the published file (its SHA-256 checksum does not match). "
            f"Replace it with {address(name)}"
        )
    return path


def _download(name: str) -> Path:
    path = cache_folder() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    downloader = pooch.HTTPDownloader(timeout=20)
    pooch.retrieve(address(name), CHECKSUMS[name], path.name, path.parent, downloader=downloader)
    return path


def fetch(names: Sequence[str]) -> list[Path]:
    """The verified paths of these files, named as in ``checksums.json``."""
    paths = []
    for number, name in enumerate(names):
        try:
            paths.append(_local(name) or _download(name))
        except InputError:
            raise
        except (OSError, ValueError) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP {status}" if status else type(error).__name__
            if not isinstance(error, OSError):
                cause = "its SHA-256 checksum does not match"
            listing = "".join(
                f"\n  {n}  from {address(n)}" for n in names[number:] if not _local(n)
            )
            raise UnavailableError(
                f"cannot download {name} ({cause}). Put these files under {cache_folder()}, or "
                f"under a folder that CPGDA_DATA names:{listing}"
            ) from None
    return paths
