"""`touba.sdk`, under the name that handlers written for the reference implementation import."""

from touba.sdk import *  # noqa: F403
