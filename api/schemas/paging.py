"""The parameters and fields of paginated lists."""

from marshmallow import fields

from coterie.service.fields import Integer, Schema, doc, in_range

MAX_LIMIT = 1000
MAX_NUMBER = 2**53
# For integer path variables, which must fit a database integer.
INT_CONVERTER = f"int(max={MAX_NUMBER})"
CURSOR_DOC = doc("The `next` of the previous page.")
CURSOR_ERROR = "must be the `next` of the page before"


class PageQuery(Schema):
    limit = Integer(load_default=100, validate=in_range(1, MAX_LIMIT))
    cursor = Integer(
        validate=in_range(0, MAX_NUMBER),
        error_messages={"invalid": CURSOR_ERROR},
        metadata=CURSOR_DOC,
    )


class Page(Schema):
    total = fields.Integer(required=True, metadata=doc("The number of entries on all pages.", 1))
    next = fields.String(required=True, allow_none=True, metadata=doc("The next page's `cursor`."))
