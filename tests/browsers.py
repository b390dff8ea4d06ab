import shutil

import pytest
from rings import write_rings
from sample_runs import Talker, run

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("the page tests need chromium on PATH")
    api = pytest.importorskip("playwright.sync_api", reason="the page tests need playwright, from the dev extra")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*FLAGS.split(), "--disable-sync"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, or on anything that its content policy had to block."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield page
    page.close()
    assert not errors


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        pytest.skip("these page tests need firefox on PATH")
    pytest.importorskip("websockets", reason="driving Firefox needs websockets, from the dev extra")
    from firefox import launch

    with launch(path, tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture
def firefox_page(firefox):
    page = firefox.new_page()
    yield page
    page.close()
    errors, firefox.errors = firefox.errors, []
    assert not errors


@pytest.fixture(params=["page", "firefox_page"], ids=["chromium", "firefox"])
def any_page(request):
    """A page in each browser. Use only what `results.firefox.Page` offers."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Rings that no test may change."""
    return write_rings(tmp_path_factory.mktemp("rings"))


@pytest.fixture(scope="session")
def talked(data, tmp_path_factory):
    """A chat model's Active and Passive runs, which no test may change."""
    folder = tmp_path_factory.mktemp("talked")
    return [run(Talker(), data, folder / setting, setting) for setting in ("active", "passive")]
