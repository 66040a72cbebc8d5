"""A consumer that ignores repeats and lets corrections replace what they correct.

    AMQP_URL=amqp://user:password@host:5672/%2F python3 consumer.py Q.OBS.TO.NAME
"""
import hashlib
import io
import json
import os
import re
import sys
from urllib.parse import unquote

import pika

STANDARD_NAME = re.compile(r"(Z|WIGOS)_.+_\d{8}", re.I | re.A)
NAME_CORRECTION = re.compile(r"-CC([A-X])(\.|\Z)", re.I | re.A)
MARK_CORRECTION = re.compile(r"\ACC([A-X])\Z")


def unpack(headers, body):
    """Yields the headers and the bytes of each report in a message of any form."""
    form = headers.get("Form")
    if form != "batch":
        yield headers, body[body.index(b";") + 1:] if form == "cts2" else body
        return
    batch = io.BytesIO(body)
    while line := batch.readline():
        h = json.loads(line)
        for name in h.get("escaped", []):
            h[name] = unquote(h[name], errors="surrogateescape")
        data = batch.read(h["size"])
        if len(data) != h["size"]:
            raise ValueError("the batch is cut short")
        yield h, data


def text(h, name):
    """pika gives bytes for a header that is not UTF-8, such as a GBK file name."""
    value = h.get(name, "")
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def time(h, name):
    """Makes both spellings of a time compare as text."""
    return re.sub(r"\D", "", text(h, name)).ljust(23, "0")


def observation(h, digest):
    """Equal for two reports only when they are surely versions of one observation."""
    name, mark = text(h, "FileName"), text(h, "BBB").upper()
    if STANDARD_NAME.match(name):
        name, mark, digest = NAME_CORRECTION.sub(r"\2", name), MARK_CORRECTION.sub("", mark), ""
    return text(h, "TYPE"), text(h, "IIIII") or text(h, "Sender"), time(h, "OTime"), name, mark, digest


def version(h):
    """The higher correction letter wins, then the later SendTime."""
    found = MARK_CORRECTION.search(text(h, "BBB").upper()) or NAME_CORRECTION.search(text(h, "FileName"))
    return found[1].upper() if found else "", time(h, "SendTime")


def take(held, h, body):
    """Says what to do: store a new observation, replace all that is held of it, add to that, or skip."""
    digest = hashlib.sha256(body).hexdigest()
    key, new = observation(h, digest), version(h)
    old, digests = held.get(key, (None, None))
    if old is None or new > old:
        held[key] = new, {digest}
        return "store" if old is None else "replace"
    if new == old and digest not in digests:
        digests.add(digest)
        return "add"
    return "skip"


channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
channel.basic_qos(prefetch_count=100)
held = {}  # In a real consumer, columns beside the data.
for method, properties, body in channel.consume(sys.argv[1]):
    for h, data in unpack(properties.headers, body):
        print(take(held, h, data), repr(text(h, "FileName")), len(data), flush=True)
    channel.basic_ack(method.delivery_tag)  # Only once all its reports are stored.
