"""Headless Chromium and Firefox behind one interface. Clicks and keys are real input events."""

import contextlib
import shutil

import pytest

_CENTRE = """selector => {
    const found = document.querySelector(selector);
    found.scrollIntoView({block: "nearest", inline: "nearest"});
    const box = found.getClientRects()[0];
    return [box.left + Math.min(box.width / 2, 300), box.top + box.height / 2];
}"""
# Whether its first line can be seen, in the window and under nothing else.
_IS_SEEN = """selector => {
    const found = document.querySelector(selector), box = found?.getBoundingClientRect();
    return Boolean(found?.contains(document.elementFromPoint(Math.max(box.left, 0) + 5, box.top + 9)));
}"""


class Page:
    """Subclasses have `load`, `evaluate`, `resize`, `point_at`, `click_at`, `press` and `complaints`."""

    def texts(self, selector):
        return self.evaluate("s => [...document.querySelectorAll(s)].map(each => each.textContent)", selector)

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def box(self, selector):
        return self.evaluate("s => document.querySelector(s).getBoundingClientRect().toJSON()", selector)

    def is_seen(self, selector):
        return self.evaluate(_IS_SEEN, selector)

    def click(self, selector):
        self.click_at(*self.evaluate(_CENTRE, selector))

    def type(self, text):
        self.press(*text)

    def choose(self, menu, label):
        """Picks the entry that starts with `label`. A menu's pop-up is no part of the page."""
        script = """([id, label]) => {
            const menu = document.getElementById(id);
            menu.value = [...menu.options].find(option => option.text.startsWith(label)).value;
            menu.dispatchEvent(new Event("change"));
        }"""
        self.evaluate(script, [f"{menu}-filter", label])

    def scroll(self, selector, **to):
        script = """([selector, to]) => new Promise(done => {
            document.querySelector(selector).scrollTo(to);
            requestAnimationFrame(() => done());
        })"""
        self.evaluate(script, [selector, to])

    def scrolled(self, selector):
        return self.evaluate("s => document.querySelector(s).scrollTop", selector)

    def travel(self, steps):
        """Back, or forward."""
        script = "steps => new Promise(done => { onpopstate = () => done(); history.go(steps); })"
        self.evaluate(script, steps)

    def fragment(self):
        """The address from its "#". Timers fire in order, so the page's own has written it by then."""
        return self.evaluate("() => new Promise(done => setTimeout(() => done(location.hash), 200))")


def _installed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip(f"{names[0]} is not on PATH")
    return path


class Chromium(Page):
    def __init__(self, page):
        self._page = page
        self._complaints = []
        page.on("pageerror", lambda error: self._complaints.append(error.stack))
        page.on("console", lambda message: self._complaints.append(message.text))
        page.on("request", lambda sent: sent.is_navigation_request() or self._complaints.append(sent.url))

    def load(self, address):
        self._page.goto("about:blank")
        self._page.goto(address)

    def evaluate(self, script, argument=None):
        return self._page.evaluate(script, argument)

    def resize(self, width, height):
        self._page.set_viewport_size({"width": width, "height": height})

    def point_at(self, x, y):
        self._page.mouse.move(x, y)

    def click_at(self, x, y):
        self._page.mouse.click(x, y)

    def press(self, *keys):
        for key in keys:
            self._page.keyboard.press(key)

    def complaints(self):
        """Errors and requests since the last call."""
        found, self._complaints = self._complaints, []
        return found


class Firefox(Page):
    """Playwright needs its own build of Firefox, so this uses Mozilla's driver."""

    def __init__(self, client):
        self._client = client

    def load(self, address):
        self._client.navigate("about:blank")
        self._client.navigate(address)
        self.evaluate("() => { window.errors = []; onerror = message => { errors.push(message); }; }")

    def evaluate(self, script, argument=None):
        return self._client.execute_script(f"return ({script})(arguments[0])", [argument], sandbox=None)

    def resize(self, width, height):
        frame = self.evaluate("() => outerHeight - innerHeight")
        self._client.set_window_rect(width=width, height=height + frame)

    def _pointer(self, x, y):
        mouse = self._client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        return mouse.pointer_move(round(x), round(y), duration=0)

    def point_at(self, x, y):
        self._pointer(x, y).perform()

    def click_at(self, x, y):
        self._pointer(x, y).click().perform()
        self._client.actions.release()  # or the next click would be a double one

    def press(self, *keys):
        from marionette_driver.keys import Keys

        names = [key if len(key) == 1 else getattr(Keys, key.removeprefix("Arrow").upper()) for key in keys]
        self._client.actions.sequence("key", "keyboard").send_keys(names).perform()

    def complaints(self):
        return self.evaluate("() => window.errors ?? []")


@contextlib.contextmanager
def chromium(folder):
    path = _installed("chromium", "chromium-browser", "google-chrome")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        with contextlib.closing(browser):
            yield Chromium(browser.new_page())


@contextlib.contextmanager
def firefox(folder):
    path = _installed("firefox-esr", "firefox")
    from marionette_driver.marionette import Marionette

    log, offline = str(folder / "gecko.log"), {"network.dns.disabled": True}
    client = Marionette(bin=path, port=0, headless=True, gecko_log=log, workspace=str(folder), prefs=offline)
    try:
        client.start_session()
        yield Firefox(client)
    finally:
        client.cleanup()
