"""One row's time in onnxruntime, for each head: python -m benchmarks.onnx_latency"""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from onnx import TensorProto, helper

from benchmarks import report, tables
from lossfit import Regressor, heads

QUANTILES = (0.05, 0.95)


def session(model: Regressor, quantiles: tuple[float, ...] = ()) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        model.to_onnx(path := Path(folder, "model.onnx"), quantiles)
        return onnxruntime.InferenceSession(path, options)


def idle(runner: onnxruntime.InferenceSession) -> onnxruntime.InferenceSession:
    """A graph that takes the same inputs, and only hands the first one back."""
    kinds = {"tensor(double)": TensorProto.DOUBLE, "tensor(string)": TensorProto.STRING}
    ends = [
        helper.make_tensor_value_info(x.name, kinds[x.type], x.shape) for x in runner.get_inputs()
    ]
    graph = helper.make_graph([], "idle", ends, ends[:1])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    return onnxruntime.InferenceSession(model.SerializeToString())


def feeds(X: pd.DataFrame) -> dict[str, np.ndarray]:
    numbers = X.select_dtypes(["number", "bool"])
    return {name: X[[name]].to_numpy(float if name in numbers else object) for name in X}


def microseconds(runner: onnxruntime.InferenceSession, X: pd.DataFrame, count: int = 200) -> float:
    """The mean over different rows, so that no one path through the trees stays in the cache."""
    rows = [feeds(X.iloc[[row % len(X)]]) for row in range(count)]
    passes = timeit.repeat(lambda: [runner.run(None, row) for row in rows], number=1, repeat=5)
    return 1e6 * min(passes) / count


def main() -> None:
    args = report.options(__doc__).parse_args()
    for entry in tables.real(args.data):
        if args.data and (entry.X.shape[1] < 10 or entry.X.select_dtypes("category").empty):
            continue
        train, test = entry.split(most=10_000)
        title = (
            f"{entry.name}, {train.X.shape[1]} columns: microseconds for one row, on one thread."
        )
        report.header(
            title, "Head", "Trees", "Time", "With two quantiles", "Largest relative error"
        )
        suited = [h for h in heads.registry.defaults() if not h.needs_context and h.period is None]
        for name in [*(head.name for head in suited if head.accepts(train.y)), "auto"]:
            model = report.fitted(name, train, args.threads)
            forests = [b for m in model.model_.members for _, b in m.predictor.boosters]
            runner, expected = session(model), model.predict(test.X)
            error = np.abs(runner.run(["prediction"], feeds(test.X))[0] / expected - 1).max()
            fuller = ""
            if model.heads_[0].has_distribution:
                fuller = f"{microseconds(session(model, QUANTILES), test.X, 20):.0f}"
            trees = sum(forest.booster.num_trees() for forest in forests)
            time = microseconds(runner, test.X)
            report.row(f"`{name}`", trees, f"{time:.0f}", fuller, f"{error:.0e}")
        report.row(
            "Passing the inputs alone", "", f"{microseconds(idle(runner), test.X):.0f}", "", ""
        )


if __name__ == "__main__":
    main()
