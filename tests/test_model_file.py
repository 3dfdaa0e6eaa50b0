"""Saving and loading, and what happens to files that cannot be loaded."""

import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from head_cases import CASES
from sklearn.exceptions import NotFittedError
from table_cases import learnable, summary

from lossfit import Regressor, engines, heads, load, model_file

STORED = Path(__file__).parent / "models"
CURRENT = STORED / f"v{model_file.VERSION}"
SOUND = CURRENT / "ziln.lossfit"


def rows(folder):
    return pl.read_csv(folder / "rows.csv", try_parse_dates=True)


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("v*/*.lossfit")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_file_predicts_as_it_did_when_written(path):
    model, X = load(path), rows(path.parent)
    expected = json.loads(path.with_suffix(".json").read_text())
    assert model.predict(X).tolist() == pytest.approx(expected["prediction"])
    if "levels" in expected:
        quantiles = model.predict_distribution(X).quantile(expected["levels"])
        np.testing.assert_allclose(quantiles, expected["quantiles"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*youtube")
@pytest.mark.parametrize("head", [*CASES, "auto", ["ziln", heads.ZIGamma()]], ids=repr)
def test_a_round_trip_changes_nothing(engine, head, tmp_path):
    X, y = learnable(head if isinstance(head, heads.Head) else heads.ZILN(), 200)
    model = engine.regressor(head, brief=True).fit(X[:150], y[:150], eval_set=(X[150:], y[150:]))
    model.save(tmp_path / "first")
    loaded = load(tmp_path / "first")
    np.testing.assert_array_equal(summary(loaded, X[:20]), summary(model, X[:20]))
    np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert loaded.heads_ == model.heads_
    assert loaded.get_params() == {**model.get_params(), "n_jobs": None}


def test_equal_models_give_equal_files_and_a_loaded_one_saves_again(tmp_path):
    first, second, X = tmp_path / "first", tmp_path / "second", rows(CURRENT)
    load(SOUND).save(first)
    load(SOUND).save(second)
    assert first.read_bytes() == second.read_bytes()
    np.testing.assert_array_equal(load(first).predict(X), load(SOUND).predict(X))


def test_a_model_of_a_few_rows_with_numpy_settings_round_trips(tmp_path):
    model = Regressor("mse", engine_params={"num_leaves": np.int64(3)}, random_state=np.int64(1))
    model.fit([[0], [1]], [2, 4]).save(str(tmp_path / "model"))
    assert load(str(tmp_path / "model")).predict([[0]]) == pytest.approx(3)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path = tmp_path / "model"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        load(SOUND).save(path)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_what_cannot_be_saved_is_explained(tmp_path):
    class Private(heads.MSE):
        name = "private"

    with pytest.raises(NotFittedError):
        Regressor().save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"heads\.register"):
        Regressor(Private()).fit([[0], [1]], [2, 4]).save(tmp_path / "model")
    with pytest.raises(FileNotFoundError, match=r"folder .* does not exist"):
        load(SOUND).save(tmp_path / "nowhere" / "model")
    assert not list(tmp_path.iterdir())


def test_the_size_limit_holds_for_writing_and_reading(tmp_path, monkeypatch):
    model = load(SOUND)
    monkeypatch.setattr(model_file, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="over the limit"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="over the limit"):
        load(SOUND)


def entries():
    with zipfile.ZipFile(SOUND) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def archived(path, contents):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def edited(path, place, value):
    """A copy of the sound file, with `value` at a place in its document; `...` deletes it."""
    contents = entries()
    node = document = json.loads(contents["model.json"])
    for key in place[:-1]:
        node = node[key]
    if value is ...:
        del node[place[-1]]
    else:
        node[place[-1]] = value
    return archived(path, {**contents, "model.json": json.dumps(document)})


def places(node):
    """The path to each entry of a document, taking only the first of a list."""
    keys = (
        node if isinstance(node, dict) else range(len(node[:1])) if isinstance(node, list) else ()
    )
    for key in keys:
        yield (key,)
        yield from ((key, *rest) for rest in places(node[key]))


def test_a_truncated_file_is_called_damaged(tmp_path):
    content = SOUND.read_bytes()
    for length in [*range(0, len(content), 97), len(content) - 1]:
        (tmp_path / "model").write_bytes(content[:length])
        with pytest.raises(ValueError, match="model is damaged"):
            load(tmp_path / "model")


def test_a_flipped_byte_is_noticed_or_changes_nothing(tmp_path):
    content, path, X = SOUND.read_bytes(), tmp_path / "model", rows(CURRENT)
    expected, refusals = load(SOUND).predict(X), []
    for at in [*range(0, len(content), 13), *range(len(content) - 200, len(content))]:
        path.write_bytes(content[:at] + bytes([content[at] ^ 0x0F]) + content[at + 1 :])
        try:
            model = load(path)
        except ValueError as error:
            refusals.append(str(error))
        else:  # the byte was in a date or the like, which the zip format keeps
            np.testing.assert_array_equal(model.predict(X), expected)
    assert len(refusals) > len(content) / 15
    assert all(str(path) in refusal for refusal in refusals)


@pytest.mark.parametrize("value", [..., None, "text", [[]], {"a": 1}, np.nan], ids=repr)
def test_a_missing_or_mistyped_value_is_called_damage(tmp_path, value):
    for place in places(json.loads(entries()["model.json"])):
        path = edited(tmp_path / "model", place, value)
        if zipfile.Path(path, "model.json").read_bytes() != entries()["model.json"]:
            with pytest.raises(ValueError, match="is damaged"):
                load(path)


@pytest.mark.parametrize("name", ["model.json", "predictors/0", "checksum"])
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_missing_or_cut_entry_is_called_damaged(tmp_path, name, kept):
    contents = entries()
    content = contents.pop(name)
    if kept is not None:
        contents[name] = content[: int(kept * len(content))]
    with pytest.raises(ValueError, match="is damaged"):
        load(archived(tmp_path / "model", contents))


@pytest.mark.parametrize(
    "content", [b"a,b\n1,2\n", b"{}", pickle.dumps([1]), {"sheet.xml": "<a/>"}]
)
def test_a_foreign_file_is_refused(tmp_path, content):
    path = tmp_path / "model"
    archived(path, content) if isinstance(content, dict) else path.write_bytes(content)
    with pytest.raises(ValueError, match="not a lossfit model file"):
        load(path)


def test_a_newer_file_asks_for_an_upgrade_whatever_else_it_holds(tmp_path):
    document = json.dumps({"format": "lossfit", "version": model_file.VERSION + 1})
    with pytest.raises(ValueError, match=f"version {model_file.VERSION + 1}.*Upgrade lossfit"):
        load(archived(tmp_path / "model", {"model.json": document}))


def test_an_engine_of_a_later_release_is_named(monkeypatch):
    monkeypatch.delitem(engines._CLASSES, "lightgbm")
    with pytest.raises(ValueError, match=r"engine 'lightgbm'\. Upgrade lossfit"):
        load(SOUND)


def test_a_head_that_is_not_registered_here_is_named(monkeypatch):
    monkeypatch.delitem(heads.registry._REGISTERED, "ziln")
    with pytest.raises(ValueError, match=r"register .*'ziln'"):
        load(SOUND)
