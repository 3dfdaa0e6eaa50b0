"""The head: labels and a model's raw outputs in; a loss, a prediction and a distribution out."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, cast, dataclass_transform

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Distribution, Terms
from lossfit.heads import censoring, labels, registry, survival
from lossfit.heads import context as contexts
from lossfit.heads.context import CENSORED, Context
from lossfit.heads.numerical import numerical_terms

Constants = dict[str, Any]
Target = tuple[Array, ...]  # labels as a head's formulas want them; each array has a row per label


@dataclass_transform(frozen_default=True, eq_default=False)
@dataclass(frozen=True, eq=False, repr=False)
class Head:
    """An immutable loss. A subclass's annotated attributes are its options.

    A new head sets `name` and `n_outputs`, and writes `make_distribution`, or else `row_loss`
    and `estimate`. Its derivatives are numerical until it writes `terms`.
    """

    name: ClassVar[str]
    support: ClassVar[labels.Support] = labels.REAL
    # How labels may change ("scale", "shift") with predictions following and raw outputs unmoved.
    invariances: ClassVar[tuple[str, ...]] = ()
    # The length of the circle that labels lie on. Not annotated, which would make it an option.
    period = cast("float | None", None)
    order = cast("Sequence[Any] | None", None)  # the categories that labels name, lowest first
    reads = cast("str | None", None)  # the entry of the rows' context that its formulas can use
    context = cast("Context", {})  # that of the rows at hand; only passing copies carry any

    # All that `fitted` learns, as arrays; empty in an unfitted head.
    constants: Mapping[str, Array] = field(default_factory=dict, kw_only=True)

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        """Where a head checks its options."""

    @property
    def n_outputs(self) -> int:
        """How many raw outputs it takes for each row."""
        return 1

    @property
    def shaping(self) -> tuple[bool, ...]:
        """Whether each output shapes the distribution, as a spread does, rather than places it."""
        return (False,) * self.n_outputs

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(f"output_{output}" for output in range(self.n_outputs))

    @property
    def directions(self) -> tuple[int, ...]:
        """For monotone constraints: 1 for each output that moves the whole distribution up,
        whatever the other outputs are; -1 for down; and 0 for the rest. Empty if none does."""
        return ()

    @property
    def is_fitted(self) -> bool:
        return len(self.constants) > 0

    @property
    def has_distribution(self) -> bool:
        """False for a point head."""
        return type(self).make_distribution is not Head.make_distribution

    @property
    def has_exact_gradient(self) -> bool:
        return type(self).terms is not Head.terms

    @property
    def takes_censoring(self) -> bool:
        """Whether a label may be only a lower bound."""
        return self.has_distribution and self.period is None

    @property
    def needs_context(self) -> bool:
        """Whether every call must give the entry of the context that it reads."""
        return False

    @property
    def shared(self) -> Array | None:
        """The parameters that all rows share, if there are any."""
        return self.constants.get("shared")

    def fitted(
        self, y: Any, sample_weight: Any = None, context: Any = None, censored: Any = None
    ) -> Self:
        """A new head whose all-zero raw outputs give the best constant fit to these labels."""
        reader = self.for_labels(y)
        given = contexts.entries(reader, context, censored)
        return reader.fitted_to_numbers(reader.as_numbers(y), sample_weight, given)

    def fitted_to_numbers(
        self, y: np.ndarray, sample_weight: Any, context: Context | None = None
    ) -> Self:
        if y.ndim != 1:  # labels of a network may have any shape
            y, sample_weight = y.ravel(), None if sample_weight is None else np.ravel(sample_weight)
        if not y.size:
            raise ValueError("There are no labels to fit.")
        weight = labels.as_weights(sample_weight, len(y))
        kept = weight > 0
        context = {n: contexts.as_column(n, x, kept) for n, x in self.own(context).items()}
        self.check_rows(y, context, kept)
        if not kept.all():
            y, weight, context = y[kept], weight[kept], contexts.taken(context, kept)
        head = self.with_constants({}).carrying(context)
        contexts.require_complete(head)
        learned = {"fitted": 1.0, **head._constants_of(y, weight)}
        head = head.with_constants({name: _frozen(value) for name, value in learned.items()})
        return head.recentred(y, weight).carrying({}) if context else head

    def check(self, y: Any) -> None:
        """Raise a ValueError if a label is outside this head's support."""
        self.check_numbers(self.as_numbers(y))

    def loss(
        self, raw: Array, y: Array, shared: Array = None, context: Any = None, censored: Any = None
    ) -> Array:
        """One loss for each label. `raw` is (..., n_outputs) and `y` is (...). Where `censored`
        is true, the label is a lower bound."""
        head, raw = self.given(context, censored).bound(raw, shared)
        return head.observed(raw, head.beside(y, raw)).loss()

    def gradient(
        self, raw: Array, y: Array, shared: Array = None, context: Any = None, censored: Any = None
    ) -> Array:
        """The loss's gradient in `raw`."""
        head, raw = self.given(context, censored).bound(raw, shared)
        return head.observed(raw, head.beside(y, raw)).gradient()

    def predict(self, raw: Array, shared: Array = None, context: Any = None) -> Array:
        """The distribution's mean, or a point head's estimate, in the labels' units."""
        head, raw = self.bound(raw, shared, context, precise=True)
        return head.estimate(raw)

    def distribution(self, raw: Array, shared: Array = None, context: Any = None) -> Distribution:
        """Each row's predictive distribution, in the labels' units."""
        head, raw = self.bound(raw, shared, context, precise=True)
        return head.make_distribution(raw)

    def compact(self) -> Self:
        """The form with few outputs, for engines that pay for each one."""
        return self

    def with_shared(self, values: Array) -> Self:
        """A head with these shared parameters baked in."""
        return self._sharing(_frozen(backend.to_numpy(values)))

    def with_constants(self, constants: Mapping[str, Array]) -> Self:
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__, constants=constants)
        return changed

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, numbers and strings, from which `heads.from_dict` rebuilds the head."""
        constants = {name: backend.to_numpy(x).tolist() for name, x in self.constants.items()}
        return {"name": self.name, "options": self.options(), "constants": constants}

    def options(self) -> dict[str, Any]:
        names = [entry.name for entry in dataclasses.fields(self) if entry.name != "constants"]
        return {name: _plain(getattr(self, name)) for name in names}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.to_dict() == other.to_dict()

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies go through the constructor: what it derives from the options may not pickle.
        fields = {entry.name: getattr(self, entry.name) for entry in dataclasses.fields(self)}
        return _constructed, (type(self), fields)

    def __hash__(self) -> int:
        return hash((type(self), repr(self.options())))

    def __repr__(self) -> str:
        defaults = {entry.name: _plain(entry.default) for entry in dataclasses.fields(self)}
        given = [f"{name}={x!r}" for name, x in self.options().items() if x != defaults[name]]
        return f"{type(self).__name__}({', '.join(given)})"

    # What a head writes.

    def fit_constants(self, y: np.ndarray, weight: np.ndarray) -> Constants:
        """Learn from checked float64 labels and positive weights that average 1."""
        return {}

    def make_distribution(self, raw: Array) -> Distribution:
        """The distribution for checked raw outputs. A point head leaves it out."""
        usable = ", ".join(head.name for head in registry.defaults() if head.has_distribution)
        raise ValueError(
            f"{self.name} is a point head: it has an estimate but no distribution. "
            f"For a distribution use one of: {usable}."
        )

    def estimate(self, raw: Array) -> Array:
        """The prediction; by default the distribution's mean."""
        return self.make_distribution(raw).mean()

    def row_loss(self, raw: Array, y: Array) -> Array:
        """One loss for each row; by default the negative log-likelihood."""
        return -self.make_distribution(raw).log_prob(y)

    def encode(self, y: Array, raw: Array) -> Target:
        """The work on labels that no raw output affects. Boosters do it once."""
        return (y,)

    def terms(self, raw: Array, target: Target) -> Terms:
        """The loss; its gradient in `raw`; and a positive curvature of the same shape."""
        return numerical_terms(self.row_loss, raw, *target)

    def improved(self, raw: np.ndarray, target: Target, weight: np.ndarray) -> Self:
        """A head whose shared parameters fit these raw outputs better."""
        return self

    def log_at_least(self, raw: Array, y: Array) -> Array:
        return self.make_distribution(raw)._log_at_least(backend.like(y, raw))

    def recentred(self, y: np.ndarray, weight: np.ndarray) -> Self:
        """This newly fitted head, centred for the context that it carries."""
        return self

    def check_context(self, values: np.ndarray) -> None:
        """Raise a ValueError if the entry that this head reads holds a bad value."""
        contexts.check(str(self.reads), values)

    def for_labels(self, y: Any) -> Self:
        """This head, with any option that the type of `y` settles."""
        return self

    def as_numbers(self, y: Any) -> np.ndarray:
        return labels.as_numbers(y, "y")

    # For heads, engines and adapters to call.

    def constant(self, name: str, template: Array) -> Array:
        """A fitted constant in the library, float type and device of `template`."""
        if name not in self.constants:
            raise ValueError(f"{self.name} needs labels first: use the head from head.fitted(y).")
        return backend.like(self.constants[name], template)

    def bound(
        self, raw: Array, shared: Array = None, context: Any = None, precise: bool = False
    ) -> tuple[Self, Array]:
        """The head with `shared` and `context` in place, and `raw` checked and in at least single
        precision."""
        raw = backend.of(raw).floating(raw)
        if precise and backend.is_numpy(raw):
            raw = backend.to_numpy(raw)
        if raw.shape[-1:] != (self.n_outputs,):
            raise ValueError(
                f"{self.name} takes raw outputs of shape (..., {self.n_outputs}), "
                f"but got {tuple(raw.shape)}."
            )
        head = self.given(context)
        contexts.require_complete(head)
        if head.context:
            head = head.carrying({n: contexts.beside(n, x, raw) for n, x in head.context.items()})
            if precise and backend.is_numpy(raw) and head.reads in head.context:
                head.check_context(head.context[str(head.reads)])
        return (head if shared is None else head._sharing(shared)), raw

    def given(self, context: Any, censored: Any = None) -> Self:
        """The head, carrying this context too. What it cannot honour is refused."""
        if context is None and censored is None:
            return self
        return self.carrying({**self.context, **contexts.entries(self, context, censored)})

    def carrying(self, context: Context) -> Self:
        changed = self.with_constants(self.constants)
        changed.__dict__["context"] = context
        return changed

    def own(self, context: Context | None) -> Context:
        """The entries for this head, of a context that several heads share."""
        return {name: x for name, x in (context or {}).items() if name in (self.reads, CENSORED)}

    def observed(self, raw: Array, y: Array, target: Target | None = None) -> Terms:
        """`terms` for labels as they were observed: some may be lower bounds."""
        if CENSORED not in self.context:
            return self.terms(raw, target or self.encode(y, raw))
        if target is None:  # a bound may lie outside the support
            finished = backend.of(y).where(self.context[CENSORED] != 0, labels.STAND_IN, y)
            target = self.encode(finished, raw)
        return censoring.censored_terms(self, raw, y, self.terms(raw, target))

    def beside(self, y: Array, raw: Array) -> Array:
        """One label for each row of `raw`, in its library, with the labels' own precision."""
        if backend.is_numpy(y) and np.asarray(y).dtype.kind not in "biuf":
            y = self.as_numbers(y)
        return labels.one_for_each_row(backend.of(raw).beside(y, raw), raw.shape[:-1], "labels")

    def accepts(self, y: np.ndarray) -> bool:
        return bool(self.support.contains(y).all())

    def check_rows(self, y: np.ndarray, context: Context, counted: np.ndarray) -> None:
        """Check labels and their context. Any head takes a lower bound of zero."""
        if self.reads in context:
            self.check_context(context[str(self.reads)][counted])
        if CENSORED in context:
            counted = counted & ((y != 0) | (context[CENSORED] == 0))
        self.check_numbers(y, counted)

    def check_numbers(self, y: np.ndarray, counted: np.ndarray | bool = True) -> None:
        missing = ~np.isfinite(y) & counted
        if missing.any():
            raise ValueError(
                f"Labels must be finite, not NaN or infinity, but {labels.describe(y, missing)}. "
                "No head fits such labels: drop those rows or give them weight 0."
            )
        huge = (np.abs(y) > labels.LARGEST_LABEL) & counted
        if huge.any():
            raise ValueError(f"Labels must be within ±1e100, but {labels.describe(y, huge)}.")
        outside = ~self.support.contains(y) & counted
        if outside.any():
            kept = y[np.broadcast_to(counted, y.shape)]
            fitting = [
                h.name for h in registry.defaults() if h.has_distribution and h.accepts(kept)
            ]
            raise ValueError(
                f"{self.name} needs labels that are {self.support.description}, but "
                f"{labels.describe(y, outside)}. Heads that fit: {', '.join(fitting)}."
            )

    def settle(self, **attributes: Any) -> None:
        """For `__post_init__`: tidy an option, or set a support or invariances that follow one."""
        self.__dict__.update(attributes)

    def _sharing(self, values: Array) -> Self:
        if self.shared is None:
            raise ValueError(f"This {self.name} head has no shared parameters.")
        if tuple(values.shape) != tuple(self.shared.shape):
            raise ValueError(f"shared must have shape {tuple(self.shared.shape)}.")
        return self.with_constants({**self.constants, "shared": values})

    def _constants_of(self, y: np.ndarray, weight: np.ndarray) -> Constants:
        if not np.any(self.context.get(CENSORED, False)):
            return self.fit_constants(y, weight)
        rows, filled, weight = survival.completed(y, weight, self.context[CENSORED])
        filled = np.where(self.support.contains(filled) & (self.order is None), filled, y[rows])
        return self.carrying(contexts.taken(self.context, rows)).fit_constants(filled, weight)


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def require_range(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    kinds = (int, np.integer) if whole else (int, float, np.number)
    if not isinstance(value, kinds) or not low <= value <= high:
        kind = "a whole number" if whole else "a number"
        raise ValueError(f"{name} must be {kind} from {low:g} to {high:g}; got {value!r}.")


def _constructed(head: type[Head], fields: dict[str, Any]) -> Head:
    return head(**fields)


def _frozen(value: Any) -> np.ndarray:
    array = np.array(value, dtype=np.float64)
    array.flags.writeable = False
    return array


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
