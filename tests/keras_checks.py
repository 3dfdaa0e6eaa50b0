"""`lossfit.keras` on one backend. test_array_libraries.py runs this in each library's process."""

import contextlib
import runpy
from pathlib import Path

import numpy as np
import pytest
from network_cases import ROWS, assert_close, batch_for, context_batch_for

import lossfit
from lossfit import heads

CASES = {"spend": heads.ZILN(), "rating": heads.Ordinal()}
ROOT = Path(__file__).parent.parent


def check_loss(keras):
    for case in CASES.values():
        head, raw, y, weight = batch_for(case)
        losses, spoiled = head.loss(raw, y), np.where(weight > 0, y, np.nan)
        loss = lossfit.keras.Loss(head)
        assert_close(loss(y[:, None], raw), losses.mean())
        assert_close(loss(spoiled, raw, weight), np.average(losses, weights=weight))
    assert_close(lossfit.keras.Loss(head, reduction=None)(spoiled, raw, weight), weight * losses)
    assert_close(loss(spoiled, raw, 0 * weight), 0.0)


def check_padded_sequences_under_mixed_precision(keras):
    head, _, y, _ = batch_for(heads.Ordinal())
    tokens = np.arange(ROWS).reshape(4, 12) % 5
    keras.config.set_dtype_policy("mixed_float16")
    embedding, layer = keras.layers.Embedding(5, 3, mask_zero=True), lossfit.keras.HeadLayer(head)
    keras.config.set_dtype_policy("float32")
    outputs = layer(embedding(tokens))
    assert keras.backend.standardize_dtype(outputs.dtype) == "float32"
    losses = head.loss(lossfit.backend.to_numpy(outputs)[..., :2], y.reshape(4, 12))
    assert_close(lossfit.keras.Loss(head)(y.reshape(4, 12), outputs), losses[tokens > 0].mean())


def check_fit_save_and_load(keras, folder):
    batches = {name: batch_for(case) for name, case in CASES.items()}
    x = np.stack([np.log1p(np.abs(batch.y)) * np.sign(batch.y) for batch in batches.values()], 1)
    y = {name: np.where(b.weight > 0, b.y, np.nan) for name, b in batches.items()}
    weights = {name: batch.weight for name, batch in batches.items()}
    features = keras.Input((len(CASES),))
    layers = {name: lossfit.keras.HeadLayer(b.head, name=name) for name, b in batches.items()}
    model = keras.Model(features, {name: layer(features) for name, layer in layers.items()})
    losses = {name: lossfit.keras.Loss(batch.head) for name, batch in batches.items()}
    model.compile(keras.optimizers.SGD(0.1), losses)
    history = model.fit(x, y, sample_weight=weights, batch_size=ROWS, epochs=15, verbose=0).history
    assert history["loss"][-1] < history["loss"][0] - 0.5
    assert layers["rating"].head != batches["rating"].head  # its thresholds were learned

    model.save(folder / "model.keras")
    loaded = keras.saving.load_model(folder / "model.keras")
    outputs, total = loaded.predict(x, batch_size=ROWS, verbose=0), 0
    for name, batch in batches.items():
        layer, head = loaded.get_layer(name), layers[name].head
        raw = outputs[name][:, : head.n_outputs]
        assert layer.head == head
        assert_close(layer.predict(outputs[name]), head.predict(raw), 1e-6)
        assert_close(layer.distribution(outputs[name]).std(), head.distribution(raw).std(), 1e-6)
        total += np.average(head.loss(raw, batch.y), weights=batch.weight)
    assert_close(loaded.evaluate(x, y, sample_weight=weights, batch_size=ROWS, verbose=0)[0], total)


def check_context_and_censoring(keras, folder):
    (head, raw, y, weight), context = context_batch_for(heads.Poisson(), True)
    exposure, censored = np.where(weight > 0, context["exposure"], np.nan), context["censored"] > 0
    packed = lossfit.keras.labels(y, context=exposure, censored=censored)
    layer = lossfit.keras.HeadLayer(head)
    model = keras.Sequential([keras.Input((1,)), layer])
    model.compile("sgd", lossfit.keras.Loss(head, context=True, censored=True))
    history = model.fit(raw, packed, sample_weight=weight, batch_size=ROWS, epochs=3, verbose=0)
    assert history.history["loss"][-1] < history.history["loss"][0]
    model.save(folder / "claims.keras")
    loss, outputs = keras.saving.load_model(folder / "claims.keras").loss, model(raw)
    found = lossfit.backend.to_numpy(outputs)
    losses = head.loss(found, y, context=context)
    assert_close(loss(packed, outputs, weight), np.average(losses, weights=weight))
    assert_close(layer.predict(outputs, y + 1), head.predict(found, context=y + 1))
    assert_close(layer.distribution(found, 2.0).mean(), head.predict(found, context=2.0))

    (ordinal, raw, y, _), context = context_batch_for(heads.Ordinal(), True)
    outputs = np.hstack([raw, np.tile(ordinal.shared, (ROWS, 1))])
    packed = lossfit.keras.labels(keras.ops.convert_to_tensor(y, "float32"), context=context)
    found = lossfit.keras.Loss(ordinal, censored=True)(packed, outputs)
    assert_close(found, ordinal.loss(raw, y, context=context).mean())
    for call, error, message in [
        (lambda: loss(y, raw[:, :1]), ValueError, "columns y, exposure, censored"),
        (lambda: lossfit.keras.Loss(head), ValueError, "context=True"),
        (lambda: lossfit.keras.Loss("mse", censored=True), ValueError, "mse cannot take"),
        (lambda: lossfit.keras.Loss(ordinal, censored=censored), TypeError, "True or False"),
        (lambda: lossfit.keras.labels(y, censored=censored[:2]), ValueError, "censored of shape"),
    ]:
        with pytest.raises(error, match=message):
            call()


def check_the_example():
    found = runpy.run_path(str(ROOT / "examples" / "from_lifetime_value.py"))["main"]()
    assert found["loss difference"] < 1e-4
    assert found["prediction difference"] < 1e-4
    assert 0.8 < found["predicted / actual total"] < 1.2


def check_the_docs(folder):
    """The test of the docs leaves this block out, to keep TensorFlow out of its process."""
    page = (ROOT / "docs" / "networks.md").read_text(encoding="utf-8")
    blocks = [part.split("```")[0] for part in page.split("## Keras")[1].split("```py\n")[1:]]
    names = {"heads": heads, "x": np.eye(ROWS, 8), "y": batch_for(heads.ZILN()).y}
    names.update(years=np.full(ROWS, 2.0), claims=np.arange(ROWS) % 4, capped=np.arange(ROWS) > 40)
    with contextlib.chdir(folder):
        exec("\n".join(blocks), names)
    assert names["mean"].shape == (ROWS,)


def run(folder):
    import keras

    keras.utils.set_random_seed(0)
    check_loss(keras)
    check_padded_sequences_under_mixed_precision(keras)
    check_fit_save_and_load(keras, folder)
    check_context_and_censoring(keras, folder)
    if keras.backend.backend() == "torch":  # once is enough, and this backend compiles nothing
        check_the_example()
        check_the_docs(folder)
    print("Keras on", keras.backend.backend())
