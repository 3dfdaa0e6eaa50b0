"""XGBoost beside LightGBM, in CRPS and time: python -m benchmarks.engines"""

from functools import partial

from benchmarks import report, tables


def measure(head: str, table: tables.Table, threads: int) -> list[float]:
    """XGBoost's CRPS, and its time to fit, over LightGBM's."""
    train, test = table.split()
    found = []
    for engine in ("xgboost", "lightgbm"):
        model, seconds = report.timed(partial(report.fitted, head, train, threads, engine=engine))
        quantiles = model.predict_distribution(test.X).quantile(tables.LEVELS)
        found.append((tables.crps(test.y, quantiles), seconds))
    return [ours / theirs for ours, theirs in zip(*found, strict=True)]


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--heads", nargs="+", default=["ordinal", "auto"])
    args = parser.parse_args()
    columns = {}
    for head in args.heads:
        columns |= {f"`{head}` CRPS": ".3f", f"`{head}` time": ".2f"}
    rows = {
        table.name: [ratio for head in args.heads for ratio in measure(head, table, args.threads)]
        for table in tables.real(args.data)
    }
    report.ratios(f"XGBoost / LightGBM on {args.threads} threads; lower is better.", columns, rows)


if __name__ == "__main__":
    main()
