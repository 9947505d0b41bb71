"""The HTML report, opened from a file in each browser that is installed."""

from pathlib import Path

import browsers
import pytest
from binary_files import assemble, function
from command_line import CLEAN, END, FAULT, FAULTY, NOT_UNDERSTOOD, ROOT, TARGET, run, write

from wavefence.api import checking
from wavefence.checkers.finding import RaceWitness
from wavefence.checkers.wave_access import WaveAccess
from wavefence.report import html
from wavefence.results import SourceLine

pytestmark = pytest.mark.usefixtures("workdir")

LOAD, USE = FAULT.splitlines(keepends=True)
FILLER = "v_mov_b32 v4, v5\n"
HAZARD = "v_rcp_f32 v4, v5\nv_add_f32 v6, v4, v4\n"
# Lines 2 to 4 issue, and lines 5 and 6 wait.
THREE_LOADS = (
    f"{TARGET}{LOAD}global_load_dword v3, v[0:1], off\nds_read_b32 v4, v0\n"
    f"s_waitcnt vmcnt(1)\ns_waitcnt vmcnt(0) lgkmcnt(0)\n{END}"
)
# A load at line 2, a branch to line 207, and from there one to the use at line 205.
FAR_APART = f"{TARGET}{LOAD}{FILLER * 200}s_branch far\nnear:\n{USE}{END}far:\n{FILLER * 200}s_branch near\n"


def faults(*registers):
    return "".join(FAULT.replace("v2", f"v{register}") for register in registers)


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("browser")) as page:
        page.resize(1200, 700)
        yield page


@pytest.fixture
def report(browser):
    """Opens the page for some paths. It must raise no error, and fetch nothing but itself."""

    def opened(*words, at=""):
        if words:
            write("report.html", run("check", "--format=html", *words).out)
        assert browser.complaints() == []
        browser.load(Path("report.html").resolve().as_uri() + at)
        return browser

    yield opened
    assert browser.complaints() == []


@pytest.fixture
def narrow(browser):
    browser.resize(500, 700)
    yield
    browser.resize(1200, 700)


@pytest.fixture
def altered(monkeypatch):
    """Sets attributes of the findings in turn, to show the page what no small kernel gives."""
    check = checking.Checker.check

    def alter(*changes):
        def checked(self, unit):
            result = check(self, unit)
            for finding, change in zip(result.report.findings, changes, strict=True):
                vars(finding).update(change)
            return result

        monkeypatch.setattr(checking.Checker, "check", checked)

    return alter


def places(page, selector):
    return page.texts(f"{selector} .place")


def cursor(page):
    assert page.is_seen(".row.target")
    return page.text(".row.target .place")


def chosen(page):
    assert page.is_seen("article.chosen")
    return page.text("article.chosen .place")


def kernel(page):
    return page.text("#kernel-name :first-child")


def row(line):
    """In a source that has a target, and then only instructions."""
    return f".row[data-row='{line - 2}']"


# The drawing


def test_each_operation_is_drawn_from_its_issue_to_the_wait_that_retires_it(report):
    page = report(write("a.s", THREE_LOADS))
    assert page.texts("#lane-names > *") == ["vmcnt", "lgkmcnt"]
    assert page.text("#findings") == "No findings."
    ends = """() => [...document.querySelectorAll('.bar')].map(bar => ['top', 'bottom'].map(end =>
        document.elementFromPoint(1100, bar.getBoundingClientRect()[end]).firstChild.textContent))"""
    assert page.evaluate(ends) == [["2", "5"], ["3", "6"], ["4", "6"]]
    page.point_at(1100, page.box(row(5))["top"] + 9)
    assert places(page, ".row.lit") == ["2", "5"]


def test_the_example_opens_at_its_fault_with_the_late_load_marked(report):
    page = report(str(ROOT / "examples/gemm.s"))
    assert page.text("#summary").startswith("1 error in 1 file")
    assert (chosen(page), cursor(page)) == ("gemm.s:47", "47")
    assert places(page, ".row.related") == ["36", "46"]
    blamed = "() => [...document.querySelectorAll('.blamed')].map(({bar}) => bar.issuer)"
    assert set(page.evaluate(blamed)) == {
        page.evaluate("() => Number(document.querySelector('.related').dataset.row)")
    }


def test_at_40000_instructions_only_what_is_in_view_is_built(report):
    step = LOAD + FILLER * 97 + "s_waitcnt vmcnt(1)\nv_mov_b32 v3, v2\n"
    page = report(write("a.s", TARGET + step * 400 + END))
    assert "400 errors in 1 file (40,001 instructions)" in page.text("#summary")
    page.scroll("#scroller", top=1e6)
    assert "s_endpgm" in page.text("#rows")
    assert len(page.texts("body *")) < 1000


