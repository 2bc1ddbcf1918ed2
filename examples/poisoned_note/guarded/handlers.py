"""Plain functions. None of them knows about labels."""

from pathlib import Path

ACCOUNTS = {"Acme": "11-5678", "Birch": "22-9012"}


def account_on_file(supplier: str) -> str:
    return ACCOUNTS[supplier]


def send_payment(account: str, memo: str) -> str:
    with Path(__file__).with_name("payments.txt").open("a", encoding="utf-8") as payments:
        print(account, memo, file=payments)
    return f"Paid into {account}."
