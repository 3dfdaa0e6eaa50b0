"""CRPS and time against the peers: python -m benchmarks.accuracy"""

import json
import math
import sys
from functools import partial
from pathlib import Path

from benchmarks import report, tables
from benchmarks.peers import PEERS

TIMED = ("plain", "quantile models", "LightGBMLSS")  # always run afresh


def measure(table: tables.Table, threads: int, known: dict, timing: bool) -> tuple[dict, dict]:
    """Each contender's CRPS and seconds. `known` holds peers' scores, and gains the new ones."""
    train, test = table.split()
    ours = ["auto", "ordinal", "ziln"][: 3 if table.y.min() == 0 else 2] if timing else ["auto"]
    contenders = {head: partial(report.our_quantiles, head) for head in ours}
    contenders |= {n: PEERS[n] for n in PEERS if n not in known or (timing and n in TIMED)}
    scores, seconds = dict(known), {}
    for name, contender in contenders.items():
        print(f"{table.name}: {name}", file=sys.stderr)
        run = partial(contender, train, test.X, threads)
        found, seconds[name] = (
            report.timed(run) if timing and name in (*ours, *TIMED) else (run(), 0)
        )
        scores[name] = math.inf if found is None else tables.crps(test.y, found)
    known |= {name: scores[name] for name in PEERS}
    return scores, seconds


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the slow peers' scores")
    args = parser.parse_args()
    cache = json.loads(args.cache.read_text()) if args.cache and args.cache.exists() else {}

    def run(table: tables.Table, timing: bool) -> tuple[dict, dict, str]:
        scores, seconds = measure(table, args.threads, cache.setdefault(table.name, {}), timing)
        if args.cache:
            args.cache.write_text(json.dumps(cache, indent=1))
        return scores, seconds, min(PEERS, key=scores.get)

    accuracy, speed = {}, {}
    for table in tables.real(args.data):
        score, time, best = run(table, timing=True)
        quantiles, lss = "quantile models", "LightGBMLSS"
        accuracy[f"{table.name} ({best})"] = [
            score["auto"] / score[best],
            score["ordinal"] / score[quantiles],
            score.get("ziln", math.nan) / score[lss],
        ]
        speed[table.name] = [
            time[quantiles] / time["auto"],
            time[quantiles] / time["ordinal"],
            time[lss] / time.get("ziln", math.nan),
            time["ordinal"] / time["plain"],
            time["auto"] / time["plain"],
        ]
    titles = ["`auto` / best peer", "`ordinal` / quantile models", "`ziln` / ZALN"]
    report.ratios("CRPS ratios; lower is better.", dict.fromkeys(titles, ".3f"), accuracy)
    titles = ["Quantile models / `auto`", "Quantile models / `ordinal`", "ZALN / `ziln`"]
    titles += ["`ordinal` / plain", "`auto` / plain"]
    report.ratios(f"Time ratios on {args.threads} threads.", dict.fromkeys(titles, ".1f"), speed)

    columns = ["Table", "Best peer", "Its excess", "Excess of `auto`", "Ratio"]
    report.header("CRPS in excess of the true distribution's.", *columns)
    for table in tables.synthetic():
        score, _, best = run(table, timing=False)
        test = table.split()[1]
        theirs, ours = (
            score[name] / tables.crps(test.y, test.truth) - 1 for name in (best, "auto")
        )
        report.row(table.name, best, f"{theirs:.2%}", f"{ours:.2%}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
