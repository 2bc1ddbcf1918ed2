"""The packaged extension in a real VS Code: code-server, seen through Chromium.

Each test leaves `screen.png` in its temporary folder.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.audit.test_pages import FLAGS
from tests.lsp.samples import MAIN, write_project
from tests.project import BIN

pytestmark = pytest.mark.services

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "editors" / "vscode"
PATIENCE_SECONDS = 120
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
SETTINGS = {
    # The built-in extensions heed this, and not `--disable-telemetry`.
    "telemetry.telemetryLevel": "off",
    "workbench.enableExperiments": False,
    "git.enabled": False,
    "npm.fetchOnlinePackageInfo": False,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "json.schemaDownload.enable": False,
    "security.workspace.trust.startupPrompt": "never",
}


@pytest.fixture(scope="module")
def package():
    if not (EXTENSION / "node_modules").is_dir():
        subprocess.run(["npm", "ci"], cwd=EXTENSION, check=True)
    subprocess.run(["npm", "run", "package"], cwd=EXTENSION, check=True)
    return EXTENSION / "touba.vsix"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "shop"
    write_project(folder)
    (folder / "main.tb").write_text(MAIN.replace("    memory Ledger read\n", "", 1), "utf-8")
    shutil.copy(ROOT / "fixtures/formats/touba-trace-v1.json", folder / "run.trace.json")
    return folder


@contextmanager
def code_server(package, home, settings, *flags):
    """Gives its address. Touba's commands are not on its PATH."""
    # A remote VS Code takes the settings that name paths only from its machine's file.
    for scope in ("User", "Machine"):
        (home / "data" / scope).mkdir(parents=True)
        (home / "data" / scope / "settings.json").write_text(json.dumps(SETTINGS | settings))
    (home / "config.yaml").write_text("auth: none\nbind-addr: 127.0.0.1:0\n")
    found = shutil.which("code-server") or ROOT / ".services/code-server/bin/code-server"
    path = os.pathsep.join([str(Path(found).parent), os.defpath])
    env = {"HOME": str(home), "PATH": path, "EXTENSIONS_GALLERY": "{}"}
    command = [found, "--config", home / "config.yaml", "--user-data-dir", home / "data"]
    command += ["--extensions-dir", home / "extensions"]
    subprocess.run([*command, "--install-extension", package], env=env, check=True)
    command += ["--disable-telemetry", "--disable-update-check", *flags]
    log = home / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=env, stdout=output, start_new_session=True)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (address := re.search(r"listening on (http://127\S+)", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield address[1]
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def vscode(package, folder, settings, *flags):
    from playwright.sync_api import sync_playwright

    home = folder.with_name("home")
    with code_server(package, home, settings, *flags) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*FLAGS, LOOPBACK_ONLY]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(f"{address}?folder={folder}")
        try:
            yield page
        finally:
            page.screenshot(path=folder.with_name("screen.png"))
            browser.close()


def open_file(page, name):
    page.get_by_role("treeitem", name=name).first.dblclick()


def trace_view(page):
    return page.frame_locator("iframe.webview").frame_locator("#active-frame")


def test_highlighting(package):
    subprocess.run(["npm", "test"], cwd=EXTENSION, check=True)


def test_a_missing_scope_is_underlined_and_a_trace_shows_its_counters(package, folder):
    (folder / "touba.secrets.json").write_text("[]")
    with vscode(
        package, folder, {"touba.binFolder": str(BIN)}, "--disable-workspace-trust"
    ) as page:
        open_file(page, "main.tb")
        underline = page.locator(".squiggly-error")
        box = underline.bounding_box()
        page.mouse.click(box["x"] + 5, box["y"] + 8)
        page.keyboard.press("Control+k")
        page.keyboard.press("Control+i")
        page.get_by_text("lacks the scope `memory Ledger read`").first.wait_for()
        page.screenshot(path=folder.with_name("underline.png"))
        page.keyboard.press("Escape")
        page.keyboard.press("Control+.")
        page.locator(".action-widget").get_by_text("memory Ledger read").wait_for()
        page.keyboard.press("Enter")
        underline.wait_for(state="detached")

        open_file(page, "touba.secrets.json")
        page.locator(".squiggly-warning").wait_for()

        open_file(page, "run.trace.json")
        counters = trace_view(page).locator(".counters", has_text="memory_metadata")
        assert "provenance_observed=2 integrity_observed=2" in counters.inner_text()


def test_it_says_what_to_install(package, folder):
    with vscode(package, folder, {}, "--disable-workspace-trust") as page:
        open_file(page, "main.tb")
        notice = page.locator(".notification-list-item-message", has_text="toubac was not found")
        assert 'pip install ".[lsp]"' in notice.inner_text()


def test_a_workspace_s_programs_run_only_once_it_is_trusted(package, folder):
    ran = folder.with_name("ran")
    (folder / ".venv/bin").mkdir(parents=True)
    for name in ("touba", "toubac"):
        program = folder / ".venv/bin" / name
        program.write_text(f'#!/bin/sh\necho {name} >> "{ran}"\nexec "{BIN / name}" "$@"\n')
        program.chmod(0o755)
    with vscode(package, folder, {}) as page:
        open_file(page, "main.tb")
        page.locator(".notification-list-item-message", has_text="Touba runs no").wait_for()
        open_file(page, "run.trace.json")
        trace_view(page).get_by_text("Touba runs no program in Restricted Mode").wait_for()
        page.screenshot(path=folder.with_name("restricted.png"))
        assert not ran.exists()

        page.locator(".statusbar").get_by_text("Restricted Mode").first.click()
        page.get_by_role("button", name=re.compile(r"^Trust\b")).first.click()
        page.locator(".statusbar [aria-label*='Errors: 1']").first.wait_for()
        assert "toubac" in ran.read_text()
