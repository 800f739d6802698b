"""Errors caused by the request. Each message states the cause and the remedy."""


class RequestError(Exception):
    pass


class NotFoundError(RequestError):
    pass


class ConflictError(RequestError):
    pass


class InvalidInputError(RequestError):
    """`field_errors` holds (field path, reason) pairs, with paths such as `[3].time`."""

    def __init__(self, field_errors: list[tuple[str, str]]) -> None:
        self.field_errors = field_errors
        summary = "; ".join(f"{field} {reason}".strip() for field, reason in field_errors[:5])
        suffix = f"; and {len(field_errors) - 5:,} more" if len(field_errors) > 5 else ""
        super().__init__(summary + suffix)
