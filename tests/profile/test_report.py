"""The HTML report, from each command and in a real browser."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from aieplug import Error
from aieplug.log import Log
from aieplug.profile import Profile, Span
from aieplug.result import Result
from tests.log.buffers import Program, buffer
from tests.profile.profiles import AT, elf, profile, with_core

HOSTILE = "</script></title><img src=x onerror=alert(1)>\"'&amp;{{7*7}}<!--"
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
RUN = "run design.xclbin a.npy b.npy zeros --backend sim"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chrome"))), None)
    if not path:
        pytest.skip("neither chromium nor Chrome is on the PATH")
    api = pytest.importorskip("playwright.sync_api", reason="install aieplug[dev] for playwright")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails the test if it raises an error or asks for any other file."""
    page, faults, path = browser.new_page(), [], tmp_path / "shown.html"
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def opened(text):
        path.write_text(text, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert not faults


def result(whole, warnings=(), log=None):
    return Result("sim", list(warnings), whole, log or Log())


def printed(text, times=1):
    program = Program()
    return program.decode(buffer(*[program.record(text)] * times))


def test_names_and_log_text_stay_text(show):
    whole = profile([elf(f"\u202e{HOSTILE}", f'{HOSTILE}/"><b>.cc')])
    page = show(
        result(replace(whole, notes=[HOSTILE]), [HOSTILE], printed(HOSTILE)).report(HOSTILE)
    )
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert page.title().startswith(HOSTILE)
    assert page.locator("#log samp").text_content() == HOSTILE
    assert page.locator("#warnings li").text_content() == HOSTILE
    assert page.locator("#f0 summary code").text_content() == rf"\u202e{HOSTILE}"
    source = page.locator(f"#f0-{AT['first']:x} .source")
    assert source.text_content() == '"><b>.cc:4'
    assert source.get_attribute("title").startswith(HOSTILE)


def test_the_page_works_from_the_keyboard(show):
    page = show(result(profile([elf()], buffers=(0x70400, 0x70800))).report())
    page.locator(".tile[aria-pressed=true]").press("ArrowDown")
    assert page.locator(".panel:visible h3").inner_text().startswith("Core (0, 2)")

    active = page.locator(".lane[data-group=core] > span:last-child").first
    cycles = profile().cycles
    assert active.inner_text() == f"{(cycles - 500) / cycles:.1%}"
    for key in ["+", "+", *["ArrowRight"] * 8]:
        page.locator("#lanes").press(key)
    assert active.inner_text() == "100.0%"

    page.locator("#findings .finding a").first.press("Enter")
    assert page.locator("tr:focus td").first.inner_text() == hex(AT["spill"])

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.locator("#theme").press("Enter")
    assert background() != light


def test_a_long_run_makes_a_small_page_that_draws_and_zooms(show):
    spans = [Span(10 * n, 10 * n + 3, "compute") for n in range(300_000)]
    text = result(with_core(profile(), spans=spans), log=printed("again", 5000)).report()
    assert len(text) < 1_500_000
    page = show(text)
    assert "left out of this page: 3,000" in page.locator("#log .dropped").inner_text()
    lane = page.locator(".lane[data-group=core]")
    assert lane.locator("> span").last.inner_text() == "30.0%"
    canvas = lane.locator("canvas")
    column = canvas.evaluate("c => [...c.getContext('2d').getImageData(99, 0, 1, 14).data]")
    assert sum(column[3::4]) / 255 == pytest.approx(0.3 * 14, abs=0.5)  # its opaque pixels
    half = {"x": canvas.bounding_box()["width"] / 2, "y": 5}
    canvas.drag_to(canvas, source_position={"x": 1, "y": 5}, target_position=half)
    last = int(page.locator("#view").inner_text().split()[3].replace(",", ""))
    assert last == pytest.approx(1_500_000, rel=0.01)


def test_two_results_in_a_notebook_keep_to_themselves(show):
    frames = [result(profile([elf(name)]))._repr_html_() for name in ("one", HOSTILE)]
    page = show(f"<!doctype html><meta charset=utf-8><h1>Notebook</h1>{''.join(frames)}")
    assert page.evaluate("getComputedStyle(document.querySelector('h1')).fontSize") == "32px"
    one, other = (page.locator("iframe").nth(n).content_frame for n in (0, 1))
    one.get_by_text("Zoom in").click()
    one.locator("nav").get_by_text("Microcode").click()
    assert one.locator("#f0 summary code").inner_text() == "one"
    assert other.locator("#f0 summary code").text_content() == HOSTILE
    assert not one.locator("#view").text_content().startswith("cycles 0 ")
    assert other.locator("#view").text_content().startswith("cycles 0 ")


def test_a_page_has_only_what_was_measured(show):
    def sections(whole):
        return show(result(whole).report()).locator("h2").all_inner_texts()

    on_host = Profile(None, {}, 0.0025, ["trace it"], design=profile().design)
    assert sections(on_host) == ["Array", "Loops", "Findings", "Microcode"]
    assert "2.50 ms" in result(on_host).report()
    assert sections(Profile(None, {})) == sections(None) == []
    assert "profile=True" in result(None).report()


def test_a_run_has_no_findings_in_code_that_its_author_cannot_tune():
    assert 'id="findings"' in result(profile([elf("kernel")])).report()
    assert 'id="findings"' not in result(profile([elf("aieplug_log_append")])).report()


def test_a_report_that_cannot_be_saved_says_why(tmp_path):
    result(profile()).save_report(tmp_path / "report.html")
    assert "Timeline" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(Error, match="cannot write"):
        result(None).save_report(tmp_path / "missing" / "report.html")


def test_run_writes_a_report_and_a_timeline(command):
    command("demo --backend sim --save .")
    report = json.loads(command(f"{RUN} --report r.html --perfetto t.json --json"))["profile"]
    assert "The hottest inner loop" in Path("r.html").read_text(encoding="utf-8")
    events = json.loads(Path("t.json").read_bytes())["traceEvents"]
    assert {"compute", "lock", "running"} <= {event["name"] for event in events}
    # The demo stores 32 of its 6,144 elements in two cycles; a few turns fill the pipeline.
    ((loop,),) = (each["loops"] for each in report["functions"] if each["name"] == "add_relu")
    assert loop["ii"] == 2
    assert 160 < loop["iterations"] <= 6144 // 32
    for target in "a.npy", "design.xclbin", "t.json --perfetto t.json":
        assert "has another use" in command(f"{RUN} --report {target}", status=1)


def test_analyze_writes_a_report_of_one_build_or_two(command):
    Path("k.elf").write_bytes(elf())
    command("analyze k.elf --report one.html")
    command("analyze k.elf k.elf --report two.html --json")
    assert "kernel.cc:4" in Path("one.html").read_text(encoding="utf-8")
    assert "Two builds" in Path("two.html").read_text(encoding="utf-8")
    assert "has another use" in command("analyze k.elf --report k.elf", status=1)


def test_trace_writes_a_report(command, corpus, show):
    folder = corpus("traces/aie2_matmul_i8_with_binary")
    patterns = "trace.txt", "insts*", "*.xclbin"
    trace, insts, design = (shlex.quote(str(next(folder.glob(each)))) for each in patterns)
    command(f"trace {trace} --insts {insts} --design {design} --report r.html")
    page = show(Path("r.html").read_text(encoding="utf-8"))
    assert "3,796" in page.locator(".figures").inner_text()
    assert page.locator(".lane", has_text="LOCK_STALL").inner_text().endswith("26.8%")
    assert "vmac" in page.locator("#f0").text_content()
