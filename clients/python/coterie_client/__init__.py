"""A client for Coterie. Request and response types are in `coterie_client.shapes`."""

from coterie_client.buffer import EventBuffer
from coterie_client.client import Client
from coterie_client.errors import ApiError, CoterieError, JobError, NoAnswerError, UnsentError
from coterie_client.tokens import user_token

__all__ = [
    "ApiError",
    "Client",
    "CoterieError",
    "EventBuffer",
    "JobError",
    "NoAnswerError",
    "UnsentError",
    "user_token",
]
