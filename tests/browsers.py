"""Fixtures for the tests of pages: real browsers, and runs to show in them."""

import itertools
import json
import shutil
import time
from contextlib import contextmanager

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
PHONE, DESKTOP = {"width": 390, "height": 664}, {"width": 1280, "height": 720}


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


@contextmanager
def checked_page(browser, **options):
    """A page that fails its test on a script error, or on anything that its content policy had to block."""
    page, errors = browser.new_page(**options), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def page(browser):
    with checked_page(browser) as page:
        yield page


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
        self.set_viewport_size(DESKTOP)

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


class Screen:
    """A page as a person meets it: with a finger on a phone, or else with a mouse. Other calls go to the page."""

    def __init__(self, page, phone, dark):
        self.page, self.phone, self.dark, self.size = page, phone, dark, PHONE if phone else DESKTOP
        page.set_viewport_size(self.size)

    def __getattr__(self, name):
        return getattr(self.page, name)

    def open(self, address):
        self.goto(address)
        if self.is_dark() != self.dark:
            self.evaluate("document.getElementById('theme').click()")

    def is_dark(self):
        return self.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))") < 50

    def each(self, selector, value="node.textContent"):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((node) => {value})")

    def until(self, selector, text=""):
        """Wait until something that fits is displayed. Playwright's way needs `eval`, which the pages forbid."""
        eventually(lambda: any(self.each(selector, f"node.checkVisibility() && node.innerText.includes({text!r})")))

    def box(self, selector):
        return self.each(selector, "node.getBoundingClientRect().toJSON()")[0]

    def middle(self, selector):
        box = self.box(selector)
        return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)

    def shows(self, selector):
        """Whether all of it is on the screen without scrolling, with nothing over its middle."""
        box, (x, y) = self.box(selector), self.middle(selector)
        inside = min(box["x"], box["y"], self.size["width"] - box["right"], self.size["height"] - box["bottom"]) > -1
        return inside and self.each(selector, f"node.contains(document.elementFromPoint({x}, {y}))")[0]

    def tap(self, where, times=1, gap=0.0):
        """Tap or click a point, or the middle of an element, where it was at first."""
        if isinstance(where, str):
            if not self.shows(where):
                self.evaluate(f"document.querySelector({json.dumps(where)}).scrollIntoView({{block: 'center'}})")
            where = self.middle(where)
        if isinstance(self.page, FirefoxPage):
            press = [_move(where), _DOWN, _UP]
            self._perform([*press, *[{"type": "pause", "duration": round(1000 * gap)}, *press] * (times - 1)])
            return
        for number in range(times):
            time.sleep(gap * bool(number))
            self.touchscreen.tap(*where) if self.phone else self.mouse.click(*where)

    def drag(self, *paths):
        """Draw a finger along each list of points at once, or the mouse along one."""
        if isinstance(self.page, FirefoxPage):
            self._perform(*([_move(path[0]), _DOWN, *map(_move, path[1:]), _UP] for path in paths))
        elif self.phone:
            session, kinds = self.context.new_cdp_session(self.page), ["Start", *["Move"] * (len(paths[0]) - 1), "End"]
            for kind, points in zip(kinds, [*zip(*paths, strict=True), []], strict=True):
                fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
                session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
        else:
            self.mouse.move(*paths[0][0])
            self.mouse.down()
            self.mouse.move(*paths[0][-1], steps=3)
            self.mouse.up()

    def _perform(self, *hands):
        kind = "touch" if self.phone else "mouse"
        sources = [
            {"type": "pointer", "id": f"{kind}{number}", "parameters": {"pointerType": kind}, "actions": actions}
            for number, actions in enumerate(hands)
        ]
        self.driver.execute("actions", {"actions": sources})


_DOWN, _UP = {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}


def _move(point):
    return {"type": "pointerMove", "x": point[0], "y": point[1], "duration": 0}


@pytest.fixture(
    params=[
        pytest.param(kind, id="-".join(kind), marks=[pytest.mark.slow] * (kind != ("chromium", "phone", "dark")))
        for kind in itertools.product(["chromium", "firefox"], ["phone", "desktop"], ["dark", "light"])
    ]
)
def screen(request):
    """A `Screen` in each browser, at each width and in each theme. CI takes the first."""
    name, phone, dark = request.param[0], request.param[1] == "phone", request.param[2] == "dark"
    if name == "firefox":
        yield Screen(request.getfixturevalue("firefox_page"), phone, dark)
        return
    options = {"has_touch": phone, "is_mobile": phone, "color_scheme": request.param[2]}
    with checked_page(request.getfixturevalue("browser"), **options) as page:
        yield Screen(page, phone, dark)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Rings that no test may change."""
    return write_rings(tmp_path_factory.mktemp("rings"))


@pytest.fixture(scope="session")
def talked(data, tmp_path_factory):
    """A chat model's Active and Passive runs, which no test may change."""
    folder = tmp_path_factory.mktemp("talked")
    return [run(Talker(), data, folder / setting, setting) for setting in ("active", "passive")]
