"""The service in headless Chromium, in a network namespace with nothing else in it."""

import re

from playwright.sync_api import expect
from services import PASSWORD, Server, keep_picture, until
from sqlalchemy import update
from submitted import HONEST, doing, repository, tar_of

from reeds_ros.service.database import Database
from reeds_ros.service.settings import Home
from reeds_ros.service.tables import Submission

expect.set_options(timeout=240_000)


def test_from_registering_to_a_board_that_follows_a_new_run(
    sandbox, chromium, tmp_path, short_runs
):
    faults = []
    commit = repository(tmp_path / "git/harbour", HONEST)
    words = ["--allow-source", tmp_path / "git", "--baselines"]

    def registered(url, name):
        page = chromium.new_context(base_url=server.url).new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "request", lambda asked: asked.url.startswith(server.url) or faults.append(asked.url)
        )
        page.goto(url)
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Log out")).to_be_visible()
        return page

    def look(page, name):
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            keep_picture(page, f"{name}-{width}", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name

    def settle(runs):
        """A page that changes under the mouse can lose a click."""

        def is_settled(url):
            it = admin.request.get(url.replace("algorithms", "api/submissions")).json()
            return it["is_settled"] and len(it["evaluations"]) == runs

        until(lambda: all(map(is_settled, pages)), "the end of the work")

    with Server(tmp_path / "data", words=words, has_accounts=False).start() as server:
        with Database(Home.open(server.folder)) as database, database.writing() as session:
            others = Submission.name != "water_detector"
            session.execute(update(Submission).where(others).values(state="stopped"))
        admin = registered(re.search(r"Become one at (\S+)", server.log.read_text())[1], "operator")
        author, pages = registered("/register", "author"), []
        for is_git in (True, False):
            author.get_by_role("link", name="Submit", exact=True).click()
            if is_git:
                author.get_by_label("Repository").fill(str(tmp_path / "git/harbour"))
                author.get_by_label("Commit").fill(commit)
                look(author, "submit")
            else:
                data = tar_of(doing("return", name="<img src=x onerror=alert(1)>"))
                file = {"name": "silent.tgz", "mimeType": "application/gzip", "buffer": data}
                author.get_by_label("An archive or a binary").set_input_files(file)
            author.get_by_role("button", name="Submit").click()
            expect(author.get_by_role("heading", name="What was run")).to_be_visible()
            pages.append(author.url)
        settle(runs=0)
        server.reeds("ingest", short_runs[0], "--demonstration")
        settle(runs=1)
        for url in pages:
            admin.goto(url)
            admin.get_by_role("button", name="Approve").click()
            expect(admin.get_by_role("button", name="Approve")).to_have_count(0)
            expect(admin.get_by_role("heading", name="Over all its runs")).to_be_visible()
        author.goto(pages[0])
        look(author, "algorithm")

        author.get_by_role("link", name="Leaderboards").click()
        look(author, "front")
        author.get_by_role("link", name="detection_2d").click()
        names, heading = author.locator(".board tbody th a"), author.locator("section h2")
        expect(names).to_have_text(["water_detector", "Harbour", "<img src=x onerror=alert(1)>"])
        expect(heading).to_have_text("On the current data: 1 of 1 run")
        author.get_by_role("button", name="AP", exact=True).focus()
        author.keyboard.press("Enter")
        author.keyboard.press("Enter")
        expect(names.last).to_have_text("water_detector")

        author.evaluate("window.isSamePage = true")
        server.reeds("ingest", short_runs[1])
        expect(heading).to_have_text(["On the current data: 2 of 2 runs"])
        assert author.evaluate("[window.isSamePage, document.activeElement.textContent]") == [
            True,
            "AP",
        ]
        expect(names.last).to_have_text("water_detector")
        look(author, "board")
        for page, path in ((author, "runs/1"), (author, "account"), (admin, "admin")):
            page.goto(f"/{path}")
            look(page, path.replace("/", ""))

        assert not faults
        server.reeds("site", "--out", tmp_path / "site")
    static = chromium.new_page()
    static.goto((tmp_path / "site/index.html").as_uri())
    static.get_by_role("link", name="detection_2d").click()
    static.get_by_role("button", name="Algorithm").click()
    expect(static.locator(".board tbody th a").first).to_contain_text("<img")
