"""A real model, served by llama.cpp, picks a tool and fills in its arguments."""

import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

import touba
from tests.project import events
from tests.providers.clerk import bind_model
from tests.providers.small_model import small_model

pytestmark = pytest.mark.services

SERVICES = Path(__file__).parents[2] / ".services"
QUESTIONS = {
    "What is the weather in Paris?": ("GetWeather", {"city": "Paris"}),
    "Is it raining in Oslo?": ("GetWeather", {"city": "Oslo"}),
    "Weather for Lima, please.": ("GetWeather", {"city": "Lima"}),
    "Where is order 512?": ("TrackOrder", {"number": 512}),
    "Track order number 7731.": ("TrackOrder", {"number": 7731}),
    "Has order 90 shipped?": ("TrackOrder", {"number": 90}),
}
SOURCE = """
module desk

tool GetWeather
    description "Get the weather in a city."
    takes city as Text
    gives Text
    requires network

tool TrackOrder
    description "Track an order by its number."
    takes number as Int
    gives Text
    requires network

agent Clerk
    responsibility "Call the tool that answers the question."
    takes question as Text
    gives Text
    uses GetWeather
    uses TrackOrder
    callable_by strategy Main

strategy Main
    takes question as Text
    gives Text
    uses Clerk
    do
        Clerk
            with question as question
            into answer
        give answer
"""


@pytest.fixture(scope="module")
def llama():
    model = small_model(SERVICES / "models")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c 2048 -np 1 -t 1 --jinja --offline --no-webui"
    command = [SERVICES / "conda/bin/llama-server", "-m", model, *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_healthy(server, f"http://127.0.0.1:{port}/health")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def wait_until_healthy(server, url):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return urllib.request.urlopen(url, timeout=5).close()
        except OSError:
            time.sleep(0.1)
    return pytest.fail("llama-server did not start")


def test_it_picks_tools_and_fills_their_arguments(project, llama):
    project.source(SOURCE)
    for name, reply in (("GetWeather", "Sunny."), ("TrackOrder", "Shipped.")):
        project.bind(name, body=f"return {reply!r}")["grants"] = ["network"]
    config = {"output": "json_schema", "temperature": 0, "max_tokens": 100}
    bind_model(project, "openai", model="smollm2", base_url=llama, **config)
    with project.runtime() as runtime:
        limits = touba.Limits(max_agent_steps=1)
        results = [runtime.run(inputs={"question": it}, limits=limits) for it in QUESTIONS]
    made = [(it["tool"], it["arguments"]) for it in project.calls()]
    # A model this small errs, and not in the same way on every processor.
    assert sum(it in made for it in QUESTIONS.values()) >= 4, made
    assert sum(it.status == "success" for it in results) >= 4, results
    assert all(it["output_tokens"] > 0 for it in events(results[0], "agent_model_called"))
