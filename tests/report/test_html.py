"""The HTML report, in headless Chromium."""

import shutil
from pathlib import Path

import pytest
from binary_files import assemble, function
from command_line import CLEAN, END, FAULT, NOT_UNDERSTOOD, ROOT, TARGET, WARNED, run, write
from playwright.sync_api import sync_playwright

from wavefence.report import html

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.fail("this test needs Chromium on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def report(browser):
    """Opens the page for some paths. It must raise no error, and fetch nothing but itself."""
    page = browser.new_page(viewport={"width": 1200, "height": 700})
    page.set_default_timeout(60_000)
    complaints, requests = [], set()
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.add(request.url))
    address = Path("report.html").resolve().as_uri()

    def opened(*words):
        write("report.html", run("check", "--format=html", *words).out)
        page.goto(address)
        return page

    yield opened
    page.close()
    assert (complaints, requests) == ([], {address})


def places(page, selector):
    return page.locator(f"{selector} .place").all_text_contents()


def test_each_operation_is_drawn_from_its_issue_to_the_wait_that_retires_it(report):
    loads = "global_load_dword v2, v[0:1], off\nglobal_load_dword v3, v[0:1], off\nds_read_b32 v4, v0\n"
    page = report(write("a.s", f"{TARGET}{loads}s_waitcnt vmcnt(1)\ns_waitcnt vmcnt(0) lgkmcnt(0)\n{END}"))
    assert page.locator("#lane-names span").all_text_contents() == ["vmcnt", "lgkmcnt"]
    assert page.text_content("#findings") == "No findings."

    def place_at(y):
        return page.evaluate(
            "y => document.elementFromPoint(1100, y).closest('.row').firstChild.textContent", y
        )

    boxes = [
        page.evaluate("bar => bar.getBoundingClientRect().toJSON()", bar)
        for bar in page.query_selector_all(".bar")
    ]
    assert [(place_at(box["top"]), place_at(box["bottom"])) for box in boxes] == [
        ("2", "5"),
        ("3", "6"),
        ("4", "6"),
    ]
    page.hover(".row:has-text('vmcnt(1)')")
    assert places(page, ".row.lit") == ["2", "5"]


def test_the_example_opens_at_its_fault_with_the_late_load_marked(report):
    page = report(str(ROOT / "examples/gemm.s"))
    assert page.text_content("#summary").startswith("1 error in 1 file")
    assert "v_mfma" in page.text_content(".row.faulty.target")
    assert page.locator(".row.related").count() == 2
    assert "v[B1:B1+3]" in page.locator(".bar.blamed title").last.text_content()


def test_a_finding_links_to_its_producer_and_along_its_path(report):
    load, use = FAULT.splitlines(keepends=True)
    filler = "s_nop 0\n" * 200
    page = report(
        write("a.s", f"{TARGET}{load}{filler}s_branch far\nnear:\n{use}{END}far:\n{filler}s_branch near\n")
    )
    assert places(page, ".row.target") == ["205"]
    page.click("article a.step >> nth=0")
    assert places(page, ".row.target") == ["2"]
    page.click("article p:has-text('path:') a >> nth=1")
    assert page.text_content(".row.target") == "far:"
    page.go_back()
    page.wait_for_selector(".row.target:has-text('global_load')")


def test_filters_by_rule_and_kernel_with_errors_first(report):
    warned = WARNED.removeprefix(TARGET)
    kernels = function("one", warned) + function("two", FAULT + warned) + function("three", END)
    page = report(write("a.s", TARGET + kernels))

    def shown():
        return page.locator("article .rule").all_text_contents(), page.text_content("#kernel-name").split(
            "gfx"
        )[0]

    assert shown() == (["wait-vmcnt", "hazard-m0-lds-dma", "hazard-m0-lds-dma"], "two")
    page.select_option("#rule-filter", "hazard-m0-lds-dma")
    assert shown() == (["hazard-m0-lds-dma"] * 2, "one")
    page.select_option("#kernel-filter", label="two (2)")
    assert shown() == (["hazard-m0-lds-dma"], "two")
    assert page.locator(".row.faulty").count() == 1
    page.select_option("#kernel-filter", label="three (0)")
    assert shown() == ([], "three")


def test_at_40000_instructions_only_what_is_in_view_is_built(report):
    step = (
        "global_load_dword v2, v[0:1], off\n"
        + "v_mov_b32 v4, v5\n" * 97
        + "s_waitcnt vmcnt(1)\nv_mov_b32 v3, v2\n"
    )
    page = report(write("a.s", TARGET + step * 400 + END))
    assert "400 errors in 1 file (40,001 instructions)" in page.text_content("#summary")
    page.evaluate("document.getElementById('scroller').scrollTop = 1e9")
    page.wait_for_selector(".row:has-text('s_endpgm')")
    assert page.locator("*").count() < 4000
    page.click("#more")
    assert page.locator("article").count() == 400


def test_input_stays_text(report, llvm):
    markup = "<img src=x onerror=console.log(1)><!--"
    symbol = "</script>" + markup
    binary = assemble(function("X" * len(symbol), FAULT + END)).replace(b"X" * len(symbol), symbol.encode())
    source = f'{TARGET}"{symbol}":\n{FAULT}s_branch "{symbol}"\n'
    page = report(write(f"{markup}.s", source), write("a.co", binary), f"gone{markup}")
    assert page.locator("img").count() == 0
    for selector in ("#rows", "#kernel-name", "#kernel-filter", "article.error", "article.unchecked"):
        assert markup in page.text_content(selector)


def test_what_was_not_checked_is_on_the_page(report):
    assert "not fully checked a.s:2" in report(write("a.s", NOT_UNDERSTOOD)).text_content("#findings")
    assert "cannot read it" in report("gone.s").text_content("#findings")


def test_a_large_sweep_draws_only_the_code_with_findings(report, monkeypatch):
    monkeypatch.setattr(html, "MAX_ROWS", 4)
    page = report(write("a.s", CLEAN), write("b.s", CLEAN), write("c.s", WARNED))
    assert "global_load_lds_dword" in page.text_content("#rows")
    page.select_option("#kernel-filter", index=2)
    assert "left out" in page.text_content("#rows")
