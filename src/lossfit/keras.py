"""Any head as the last layer and the loss of a Keras 3 model, on TensorFlow, JAX or PyTorch."""

from collections.abc import Mapping
from typing import Any, Self

from lossfit import backend, extras, heads
from lossfit.backend import Array
from lossfit.distributions import Distribution
from lossfit.heads import Head, networks
from lossfit.heads import context as contexts
from lossfit.heads.context import CENSORED
from lossfit.heads.labels import as_numbers

with extras.needed("keras", by="lossfit.keras"):
    import keras
    from keras import ops

__all__ = ["HeadLayer", "Loss", "labels"]


def labels(y: Array, *, context: Any = None, censored: Any = None) -> Array:
    """`y`, then any context, then any `censored`, as the columns of one `y_true`.

    A Keras loss sees nothing else about a row. Tell `Loss` which of them there are.
    """
    given = dict(context) if isinstance(context, Mapping) else {"context": context}
    marks = given.pop(CENSORED, None)
    if len(given) > 1:
        raise ValueError(f"A head reads one entry of context, but got {', '.join(given)}.")
    given[CENSORED] = marks if censored is None else censored
    y = as_numbers(y, "y") if backend.is_numpy(y) else backend.of(y).floating(y)
    extra = [contexts.beside(name, x, y[..., None]) for name, x in given.items() if x is not None]
    return backend.of(y).stack([y, *(backend.like(x, y) for x in extra)])


@keras.saving.register_keras_serializable(package="lossfit")
class HeadLayer(keras.layers.Layer):
    """A linear map to a head's raw outputs.

    A Keras loss sees nothing but a model's outputs, so any parameters that all rows share follow
    the raw outputs as further columns. `Loss`, `predict` and `distribution` take them apart.
    """

    def __init__(self, head: Head | str, **options: Any) -> None:
        # Under a mixed-precision policy, the last layer stays in full precision.
        super().__init__(**{"dtype": keras.config.floatx(), **options})
        self.supports_masking = True
        self._head = networks.ready(head)

    @property
    def head(self) -> Head:
        """The head as it stands, with the shared parameters baked in."""
        if self._head.shared is None or not self.built:
            return self._head
        return self._head.with_shared(self.shared.value)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        size, shared = self._head.n_outputs, self._head.shared
        small = keras.initializers.VarianceScaling(networks.INITIAL_GAIN**2 / 3)
        self.kernel = self.add_weight(
            shape=(input_shape[-1], size), initializer=small, name="kernel"
        )
        self.bias = self.add_weight(shape=(size,), initializer="zeros", name="bias")
        if shared is not None:
            start = keras.initializers.Constant(shared.tolist())
            self.shared = self.add_weight(shape=shared.shape, initializer=start, name="shared")

    def call(self, hidden: Array) -> Array:
        raw = ops.add(ops.matmul(hidden, self.kernel), self.bias)
        if self._head.shared is None:
            return raw
        return ops.concatenate([raw, ops.add(ops.zeros_like(raw[..., :1]), self.shared)], axis=-1)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], _width(self._head))

    def predict(self, outputs: Array, context: Any = None) -> Array:
        """The distribution's mean, or a point head's estimate, in the labels' units."""
        head, raw = _split(self._head.given(context), outputs)
        return head.predict(raw)

    def distribution(self, outputs: Array, context: Any = None) -> Distribution:
        """Each row's predictive distribution."""
        head, raw = _split(self._head.given(context), outputs)
        return head.distribution(raw)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "head": self._head.to_dict()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "head": heads.from_dict(config["head"])})


@keras.saving.register_keras_serializable(package="lossfit")
class Loss(keras.losses.Loss):
    """The head's loss on the outputs of a `HeadLayer`, or on any raw outputs.

    By default it is Σwℓ/Σw. A row of weight 0 may hold a NaN label. With `context=True` or
    `censored=True`, `y_true` comes from `lossfit.keras.labels` and holds those columns too.
    """

    def __init__(
        self,
        head: Head | str,
        reduction: str | None = "mean_with_sample_weight",
        *,
        context: bool = False,
        censored: bool = False,
        **options: Any,
    ) -> None:
        if not (isinstance(context, bool) and isinstance(censored, bool)):
            raise TypeError(
                "context and censored are True or False here. Give the rows' values to "
                "lossfit.keras.labels."
            )
        self.head, self.context, self.censored = networks.ready(head), context, censored
        if self.head.needs_context and not context:
            raise ValueError(
                f"This {self.head.name} head needs each row's {self.head.reads!r}: use "
                "Loss(head, context=True) with lossfit.keras.labels(y, context=...)."
            )
        # Stand-ins for the values, so that the head refuses now what it cannot honour.
        self._columns = list(contexts.entries(self.head, context or None, censored or None))
        super().__init__(reduction=reduction, **{"name": f"{self.head.name}_loss", **options})

    def __call__(self, y_true: Array, y_pred: Array, sample_weight: Array = None) -> Array:
        # Keras hands `call` no weights, but it has to know which rows they leave out.
        given = y_true if sample_weight is None else {"y": y_true, "weight": sample_weight}
        return super().__call__(given, y_pred, sample_weight)

    def call(self, y_true: Any, y_pred: Array) -> Array:
        y, weight = (y_true["y"], y_true["weight"]) if isinstance(y_true, dict) else (y_true, None)
        y, context = self._unpacked(y, y_pred)
        head, raw = _split(self.head.given(context), y_pred)
        if weight is None:
            return head.loss(raw, y)
        head, raw = head.bound(raw)
        y = head.beside(y, raw)
        if len(weight.shape) > len(y.shape):
            weight = weight[..., 0]
        elif 0 < len(weight.shape) < len(y.shape):  # one weight for each sequence
            weight = weight[..., None]
        return networks.weighted_losses(head, raw, y, ops.cast(weight != 0, raw.dtype))

    def get_config(self) -> dict[str, Any]:
        columns = {"context": self.context, "censored": self.censored}
        return {**super().get_config(), "head": self.head.to_dict(), **columns}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "head": heads.from_dict(config["head"])})

    def _unpacked(self, y_true: Array, y_pred: Array) -> tuple[Array, dict[str, Array] | None]:
        if not self._columns:
            return y_true, None
        if len(y_true.shape) < len(y_pred.shape) or y_true.shape[-1] != 1 + len(self._columns):
            raise ValueError(
                f"y_true needs the columns y, {', '.join(self._columns)}, but has shape "
                f"{tuple(y_true.shape)}. Make it with lossfit.keras.labels."
            )
        return y_true[..., 0], {name: y_true[..., k] for k, name in enumerate(self._columns, 1)}


def _width(head: Head) -> int:
    return head.n_outputs + (0 if head.shared is None else len(head.shared))


def _split(head: Head, outputs: Array) -> tuple[Head, Array]:
    """The head with any shared parameters that `outputs` carries, and the raw outputs."""
    if head.shared is None or outputs.shape[-1] != _width(head):
        return head, outputs
    shared = outputs[..., head.n_outputs :]
    while len(shared.shape) > 1:  # the first row's, as a sum because a batch may be empty
        shared = shared[:1].sum(0) if backend.is_numpy(shared) else ops.sum(shared[:1], 0)
    return head.bound(outputs[..., : head.n_outputs], shared)
