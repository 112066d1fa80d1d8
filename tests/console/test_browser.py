"""From sign-in to the report in Chromium, by keyboard."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.expected_conditions import title_contains
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from suffice_common.study import Study
from tests.browser import chromium, complaints, overflow, resize
from tests.console.visitor import COLUMN, LEVEL
from tests.federation import STUDY, WAIT


@pytest.fixture
def browser():
    with chromium() as started:
        yield started


def press(browser, *keys):
    ActionChains(browser, duration=0).send_keys(*keys).perform()


def tab_to(browser, selector, *keys):
    for _ in range(40):
        if browser.execute_script("return document.activeElement.matches(arguments[0])", selector):
            return press(browser, *keys)
        press(browser, Keys.TAB)
    raise AssertionError(f"the Tab key never reaches {selector}")


def arrive(browser, title):
    WebDriverWait(browser, WAIT, poll_frequency=0.05).until(title_contains(title))


def sound(browser):
    """The page's text, if it fits a phone, names its controls and holds none of a user's markup."""
    assert overflow(browser) == 0, browser.current_url
    assert not browser.find_elements(By.CSS_SELECTOR, "script, main img")
    assert browser.execute_script(
        "return [...document.querySelectorAll('input:not([type=hidden]), select, textarea')]"
        ".every(control => control.labels.length)"
    )
    return browser.execute_script("return document.querySelector('main').textContent")


def test_from_sign_in_to_the_report(running, browser):
    resize(browser, 360)
    browser.get(str(running.client.base_url))
    sound(browser)
    tab_to(browser, "[name=token]", running.token("admin"), Keys.ENTER)
    arrive(browser, "Studies")
    tab_to(browser, "[href$='/new']", Keys.ENTER)
    arrive(browser, "New study")
    tab_to(browser, ".skip", Keys.ENTER)
    for box in ("[value=bank]", "[value=insurer]", "[name=shared][value=age_band]"):
        tab_to(browser, box, Keys.SPACE)
    for name in ("prior", "target", "correction"):
        assert not browser.find_element(By.NAME, name).is_displayed()
    browser.find_element(By.CSS_SELECTOR, "[value=horizontal]").click()
    assert not browser.find_element(By.NAME, "correction").is_displayed()
    Select(browser.find_element(By.NAME, "target")).select_by_value("bank")
    assert browser.find_element(By.NAME, "correction").is_displayed()
    sound(browser)
    browser.find_element(By.CSS_SELECTOR, "[value=vertical]").click()
    sound(browser)
    tab_to(browser, "[name=label]", "defaulted")
    tab_to(browser, "main button", Keys.ENTER)
    arrive(browser, "Cost")
    assert COLUMN in sound(browser)
    tab_to(browser, "main button", Keys.ENTER)
    arrive(browser, "model report")
    report = sound(browser)
    assert COLUMN in report and LEVEL in report and "Privacy spent" in report
    assert running.service.studies()[0].study == Study(**STUDY)

    study, root = browser.current_url, f"{running.client.base_url}/console"
    for url, text in {
        f"{study}/releases": "Edge sums",
        f"{study}/releases/bank/rados": f"{COLUMN}={LEVEL}",
        f"{study}/releases/bank/label_proportions": LEVEL,
        f"{study}/refit": COLUMN,
        f"{root}/peers": COLUMN,
        f"{root}/studies": "Succeeded",
        f"{root}/invitations": "Invite a peer",
        f"{root}/tokens": "Issue a token",
        f"{root}/audit": "study.created",
    }.items():
        browser.get(url)
        assert text in sound(browser), url
    assert [line for line in complaints(browser) if "[DOM]" not in line] == []  # those are tips