def test_a_large_sweep_draws_only_the_code_with_findings(report, monkeypatch):
    monkeypatch.setattr(html, "MAX_ROWS", 4)
    page = report(
        write("a.s", CLEAN),
        write("b.s", CLEAN),
        write("c.s", FAULTY),
        write("d.s", FAULTY),
        write("e.s", FAULTY),
    )
    assert "v_add_u32" in page.text("#rows")
    page.choose("kernel", "(no name), b.s")
    assert "left out" in page.text("#rows")
    page.choose("kernel", "(no name), e.s")
    assert (chosen(page), page.texts(".row.faulty")) == ("e.s:3", [])


def test_input_stays_text(report, llvm):
    markup = "<img src=x onerror=console.log(1)><!--"
    symbol = "</script>" + markup
    binary = assemble(function("X" * len(symbol), FAULT + END)).replace(b"X" * len(symbol), symbol.encode())
    source = f'{TARGET}"{symbol}":\n{FAULT}s_branch "{symbol}"\n'
    paths = write(f"{markup}.s", source), write("a.co", binary), f"gone{markup}"
    page = report(*paths, at=f"#find={markup}&at={markup}")
    assert page.texts("img") == []
    for selector in ("mark", "#kernel-name", "#kernel-filter", "article.chosen", ".unchecked", "#notice"):
        assert markup in page.texts(selector)[0]


def test_the_assumptions_that_were_used_are_on_the_page_under_any_filter(report):
    skip = "s_cmp_le_i32 s4, 1 ; wavefence: assume s4 > 1\ns_cbranch_scc1 use\ns_waitcnt vmcnt(0)\nuse:\n"
    page = report(write("a.s", TARGET + LOAD + skip + USE + END), at="#risk=high")
    assert page.is_seen(".assumptions p")
    assert page.texts(".assumptions p") == ["a.s:3 assumed s4 > 1"]


def test_what_was_not_checked_is_on_the_page_under_any_filter(report):
    page = report(write("a.s", NOT_UNDERSTOOD), write("b.s", FAULTY), at="#search=nothing")
    assert page.is_seen(".unchecked p")
    assert page.text(".unchecked p").startswith("a.s:2")
    assert "cannot read it" in report("gone.s").text(".unchecked p")


# Links and Back


def test_back_returns_along_a_path_and_from_a_producer(report):
    page = report(write("a.s", FAR_APART))
    page.scroll("#scroller", top=(scrolled := page.scrolled("#scroller") + 36))
    page.click("a.step")
    assert cursor(page) == "2"
    page.click(".path a:nth-of-type(2)")
    assert page.text(".row.target") == "far:"
    page.travel(-1)
    assert cursor(page) == "2"
    page.travel(-1)
    assert (cursor(page), page.scrolled("#scroller")) == ("205", scrolled)
    page.travel(1)
    assert cursor(page) == "2"


def test_a_link_shows_its_card_however_far_down_the_list_it_is(report, altered):
    altered(
        *[
            {"group": f"g{min(index, 110):03}", "risk": "low" if index >= 110 else "high"}
            for index in range(200)
        ]
    )
    page = report(write("a.s", TARGET + faults(*range(10, 210)) + END))
    page.type("g401")
    page.press("Enter", "Enter")
    assert chosen(page) == "a.s:401"
    page = report(at=page.fragment())
    assert (chosen(page), cursor(page)) == ("a.s:401", "401")
    page.click(".more-groups")
    assert len(page.texts(".group")) == 111


def test_the_address_follows_the_filters_and_names_what_is_shown(report):
    page = report(write("a.s", TARGET + function("one", FAULT + END) + function("two", FAULT + HAZARD + END)))
    page.choose("kernel", "two")
    page.choose("rule", "hazard")
    page.click("a.step")
    shown = chosen(page), cursor(page), page.texts("#filters option:checked")
    assert page.text("article .rule").startswith("hazard")
    address = page.fragment()
    assert page.evaluate("() => document.querySelector('a.step').hash") == address
    page.travel(-2)
    assert (kernel(page), len(page.texts("article"))) == ("two", 2)
    page = report(at=address)
    assert (chosen(page), cursor(page), page.texts("#filters option:checked")) == shown


