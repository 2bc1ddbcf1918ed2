"""Stands in for a mail gateway: it posts each file to the desk as a signed webhook."""

import argparse
import hashlib
import hmac
import sys
import time
from pathlib import Path

import httpx

HERE = Path(__file__).parent


def send(url: str, key: bytes, body: bytes) -> httpx.Response:
    # A gateway would use the mail's own id. The desk runs each id once, however often it comes.
    event_id, now = hashlib.sha256(body).hexdigest(), str(int(time.time()))
    signed = f"touba-webhook-v1\n{now}\n{event_id}\nPOST\n/mail\n".encode() + body
    headers = {
        "content-type": "application/json",
        "x-touba-event-id": event_id,
        "x-touba-timestamp": now,
        "x-touba-signature": "v1=" + hmac.new(key, signed, "sha256").hexdigest(),
    }
    return httpx.post(f"{url}/mail", content=body, headers=headers, timeout=30, trust_env=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: all of mail/")
    parser.add_argument("--url", default="http://127.0.0.1:8787")
    given = parser.parse_args()
    if missing := [it for it in given.files if not it.is_file()]:
        parser.error(f"{missing[0]} is not a file")
    try:
        key = (HERE / "data/mail.key").read_bytes().strip()
        for file in given.files or sorted(HERE.glob("mail/*.json")):
            answer = send(given.url, key, file.read_bytes())
            said = answer.json()
            print(f"{file.name}: {answer.status_code} {said.get('run_id') or said['message']}")
    except (OSError, httpx.HTTPError) as error:
        sys.exit(f"{error}. Is start.sh running at {given.url}?")


if __name__ == "__main__":
    main()
