"""Both pages in a real browser, with hostile text in the records and in their ids."""

import shutil

import pypdfium2
import pytest
from playwright.sync_api import sync_playwright

import lit_mia
from lit_mia.training.recipe import Recipe
from tests.codes import word
from tests.layouts import write_jsonl

HOSTILE = "</p><script>ran=1</script><img src=x onerror=ran=1>{{7*7}}`"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture(scope="module")
def out(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    rows = [
        {
            "id": f"{HOSTILE}{'x' * 60}{n}",
            "question": chr(65 + n),
            "answer": word(n, length=8) + HOSTILE,
            "member": n < 10,
        }
        for n in range(20)
    ]
    (folder / "policy.yaml").write_text("{max_extracted: 0, max_auc: 0.6}")
    settings = {"train": Recipe(epochs=120, rate=1e-2, batch_size=10), "policy": folder / "policy.yaml", "out": folder}
    data = write_jsonl(folder / "<b>data.jsonl", rows)
    lit_mia.audit(None, data, base=llama, attacks=["loss_sum", "base_ratio"], show_text=True, **settings)
    return folder


def opened(browser, path, width=1280):
    # Without the page's own content policy, so that its escaping is what is tested.
    page, requests = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(own => own.open = true)")
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    return page


@pytest.mark.parametrize("name", ["report.html", "exposed.html"])
@pytest.mark.parametrize("width", [360, 1280])
def test_hostile_text_stays_text_and_the_page_fits_its_screen(browser, out, name, width):
    page = opened(browser, out / name, width)
    assert (page.evaluate("typeof ran"), page.locator("script, img[onerror]").count()) == ("undefined", 0)
    assert HOSTILE in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_only_the_private_page_has_the_secrets_and_it_marks_them(browser, out):
    exposed, report = (opened(browser, out / name) for name in ("exposed.html", "report.html"))
    marked = "".join(exposed.locator("article .extracted.gain4, article .extracted.gain3").all_inner_texts())
    secrets = [word(number, length=8) for number in range(10)]
    assert marked and any(secret in exposed.inner_text("body") for secret in secrets)
    assert not any(secret in report.content() for secret in secrets)


def test_the_first_screen_holds_all_that_the_signer_needs_and_the_charts_are_folded(browser, out):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto((out / "report.html").as_uri())
    facts = page.locator("dl").first.bounding_box()
    assert facts["y"] + facts["height"] <= 800
    assert (page.locator("img:visible, svg:visible").count(), page.locator("svg").count()) == (0, 3)
    printed = [own.get_textpage().get_text_range().lower() for own in pypdfium2.PdfDocument(page.pdf())]
    wanted = ("do not sign", "exposure", "what can be extracted", "an attacker needs", "next step", "not tested")
    assert [phrase for phrase in wanted if phrase not in printed[0]] == []
    assert "roc curves, on logarithmic axes" in "".join(printed)