def test_a_link_keeps_its_meaning_in_a_later_report(report):
    page = report(write("a.s", TARGET + faults(10, 11) + END))
    page.press("n")
    page.click(".chosen a.step")
    address = page.fragment()
    page = report(write("b.s", FAULTY), write("a.s", TARGET + HAZARD + faults(12, 10, 11) + END), at=address)
    assert (chosen(page), cursor(page), page.text("#notice")) == ("a.s:9", "8", "")
    page = report(write("a.s", TARGET + faults(10, 12) + END), at=address)
    assert "not in this report" in page.text("#notice")
    assert page.texts(".chosen") == []


def test_a_link_does_not_pass_to_a_twin_of_its_finding(report):
    address = report(write("a.s", TARGET + faults(10, 10, 10) + END)).fragment()
    page = report(write("a.s", TARGET + faults(10, 10) + END), at=address)
    assert page.texts(".chosen") == []
    page.click("#notice a")
    assert (chosen(page), page.text("#notice")) == ("a.s:3", "")


def test_an_address_that_makes_no_sense_still_shows_the_report(report):
    page = report(write("a.s", FAULTY), at="#rule=gone&stop=length&pin=%@&at=3~9&code=&x")
    assert (chosen(page), cursor(page)) == ("a.s:3", "3")
    assert "that filter is off" in page.text("#notice")


# Narrow windows


def test_at_500_pixels_the_card_and_the_code_can_both_be_read(report, narrow):
    loads = "".join(
        f"global_load_dword v{n}, v[0:1], off\nds_read_b32 v{n + 100}, v0\n" for n in range(10, 70)
    )
    page = report(write(f"{'long' * 30}.s", TARGET + loads + FAULT + END))
    assert (cursor(page), chosen(page)[-4:]) == ("123", ":123")
    assert page.box("#scroller")["right"] - page.box(".row.target .place")["right"] > 280
    assert page.box("#scroller")["height"] > 200
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 500


def test_a_lane_can_be_widened_and_its_name_scrolls_with_it(report, narrow):
    loads = "".join(f"global_load_dword v{n}, v[0:1], off\n" for n in range(10, 50))
    page = report(write("a.s", TARGET + loads + END))
    page.click("#lane-names button")
    assert page.box("#lanes")["width"] > 400
    page.scroll("#scroller", left=100, top=300)
    assert page.box("#lane-names button")["left"] == page.box("#lanes")["left"] == -100
    assert page.box("#lane-names")["top"] == page.box("#scroller")["top"]


# Bars and rows


def test_a_bar_is_pinned_from_anywhere_in_its_lane_and_followed_to_its_wait(report):
    page = report(write("a.s", f"{TARGET}{LOAD}{FILLER * 200}s_waitcnt vmcnt(0)\n{END}"))
    page.click_at(page.box(".bar")["left"] + 40, page.box(row(9))["top"] + 9)
    page.click("#pinned a:last-of-type")
    assert (cursor(page), places(page, ".row.lit"), len(page.texts(".bar.pinned"))) == ("203", ["203"], 1)
    address = page.fragment()
    page.travel(-1)
    assert cursor(page) == "9"
    page = report(at=address)
    page.click("#pinned a")
    assert cursor(page) == "2"
    page.click("#pinned button")
    assert page.texts(".bar.pinned") == []


def test_bars_are_pinned_and_followed_by_keyboard(report):
    page = report(write("a.s", THREE_LOADS))
    page.press("f", "Escape", "ArrowDown", "w")
    assert cursor(page) == "5"
    page.press("ArrowRight", "w")
    assert (cursor(page), page.texts("#pinned a b")) == ("6", ["3", "6"])
    page.press("ArrowRight", "i")
    assert (cursor(page), page.text("#pinned .lane")) == ("4", "lgkmcnt")
    page.press("Escape", "End")
    assert (cursor(page), page.text("#pinned")) == ("7", "")


def test_a_bar_is_followed_across_branches_to_the_wait_on_each_path(report):
    arm = f"s_waitcnt vmcnt(0)\n{END}"
    page = report(write("a.s", f"{TARGET}{LOAD}s_cbranch_scc0 b\ns_cbranch_vccz c\n{arm}b:\n{arm}c:\n{arm}"))
    page.click(row(2))
    page.press("w")
    visited = [cursor(page)]
    for _ in range(3):
        page.click("#pinned a:last-of-type")
        visited.append(cursor(page))
    assert visited == ["5", "8", "11", "5"]


