import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import results
from PIL import Image

import entscene
from entscene.report import write_comparison, write_report

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name, **having):
        return [found for tag, found in self.tags if tag == name and having.items() <= found.items()]


def assert_inert(page):
    assert len(page.all("script")) == 1
    for _, attributes in page.tags:
        assert not [name for name in attributes if name.startswith("on")]
        assert all(attributes.get(name, "data:").startswith("data:") for name in ("src", "href"))


def test_saved_report_leads_with_the_verdict_and_keeps_names_as_text(tmp_path):
    results.result(names=results.AWKWARD, videos=results.AWKWARD, rows=80).save(tmp_path)
    page = Page(tmp_path / "report.html")
    assert_inert(page)
    assert page.all("p")[0]["class"] == "verdict bad"
    assert page.text.index("NOT CONVERGED") < page.text.index("Timeline") < page.text.index("Chains")
    assert all(name in page.text for name in results.AWKWARD)
    assert len([row for row in page.all("tr") if "data-play" in row]) == 16
    assert len(page.all("img")) == 2
    sources = " ".join(part["data-sources"] for part in page.all("details", **{"class": "part"}))
    assert all(re.fullmatch(r"\./(\.\./)?[\w%.-]+", source) for source in sources.split())


def test_loaded_result_without_times_saves_again(tmp_path):
    results.result(rows=1, draws=1, timed=False).save(tmp_path / "first")
    entscene.load(tmp_path / "first").save(tmp_path / "second")
    page = Page(tmp_path / "second/report.html")
    assert "1 scene and 1 entity" in page.text
    assert not [tag for tag, attributes in page.tags if "data-play" in attributes]


@pytest.mark.parametrize(("videos", "rows", "scene_rows"), [(71, 260, 20), (1, 100_000, 100), (1, 6000, 1)])
def test_large_results_give_small_pages(tmp_path, videos, rows, scene_rows):
    names = [f"person {number}" for number in range(300)]
    result = results.result(names, [f"e{number}" for number in range(videos)], rows, scene_rows)
    write_report(tmp_path / "report.html", replace(result, diagnostics=result.diagnostics[:0]))
    page = Page(tmp_path / "report.html")
    shown = len([row for row in page.all("tr") if "data-play" in row])
    assert shown == len(result.scenes) or f"{len(result.scenes) - shown:,} more scenes" in page.text
    assert len([part for part in page.all("details") if "open" in part]) == 1
    assert (tmp_path / "report.html").stat().st_size < 3e6


def test_gallery_takes_only_the_thumbnails_beside_the_table(tmp_path):
    (tmp_path / "thumbnails").mkdir()
    for name in ("thumbnails/face.jpg", "private.jpg"):
        Image.new("RGB", (96, 96)).save(tmp_path / name)
    (tmp_path / "thumbnails/broken.jpg").write_text("not a picture")
    result = results.result(rows=5)
    others = ["thumbnails/../private.jpg", str(tmp_path / "private.jpg"), "thumbnails/broken.jpg", None]
    result.tracklets["thumbnail"] = ["thumbnails/face.jpg", *others]
    result.run["inputs"] = {str(tmp_path / "tracklets.npz"): ""}
    write_report(tmp_path / "report.html", replace(result, diagnostics=result.diagnostics[:0]))
    assert len(Page(tmp_path / "report.html").all("img", alt="Face")) == 1


@pytest.mark.parametrize("count", [2, 8])
def test_comparison_has_a_verdict_for_each_row(tmp_path, count):
    names = [*results.AWKWARD, *"abcd"][:count]
    write_comparison(
        tmp_path / "report.html",
        title="<b>Samplers</b>",
        table=pd.DataFrame({"sampler": names, "ess": [np.nan, *[1234.5] * (count - 1)], "pk": np.nan}),
        verdicts={names[0]: (None, "Approximate."), names[1]: (True, "Converged.")},
        results={names[1]: results.result()},
        charts=[("ess", "ESS", None), ("pk", "Pk", None), ("absent", "", None)],
    )
    page = Page(tmp_path / "report.html")
    assert_inert(page)
    assert [p["class"] for p in page.all("p")[:2]] == ["verdict neutral", "verdict good"]
    assert [image["alt"] for image in page.all("img")] == ["ESS", "Traces"]
    assert all(text in page.text for text in ("<b>Samplers</b>", "1,234", *names))


@pytest.fixture
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET.split())
        yield browser.new_context(offline=True).new_page()
        browser.close()


@pytest.mark.slow
def test_clicking_a_scene_plays_it_offline(tmp_path, tab):
    import clips

    clip = clips.write(tmp_path / "a #1 é?.mp4", clips.cuts(50, 50, 50))
    results.result(results.AWKWARD, (clip.stem, "elsewhere"), rows=6, scene_rows=2).save(tmp_path / "out")
    trouble, requests = [], []
    tab.on("dialog", trouble.append)
    tab.on("pageerror", trouble.append)
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto((tmp_path / "out/report.html").as_uri())
    assert (
        tab.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True] * 2
    )
    video = tab.locator("video")

    def played():
        ended = "video => new Promise(done => video.addEventListener('pause', () => done(), {once: true}))"
        video.evaluate(ended)
        return video.evaluate("video => [video.played.start(0), video.currentTime]")

    tab.locator("tr[data-play]").nth(1).click()
    assert played() == pytest.approx([2, 4], abs=0.5)

    tab.get_by_text("elsewhere", exact=True).click()
    tab.locator("rect[data-play]").nth(3).click()
    tab.locator("#missing").wait_for()
    tab.locator("#missing input").set_input_files(clip)
    assert played() == pytest.approx([0, 2], abs=0.5)
    assert not trouble
    assert {url.partition(":")[0] for url in requests} <= {"file", "data", "blob"}
