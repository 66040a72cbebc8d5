"""A consumer that ignores repeats and lets corrections replace what they correct.

    AMQP_URL=amqp://user:password@host:5672/%2F python3 consumer.py Q.OBS.TO.NAME
"""
import os
import sys

import pika


def observation(h):
    """What a correction replaces. A file that covers many stations is known by its name."""
    return h["TYPE"], h.get("IIIII") or (h["Sender"], h["FileName"]), h.get("OTime")


def version(h):
    """Sorts a first issue before CCA, CCA before CCB, and equal marks by when they were sent."""
    mark = h.get("BBB", "")
    return mark[2:] if mark[:2] in ("CC", "AA") else "", h["SendTime"]


channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
channel.basic_qos(prefetch_count=100)
versions = {}  # In a real consumer, a column of the table that holds the data.
for method, properties, body in channel.consume(sys.argv[1]):
    h = properties.headers
    if version(h) > versions.get(observation(h), ()):
        versions[observation(h)] = version(h)
        print("store", h["FileName"], len(body), flush=True)
    else:
        print("skip", h["FileName"], flush=True)
    channel.basic_ack(method.delivery_tag)  # Only once it is stored.
