"""Measures the report as Chromium lays it out. Under Bazel, screenshots are among the outputs."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from dist_test._report import figures, page
from test_support import sample_results

HEIGHT = 900
# The report has no script, so a page around it takes the measures.
FRAME = """
<iframe src="report.html" style="width: {width}px; height: {height}px" onload="
  const inner = this.contentDocument;
  const box = (selector) => inner.querySelector(selector)?.getBoundingClientRect().toJSON();
  document.body.textContent = JSON.stringify({{
    title: inner.title,
    overflow: inner.documentElement.scrollWidth - inner.documentElement.clientWidth,
    verdict: box('h1'),
    timeline: box('.timeline'),
    firstFailure: box('.label.first'),
    log: inner.querySelector('pre')?.textContent,
    foreign: inner.querySelectorAll('script, img, iframe').length,
    dots: [...inner.querySelectorAll('circle')].map((dot) => dot.getBoundingClientRect().toJSON()),
  }});
"></iframe>
"""


def chromium(folder, *arguments):
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.fail("Install chromium, or name a browser in CHROMIUM.")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    # A socket goes into the temporary folder, and Bazel's has too long a path for that.
    env = {**os.environ, "HOME": str(folder), "TMPDIR": "/tmp"}
    command = [program, *flags, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def shown(tmp_path, request):
    def shown(results, extras=(), width=1200):
        report = tmp_path / "report.html"
        report.write_text(page.render("dist-test", results, extras, tmp_path), encoding="utf-8")
        if outputs := os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR"):
            picture = f"--screenshot={Path(outputs, request.node.name)}.png"
            chromium(tmp_path, picture, f"--window-size={width},{HEIGHT}", report.as_uri())
        (frame := tmp_path / "frame.html").write_text(FRAME.format(width=width, height=HEIGHT))
        dom = chromium(tmp_path, "--dump-dom", frame.as_uri())
        return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))

    return shown


@pytest.mark.parametrize("width", [1200, 600])
def test_a_thousand_replicas_fit_on_the_first_screen(shown, tmp_path, width):
    result = sample_results.job(tmp_path, "large", workers=1000, culprit=617, log=b"x" * 5000)
    seen = shown([result], width=width)
    assert seen["verdict"]["top"] < 100
    assert seen["timeline"]["bottom"] < HEIGHT
    assert seen["firstFailure"]["height"] >= 13
    assert seen["overflow"] == 0


def test_log_text_stays_text(shown, tmp_path):
    log = "</pre><script>document.title = 'run'</script><img src=x> &amp; <b>bold</b>"
    seen = shown([sample_results.job(tmp_path, "job", workers=1, culprit=0, log=log.encode())])
    assert (seen["log"], seen["foreign"], seen["title"]) == (log, 0, "Failed: dist-test")


def test_a_plot_puts_each_point_where_its_figures_say(shown):
    marks = [
        figures.Mark(x=x, y=y, low=y - 5, high=y + 5, ideal=100 * x, label="")
        for x, y in ((1, 100), (2, 150), (4, 300))
    ]
    plot = figures.Plot(title="demo", x_label="workers", y_label="speed", marks=marks)
    one, two, four = shown([], [plot])["dots"]
    assert (four["x"] - one["x"]) / (two["x"] - one["x"]) == pytest.approx(3, rel=0.02)
    assert (one["y"] - four["y"]) / (one["y"] - two["y"]) == pytest.approx(4, rel=0.02)
    assert four["y"] < one["y"]
