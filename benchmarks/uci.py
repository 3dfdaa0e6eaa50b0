"""Negative log-likelihood on the standard UCI splits: python -m benchmarks.uci --data DIR"""

import numpy as np
import pandas as pd

from benchmarks import report, tables

# Duan et al. (2020), "NGBoost", as reprinted by Matsubara (2024), "Wasserstein Gradient Boosting".
NGBOOST = {
    "concrete": 3.04, "energy": 0.60, "kin8nm": -0.49, "naval": -5.34,
    "power": 2.79, "protein": 2.81, "yacht": 0.20,
}  # fmt: skip


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--engine", default="lightgbm")
    parser.add_argument("--splits", type=int, default=20, help="at most this many for each set")
    parser.add_argument("--sets", nargs="+", default=list(NGBOOST), choices=list(NGBOOST))
    args = parser.parse_args()
    if args.data is None:
        parser.error("the UCI sets are not on PyPI: give --data")
    entries = {entry["name"]: entry for entry in tables.manifest(args.data)}
    report.header(f"`auto` on {args.engine}.", "Set", "Splits", "NLL", "At atoms", "NGBoost")
    for name in args.sets:
        table = tables.read(args.data, entries[f"uci_{name}"])
        splits = pd.read_parquet(args.data / entries[f"uci_{name}"]["splits_file"])
        losses, at_atoms = [], []
        for _, listed in list(splits.groupby("split"))[: args.splits]:
            tested = np.isin(np.arange(len(table.y)), listed["row"])
            train, test = table.rows(np.flatnonzero(~tested)), table.rows(np.flatnonzero(tested))
            model = report.fitted("auto", train, args.threads, engine=args.engine)
            predicted = model.predict_distribution(test.X)
            # A mass is not comparable with NGBoost's densities. Just beside an atom, only the
            # density counts, so the mass on the atom is forfeited.
            beside = np.nextafter(test.y, np.median(test.y) + 0.123 * test.y.std())
            is_atom = predicted.cdf(test.y) - predicted.cdf(np.nextafter(test.y, -np.inf)) > 1e-9
            losses.append(-predicted.log_prob(np.where(is_atom, beside, test.y)).mean())
            at_atoms.append(is_atom.mean())
        spread = np.std(losses) / np.sqrt(max(len(losses) - 1, 1))
        score = f"{np.mean(losses):.2f} ± {spread:.2f}"
        report.row(name, len(losses), score, f"{np.mean(at_atoms):.1%}", f"{NGBOOST[name]:.2f}")


if __name__ == "__main__":
    main()
