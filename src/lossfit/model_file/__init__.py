"""The model file: a zip archive of one JSON document and each member's predictor. No pickle."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from lossfit import engines, heads
from lossfit.atomic import atomic_write
from lossfit.extras import NotInstalled
from lossfit.features import Features
from lossfit.heads import registry
from lossfit.model import Member, Model
from lossfit.model_file import lightgbm_text, xgboost_json
from lossfit.sources import Columns

VERSION = 2
MAX_BYTES = 2**31  # unpacked
BOUNDED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # others unpack past their stated size
DOCUMENT, CHECKSUM = "model.json", "checksum"
TREE_CHECKS = {"lightgbm": lightgbm_text.check, "xgboost": xgboost_json.check}

Path = str | os.PathLike[str]


class Contents(NamedTuple):
    model: Model
    features: Features
    context: Columns
    target: str | None  # the labels' name
    settings: dict[str, Any]


def write(path: Path, contents: Contents) -> None:
    model = contents.model
    for member in model.members:
        if not registry.is_registered(member.head):
            raise ValueError(
                f"Cannot save {type(member.head).__name__}: decorate the class with "
                "@heads.register, so that loading can find it by name."
            )
    members = [
        {"head": member.head.to_dict(), "offset": member.offset.tolist(), "weight": member.weight}
        for member in model.members
    ]
    document = {
        "format": "lossfit",
        "version": VERSION,
        "engine": model.engine,
        "settings": contents.settings,
        "features": contents.features.to_dict(),
        "context": contents.context,
        "target": contents.target,
        "baseline": model.baseline,
        "members": members,
    }
    entries = {DOCUMENT: json.dumps(document, default=_plain).encode()}
    entries |= {_entry(k): member.predictor.to_bytes() for k, member in enumerate(model.members)}
    entries[CHECKSUM] = _checksum(entries.values())
    if sum(map(len, entries.values())) > MAX_BYTES:
        raise ValueError(f"The model is over the limit of {MAX_BYTES >> 30} GiB for a model file.")
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in entries.items():
            # A ZipInfo carries no date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)


def read[Built](path: Path, build: Callable[[Contents], Built]) -> Built:
    """What `build` makes of the file. A failure to do so also counts as damage."""
    with open(path, "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                return build(_unpacked(archive))
        except _Unusable as error:
            raise ValueError(f"Cannot load {path}: {error}") from None
        except MemoryError:
            raise ValueError(f"Cannot load {path}: it needs more memory than there is.") from None
        except Exception as error:  # zip, JSON and each library have kinds of their own
            raise ValueError(
                f"{path} is damaged, or is not a lossfit model file ({error})."
            ) from None


class _Unusable(Exception):
    """A file that may be sound, but that this program cannot use."""


def _unpacked(archive: zipfile.ZipFile) -> Contents:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise _Unusable(f"it unpacks to over the limit of {MAX_BYTES >> 30} GiB.")
    if any(entry.compress_type not in BOUNDED for entry in archive.infolist()):
        raise ValueError("it is compressed in another way")
    text = archive.read(DOCUMENT)
    document = json.loads(text)
    if document["format"] != "lossfit":
        raise ValueError("it has another format")
    if document["version"] > VERSION:
        raise _Unusable(
            f"it has format version {document['version']}, and this lossfit reads up to "
            f"{VERSION}. Upgrade lossfit."
        )
    if document["version"] == 1:
        document |= {"context": {}, "target": None, "baseline": {}}
    predictors = [archive.read(_entry(index)) for index in range(len(document["members"]))]
    if archive.read(CHECKSUM) != _checksum([text, *predictors]):
        raise ValueError("its contents have changed since it was saved")
    try:
        engine = engines.get(document["engine"])
    except NotInstalled as error:
        raise _Unusable(error) from None
    except ValueError:
        raise _Unusable(f"it needs the engine {document['engine']!r}. Upgrade lossfit.") from None
    features, members = Features.from_dict(document["features"]), []
    for saved, content in zip(document["members"], predictors, strict=True):
        if (name := saved["head"]["name"]) not in heads.names():
            raise _Unusable(
                f"import and register the class of its head, {name!r}, first. If that head is "
                "not your own, upgrade lossfit."
            )
        head = heads.from_dict(saved["head"])
        if check := TREE_CHECKS.get(document["engine"]):
            for booster in json.loads(content)["boosters"]:
                check(booster["model"])
        predictor = engine.predictor.from_bytes(content, len(features.owners), head.n_outputs)
        offset = np.array(saved["offset"], dtype=float).reshape(head.n_outputs)
        members.append(Member(head, predictor, offset, float(saved["weight"])))
    baseline = {k: (float(a), float(b), float(c)) for k, (a, b, c) in document["baseline"].items()}
    model = Model(document["engine"], tuple(members), baseline)
    context = dict(document["context"])
    if not all(isinstance(column, str | None) for column in context.values()):
        raise ValueError("its context names no columns")
    _try_out(model, len(features.owners))
    return Contents(model, features, context, document["target"], document["settings"])


def _try_out(model: Model, width: int) -> None:
    """Predict two rows, so that parts which do not fit together fail now and not in service."""
    if not model.members or not all(0 <= member.weight <= 1.001 for member in model.members):
        raise ValueError("its members have no valid weights")
    raws = model.raws(np.zeros((2, width), np.float32), threads=1)
    if not all(np.isfinite(raw).all() for raw in raws):
        raise ValueError("its outputs are not finite")
    readers = [member.head for member in model.members if member.head.needs_context]
    # There is no telling what context a head of the user's own would accept.
    if all(type(head).__module__.startswith("lossfit.") for head in readers):
        context = {str(head.reads): np.array([1, 1e12]) for head in readers}
        model.predict(raws, context, None, threads=1)


def _checksum(contents: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest().encode()


def _entry(index: int) -> str:
    return f"predictors/{index}"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"Cannot save {value!r}: options must be numbers, strings or lists of them.")