def test_a_marked_row_leads_to_each_of_its_findings(report):
    both = "global_load_dword v7, v[0:1], off\nv_rcp_f32 v4, v5\nv_add_f32 v6, v4, v7\n"
    page = report(write("a.s", TARGET + FAULT + both + END))
    page.click(row(6))
    rules = {page.text(".chosen .rule")}
    page.press("Enter")
    assert chosen(page) == "a.s:6"
    assert len(rules | {page.text(".chosen .rule")}) == 2
    page.click(f"{row(3)} a")
    assert chosen(page) == "a.s:3"


# Searching


def test_findings_are_searched_by_every_word(report):
    page = report(write("a.s", TARGET + faults(10, 11) + HAZARD + END))
    page.type("/V11 load")
    assert (page.texts("article .place"), cursor(page)) == (["a.s:5"], "5")
    page.type("x")
    page.click(".empty a")
    assert chosen(page) in ("a.s:3", "a.s:7")
    assert page.evaluate("() => document.getElementById('search').value") == ""


def test_a_register_is_found_in_the_tuples_that_hold_it(report):
    code = f"v_mov_b32 v21, 0\nv_mov_b32 v210, 0\n{FILLER * 100}ds_read_b128 v[20:23], v0\ns_mov_b32 s21, 0\n"
    page = report(write("a.s", TARGET + code + END))
    page.type("fv21")
    assert (cursor(page), page.text("#matches")) == ("2", "1 of 2")
    page.press("Enter")
    assert (cursor(page), page.texts("mark")) == ("104", ["v[20:23]"])
    page.click("#find-next")
    assert cursor(page) == "2"


def test_going_to_an_address_in_any_kernel_of_the_file(report, llvm):
    binary = assemble(function("one", FAULT + END) + function("two", FILLER * 100 + LOAD + END))
    page = report(write("a.co", binary))
    start = cursor(page)
    page.choose("kernel", "two")
    load = int(places(page, ".row:not(.label)")[0], 16) + 400
    page.choose("kernel", "one")
    page.type(f"g{load + 4:08X}")
    page.press("Enter")
    assert (kernel(page), cursor(page)) == ("two", f"{load:#x}")
    page.type("g0xfffff")
    page.press("Enter")
    assert 'no line, address or label "0xfffff"' in page.text("#notice")
    page.travel(-1)
    assert (kernel(page), cursor(page)) == ("one", start)


def test_going_to_a_label_or_the_instruction_after_a_line(report):
    page = report(write("a.s", FAR_APART))
    page.type("gfar")
    page.press("Enter")
    assert page.text(".row.target") == "far:"
    page.type("ga.s:204")
    page.press("Enter")
    assert cursor(page) == "205"


# Filters and groups


def test_each_filter_counts_what_the_others_let_through(report, altered):
    altered({"severity": "warning", "risk": "low"}, {"risk": "high"}, {"risk": "medium"})
    kernels = function("one", HAZARD + END) + function("two", FAULT + HAZARD + END) + function("three", END)
    page = report(write("a.s", TARGET + kernels))
    assert (kernel(page), page.texts("#kernel-filter option")[1:]) == (
        "two",
        ["one (1)", "two (2)", "three (0)"],
    )
    page.choose("rule", "hazard")
    assert page.texts("#kernel-filter option")[1:] == ["one (1)", "two (1)", "three (0)"]
    assert page.texts("#risk-filter option")[1:] == ["high risk (0)", "medium risk (1)", "low risk (1)"]
    assert len(page.texts(".row.faulty")) == 1
    page.choose("severity", "warning")
    assert (kernel(page), page.texts("article .severity")) == ("one", ["warning"])
    page.choose("kernel", "three")
    assert (kernel(page), page.texts("article")) == ("three", [])


def test_a_change_of_filter_starts_the_list_at_its_top(report, altered):
    altered(*[{"group": f"g{index}"} for index in range(30)])
    page = report(write("a.s", TARGET + faults(*range(10, 40)) + END))
    page.scroll("#list", top=2000)
    page.choose("rule", "wait-vmcnt")
    assert page.scrolled("#list") == 0


def test_groups_are_ranked_by_risk_and_open_with_one_example(report, altered):
    kinds = [("a", "low"), ("c", "high"), ("b", "high"), ("b", "high"), ("b", "high")]
    altered(*[{"group": group, "risk": risk} for group, risk in kinds])
    page = report(write("a.s", TARGET + faults(*range(10, 15)) + END))
    assert page.texts("section h2") == ["high risk 4 findings in 2 groups", "low risk 1 finding in 1 group"]
    assert page.text(".group h3") == "3 alike: 3 causes in 1 kernel of 1 file"
    assert places(page, "article") == ["a.s:7", "a.s:5", "a.s:3"]
    page.press("N")
    assert chosen(page) == "a.s:5"
    page.press("p")
    assert chosen(page) == "a.s:11"
    page.click(".group .more")
    assert len(places(page, "article")) == 5


