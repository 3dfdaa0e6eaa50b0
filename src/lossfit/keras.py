"""Any head as the last layer and the loss of a Keras 3 model, on TensorFlow, JAX or PyTorch."""

from typing import Any, Self

import keras
from keras import ops

from lossfit import backend, heads
from lossfit.backend import Array
from lossfit.distributions import Distribution
from lossfit.heads import Head, networks

__all__ = ["HeadLayer", "Loss"]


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

    def predict(self, outputs: Array) -> Array:
        """The distribution's mean, or a point head's estimate, in the labels' units."""
        head, raw = _split(self._head, outputs)
        return head.predict(raw)

    def distribution(self, outputs: Array) -> Distribution:
        head, raw = _split(self._head, outputs)
        return head.distribution(raw)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "head": self._head.to_dict()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "head": heads.from_dict(config["head"])})


@keras.saving.register_keras_serializable(package="lossfit")
class Loss(keras.losses.Loss):
    """The head's loss on the outputs of a `HeadLayer`, or on any raw outputs.

    By default it is Σwℓ/Σw. A row of weight 0 may hold a NaN label.
    """

    def __init__(
        self, head: Head | str, reduction: str | None = "mean_with_sample_weight", **options: Any
    ) -> None:
        self.head = networks.ready(head)
        super().__init__(reduction=reduction, **{"name": f"{self.head.name}_loss", **options})

    def __call__(self, y_true: Array, y_pred: Array, sample_weight: Array = None) -> Array:
        # Keras hands `call` no weights, but it has to know which rows they leave out.
        given = y_true if sample_weight is None else {"y": y_true, "weight": sample_weight}
        return super().__call__(given, y_pred, sample_weight)

    def call(self, y_true: Any, y_pred: Array) -> Array:
        head, raw = _split(self.head, y_pred)
        if not isinstance(y_true, dict):
            return head.loss(raw, y_true)
        y, weight = head.beside(y_true["y"], raw), y_true["weight"]
        if len(weight.shape) > len(y.shape):
            weight = weight[..., 0]
        elif 0 < len(weight.shape) < len(y.shape):  # one weight for each sequence
            weight = weight[..., None]
        return networks.weighted_losses(head, raw, y, ops.cast(weight != 0, raw.dtype))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "head": self.head.to_dict()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "head": heads.from_dict(config["head"])})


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
