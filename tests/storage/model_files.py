"""Editing a model file's header, as another release would have written it."""

import json
import zlib


def edit_header(path, edit):
    content = path.read_bytes()
    header_end = 16 + int.from_bytes(content[8:16], "little")
    header = json.loads(content[16:header_end])
    edit(header)
    encoded = json.dumps(header).encode()
    prefix = content[:8] + len(encoded).to_bytes(8, "little") + encoded
    body = prefix + bytes(-len(prefix) % 64) + content[header_end + -header_end % 64 : -4]
    path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))


def increment_format_version(path):
    edit_header(path, lambda header: header.update(format_version=header["format_version"] + 1))