def test_source_lines_and_readable_names_are_shown_and_searched(report, altered):
    source = SourceLine("<b>tile.h", 12, [SourceLine("gemm.hip", 80)])
    altered({"source": source, "demangled": "gemm<half>(int)"})
    page = report(write("a.s", TARGET + function("_Z4gemm", FAULT + END)), at="#search=gemm.hip+<half>+_Z4")
    assert page.texts(".source") == ["source: <b>tile.h:12", "inlined at gemm.hip:80"]
    assert kernel(page) == "gemm<half>(int)"


# Races


def spans(page, chart, shapes):
    """Where the shapes of a chart start and end, as fractions of its width."""
    script = """([chart, shapes]) => [...document.querySelectorAll(`${chart} ${shapes}`)].map(each =>
        [each.x.baseVal.value, each.x.baseVal.value + each.width.baseVal.value].map(x => (x - 62) / 256))"""
    return page.evaluate(script, [chart, shapes])


def test_a_race_shows_the_phases_and_the_bytes_that_two_waves_share(report, monkeypatch):
    describe = checking.describe

    def with_race(found, *others):
        writer = WaveAccess(0, 5, True, 3, 4, [(512, 768), (0, 256)])
        reader = WaveAccess(3, 1, False, 4, 5, [(640, 644), (704, 1024)])
        found.race = RaceWitness([(found.producer, writer), (found.site, reader)], 640, 1)
        return describe(found, *others)

    monkeypatch.setattr(checking, "describe", with_race)
    page = report(write("a.s", FAULTY))
    assert page.texts(".race div") == ["wave 0, lane 5 writes at 2", "wave 3, lane 1 reads at 3"]
    assert page.texts(".phases text") == ["phase", "wave 0", "wave 3", "2", "3", "4", "5"]
    assert spans(page, ".phases", ".overlap") == [[0.5, 0.75]]
    assert spans(page, ".bytes", ".side-0")[:2] == [[0, 0.25], [0.5, 0.75]]
    # All 1,024 bytes, and then the 128 from 576.
    assert spans(page, ".bytes", ".overlap") == [
        [640 / 1024, 644 / 1024],
        [704 / 1024, 0.75],
        [0.5, 68 / 128],
    ]
    assert page.text(".race figcaption").startswith("Both touch byte 0x280, on trip 1.")
    page.click(".race a")
    assert cursor(page) == "2"


def launched(body):
    """A kernel `k` of two waves, with its descriptor."""
    fields = "next_free_vgpr 8", "next_free_sgpr 32", "accum_offset 8", "group_segment_fixed_size 512"
    descriptor = "".join(f".amdhsa_{field}\n" for field in fields)
    source = f"{TARGET}{body}.rodata\n.amdhsa_kernel k\n{descriptor}.end_amdhsa_kernel\n"
    return "--workgroup-size=128", write("a.s", source)


def test_a_race_with_a_callee_is_drawn_and_leads_into_it(report):
    call = "s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, put@rel32@lo+4\ns_addc_u32 s1, s1, put@rel32@hi+12\n"
    read = "v_xor_b32 v1, 0x100, v0\nds_read_b32 v1, v1\ns_waitcnt lgkmcnt(0)\nds_write_b32 v0, v1\n"
    put = "s_cbranch_execz .Lend\nds_write_b32 v0, v0\n.Lend:\ns_waitcnt 0\ns_setpc_b64 s[30:31]\n"
    body = f"v_lshlrev_b32 v0, 2, v0\n{call}s_swappc_b64 s[30:31], s[0:1]\n{read}{END}"
    page = report("--select=race-raw", *launched(function("put", put) + function("k", body)))
    assert spans(page, ".chosen .phases", ".overlap") == spans(page, ".chosen .bytes", ".overlap") == [[0, 1]]
    page.click(".chosen .race a")
    assert (kernel(page), "ds_write_b32 v0, v0" in page.text(".row.target")) == ("k", True)
    page.click(".chosen .path a:nth-of-type(2)")
    assert page.text(".row.target") == ".Lend:"


def test_a_line_of_the_descriptor_is_no_link(report):
    page = report(*launched(function("k", "v_mov_b32 v20, 0\n" + END)))
    assert ".amdhsa_next_free_vgpr 8" in page.texts("span.step")[0]
    assert len(page.texts("a.step")) == 1
