"""Fixtures for the tests of pages: real browsers, and runs to show in them."""

import shutil
import time

import pytest
from rings import write_rings
from sample_runs import Talker, run

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
PATIENCE = 60


def eventually(attempt):
    """Wait until `attempt` gives a true value."""
    deadline = time.monotonic() + PATIENCE
    while not attempt():
        assert time.monotonic() < deadline, "The page did not get there in time"
        time.sleep(0.05)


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
def firefox():
    """An ordinary Firefox under Selenium. Playwright needs its own build of it, or commands that Firefox ESR lacks."""
    path, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if path is None or driver is None:
        pytest.skip("these page tests need firefox and geckodriver on PATH")
    webdriver = pytest.importorskip("selenium.webdriver", reason="driving Firefox needs selenium, from the dev extra")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = path, True
    options.add_argument("--headless")
    for name, value in OFFLINE.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(PATIENCE)
        yield browser


class FirefoxPage:
    """Selenium's calls under the names that Playwright gives them, so that one test serves both browsers."""

    def __init__(self, driver):
        self.driver, self.keyboard = driver, self
        self.goto, self.reload, self.go_back = driver.get, driver.refresh, driver.back
        self.set_viewport_size({"width": 1280, "height": 720})

    @property
    def url(self):
        return self.driver.current_url

    def set_viewport_size(self, size):
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=size)

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def inner_text(self, selector):
        return self.find(selector).get_property("innerText")

    def input_value(self, selector):
        return self.find(selector).get_property("value")

    def focus(self, selector):
        self.driver.execute_script("arguments[0].focus()", self.find(selector))

    def click(self, selector):
        self.find(selector).click()

    def select_option(self, selector, value):
        self.click(f"{selector} [value={value}]")

    def type(self, text):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(text).perform()

    def press(self, key):
        from selenium.webdriver import Keys

        self.type(key if len(key) == 1 else getattr(Keys, key.replace("Arrow", "Arrow_").upper()))


@pytest.fixture
def firefox_page(firefox):
    """A tab that fails its test on a script error."""
    first, errors = firefox.current_window_handle, []
    firefox.switch_to.new_window("tab")
    handler = firefox.script.add_javascript_error_handler(errors.append)
    yield FirefoxPage(firefox)
    firefox.script.remove_javascript_error_handler(handler)
    firefox.close()
    firefox.switch_to.window(first)
    assert not [error.text for error in errors if error.level == "error"]


@pytest.fixture(params=["page", "firefox_page"], ids=["chromium", "firefox"])
def any_page(request):
    """A page in each browser. Use only what `FirefoxPage` offers."""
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
