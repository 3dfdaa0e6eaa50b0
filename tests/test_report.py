"""The plots and the pages, the latter in a real browser where there is one."""

import base64
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats

import lossfit
from lossfit import metrics
from lossfit.distributions import Hurdle, LogNormal, Normal, Poisson, VonMises
from lossfit.report import evaluation, plots

ROWS = 600
SCRIPT = "<script>alert(1)</script>"
AWKWARD = [SCRIPT, r"$\x$", "_[red]=1+1", "価格\x1b", "long_name_" * 20]
QUICK = {"engine_params": {"num_iterations": 3}, "n_jobs": 1}


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, len(AWKWARD)))
    y = (rng.random(ROWS) < 0.5) * rng.lognormal(3 + X.sum(axis=1) / 2, 0.5)
    return pl.DataFrame(X, AWKWARD), pl.Series(f"{SCRIPT}$x$", y)


@pytest.fixture(scope="module")
def result(table):
    X, y = table
    X = X.with_columns(pl.int_range(ROWS).alias("<b>id</b> id"))
    return lossfit.compare(X, y, heads=["ziln", "tweedie", "gamma"], **QUICK)


@pytest.fixture(scope="module")
def pages(result, table, tmp_path_factory):
    folder, y = tmp_path_factory.mktemp("pages"), table[1]
    result.to_html(folder / "compare.html")
    predictions = {AWKWARD[2]: np.sqrt(y.to_numpy()), SCRIPT: np.ones(ROWS), AWKWARD[4]: y}
    scores = {name: {"rmse": metrics.rmse(y, p), "xauc": np.nan} for name, p in predictions.items()}
    evaluation.write(folder / "evaluate.html", y, predictions, scores, target=y.name)
    return folder


@pytest.fixture(scope="module")
def browser():
    named = os.environ.get("LOSSFIT_BROWSER")
    names = [named] if named else ["chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        if named:
            pytest.fail(f"LOSSFIT_BROWSER names {named}, which is not installed.")
        pytest.skip("No Chromium on PATH; name one in LOSSFIT_BROWSER.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


def texts_in_pictures(page):
    pictures = re.findall(r"base64,([^\"]+)", page)
    trees = [ElementTree.fromstring(base64.b64decode(picture)) for picture in pictures]
    return {text.text for tree in trees for text in tree.iterfind(".//{*}text")}


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize(("name", "rows", "pictures"), [("compare", 4, 14), ("evaluate", 3, 5)])
def test_a_page_shows_whole_in_a_browser(browser, pages, name, rows, pictures, width):
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for kind in ("dialog", "pageerror", "console"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: request.url.startswith("http") and events.append(request))
    page.goto((pages / f"{name}.html").as_uri())
    sizes = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.clientWidth])")
    assert len(sizes) == pictures
    assert all(decoded and 280 <= shown <= width for decoded, shown in sizes)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("tbody tr").count() == rows
    assert f"{SCRIPT}$x$" in page.inner_text("h1")
    assert page.locator("script, .note b").count() == 0
    assert events == []
    page.close()


def test_users_text_stays_text(pages, result):
    page = (pages / "compare.html").read_text(encoding="utf-8")
    for markup in (page, result._repr_html_()):
        assert not re.search("<script|<b>id", markup)
        assert "&lt;b&gt;id&lt;/b&gt;" in markup
        assert "gamma failed" in markup
    assert {*AWKWARD[:3], "価格 "} <= texts_in_pictures(page)
    scores = (pages / "evaluate.html").read_text(encoding="utf-8")
    assert {AWKWARD[2], SCRIPT} <= texts_in_pictures(scores)


def test_a_page_names_ordered_categories(table):
    order = ["$a$", "<b>"]
    y = np.where(table[1] > 0, *order)
    found = lossfit.compare(table[0][:100], y[:100], order=order, heads=["ordinal"], **QUICK)
    assert set(order) <= texts_in_pictures(found.to_html())


def test_a_page_of_angles_has_no_charts_of_totals(table):
    found = lossfit.compare(table[0][:100], table[1][:100], period=24, heads=["von_mises"], **QUICK)
    page = found.to_html()
    assert "PIT histogram of von_mises" in page
    assert "Gain curve" not in page


@pytest.mark.parametrize(
    "dist",
    [
        Normal([0.0], 1e-9),
        Poisson([2.0]),
        Hurdle(LogNormal([3.0], 1.5), 0.6),
        VonMises([350.0], 2.0, period=360),
    ],
    ids=repr,
)
def test_the_true_shape_lies_on_the_histogram(dist, ax):
    y = dist.sample(20_000, random_state=0)[0]
    plots.plot_target(y, {"truth": dist}, period=getattr(dist, "period", None), ax=ax)
    actual, fitted = (patch.get_data().values for patch in ax.patches)
    assert actual.sum() + np.mean(y == 0) * isinstance(dist, Hurdle) > 0.99
    assert np.abs(actual - fitted).max() < 0.01


def test_the_histogram_counts_weights(ax):
    plots.plot_target([1, 2, 3], sample_weight=[3, 1, 0], ax=ax)
    assert ax.patches[0].get_data().values.tolist() == [0.75, 0.25]


def test_deciles_run_from_the_highest_predictions(ax):
    plots.plot_deciles(np.arange(10), 2 * np.arange(10), ax=ax)
    assert [bar.get_height() for bar in ax.patches] == pytest.approx(range(9, -1, -1))
    assert ax.lines[0].get_ydata() == pytest.approx(range(18, -1, -2))


def test_a_constant_prediction_gains_along_the_diagonal(ax):
    plots.plot_gain([0, 0, 0, 8], np.ones(4), ax=ax)
    constant, perfect, _ = (line.get_data() for line in ax.lines)
    assert constant[1] == pytest.approx(constant[0])
    assert perfect[1] == pytest.approx(np.minimum(4 * perfect[0], 1))


def test_too_narrow_a_distribution_gives_a_u(ax):
    y = stats.norm.ppf(np.linspace(0.001, 0.999, 500))
    plots.plot_pit(metrics.pit(y, Normal(np.zeros(500), 0.5)), ax=ax)
    heights = ax.patches[0].get_data().values
    assert min(heights[0], heights[-1]) > 2 > 1 > heights[1:-1].max()
