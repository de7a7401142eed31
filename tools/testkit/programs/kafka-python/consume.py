"""Consumes with kafka-python. Reads its options as JSON and prints a JSON line for each record or error."""

import base64
import json
import logging
import os
import sys
import threading
import time

from kafka import KafkaConsumer, TopicPartition
from kafka.net.sasl.oauth import AbstractTokenProvider

options = json.load(sys.stdin)
deadline = time.monotonic() + options["timeoutMs"] / 1000


class FixedToken(AbstractTokenProvider):
    def token(self):
        return options["sasl"]["token"]


class Complaints(logging.Handler):
    """Keeps logged failures: kafka-python retries some, such as a refused login, without raising them."""

    seen = set()

    def emit(self, record):
        self.seen.add(record.getMessage())

    def report(self):
        for message in list(self.seen):
            emit(error=message)


complaints = Complaints(logging.ERROR)
logging.getLogger("kafka").addHandler(complaints)


def give_up():
    """Some calls block for longer than our time limit."""
    complaints.report()
    os._exit(0)


def emit(**fields):
    print(json.dumps(fields), flush=True)


def encoded(data):
    return None if data is None else base64.b64encode(data).decode()


def connect():
    sasl, tls = options.get("sasl", {}), options.get("tls", {})
    return KafkaConsumer(
        bootstrap_servers=options["bootstrap"],
        group_id=options.get("group"),
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        isolation_level=options["isolation"],
        security_protocol=options["securityProtocol"],
        sasl_mechanism=sasl.get("mechanism"),
        sasl_plain_username=sasl.get("username"),
        sasl_plain_password=sasl.get("password"),
        sasl_oauth_token_provider=FixedToken(),
        ssl_cafile=tls.get("caFile"),
        ssl_certfile=tls.get("certFile"),
        ssl_keyfile=tls.get("keyFile"),
    )


def assign(consumer):
    topic = options["topic"]
    numbers = [options["partition"]] if "partition" in options else consumer.partitions_for_topic(topic)
    if not numbers:
        raise LookupError(f"the metadata shows no partitions of {topic}")
    partitions = [TopicPartition(topic, number) for number in numbers]
    consumer.assign(partitions)
    if "fromOffset" in options:
        for partition in partitions:
            consumer.seek(partition, options["fromOffset"])
    elif "fromTimestamp" in options:
        found = consumer.offsets_for_times(dict.fromkeys(partitions, options["fromTimestamp"]))
        for partition, position in found.items():
            if position:
                consumer.seek(partition, position.offset)
            else:
                consumer.seek_to_end(partition)


def consume(consumer):
    if "group" in options:
        consumer.subscribe([options["topic"]])
    else:
        assign(consumer)
    remaining = options["count"]
    while remaining > 0 and time.monotonic() < deadline:
        for records in consumer.poll(timeout_ms=500, max_records=remaining).values():
            remaining -= len(records)
            for record in records:
                emit(
                    partition=record.partition,
                    offset=record.offset,
                    timestamp=record.timestamp,
                    key=encoded(record.key),
                    value=encoded(record.value),
                    headers=[[name, encoded(value)] for name, value in record.headers],
                )
    if remaining > 0:
        complaints.report()
    if "group" in options and remaining < options["count"]:
        consumer.commit()


watchdog = threading.Timer(options["timeoutMs"] / 1000 + 5, give_up)
watchdog.daemon = True
watchdog.start()
try:
    client = connect()
    try:
        consume(client)
    finally:
        client.close()
except Exception as error:
    emit(error=f"{type(error).__name__}: {error}")
