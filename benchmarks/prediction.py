"""The cost of `predict` beside its own trees: python -m benchmarks.prediction"""

import numpy as np

from benchmarks import report, tables
from lossfit.features import Table


def main() -> None:
    args = report.options(__doc__).parse_args()
    heads, rows = ("auto", "ordinal", "mse"), {}
    for entry in tables.real(args.data):
        train, test = entry.split()
        X = test.X.iloc[np.arange(20_000) % len(test.X)]
        rows[entry.name] = []
        for head in heads:
            model = report.fitted(head, train, args.threads)
            matrix = np.ascontiguousarray(model.features_.transform(Table(X)))
            boosters = [b.booster for m in model.model_.members for _, b in m.predictor.boosters]

            def trees_alone(boosters: list = boosters, matrix: np.ndarray = matrix) -> list:
                return [booster.predict(matrix, num_threads=args.threads) for booster in boosters]

            whole = report.timed(lambda model=model, X=X: model.predict(X))[1]
            rows[entry.name].append(whole / report.timed(trees_alone)[1] if boosters else np.nan)
    title = "`predict` on a data frame of 20,000 rows, over its trees alone on a ready matrix."
    report.ratios(title, {f"`{head}`": ".2f" for head in heads}, rows)


if __name__ == "__main__":
    main()
