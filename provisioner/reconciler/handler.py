"""The Lambda's entry point: for the schedule, a job's start, a webhook, and the passes that a webhook starts."""

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote_plus

import boto3
from botocore.config import Config

from provisioner.aws.connection import CLIENT_CONFIG, FleetClients
from provisioner.aws.ec2 import with_brief_instances
from provisioner.aws.storage import read_secret, read_tail
from provisioner.bucket.events import StartEvent, post_event
from provisioner.ci.deployed import NO_WEBHOOK, deployed_queue
from provisioner.ci.queue import JobQueue
from provisioner.contract.caches import LONGEST_START, JobStart
from provisioner.contract.keys import USER_ID_SEPARATOR
from provisioner.contract.messages import UnreadableMessageError
from provisioner.reconciler.broker import Broker
from provisioner.reconciler.metrics import heartbeat_record
from provisioner.reconciler.monitor import Monitor
from provisioner.reconciler.runner_cache import copy_new_releases
from provisioner.reconciler.service import PASS_SECONDS, serve

# A call that hangs must leave the function time for the rest of its pass.
_READ_TIMEOUT = Config(read_timeout=15)
# The key by which an invocation says that a webhook has asked for it.
_FOR_EVENTS = "event_at"
_COPY_EVERY_SECONDS = 10 * 60


def job_queue(
    environment: Mapping[str, str], clients: FleetClients, client: Callable[[str], Any]
) -> JobQueue | None:
    """Opens the queue that the function's variables name."""
    queue = deployed_queue(environment)
    return queue.open(clients, client("ssm")) if queue else None


def handle(event: dict[str, Any], context: Any) -> dict[str, Any]:
    clients = FleetClients(
        os.environ["FLEET_NAME"], os.environ["FLEET_BUCKET"], *map(_client, ("autoscaling", "ec2", "s3"))
    )
    if "requestContext" in event:
        return _answer_webhook(event, context, clients)
    starts = event.get("Records", ())
    for record in starts:
        _pass_on_start(clients, unquote_plus(record["s3"]["object"]["key"]))
    # Only Lambda's own context tells the time that is left, and only there is waiting of use.
    time_left = getattr(context, "get_remaining_time_in_millis", None)
    deadline = time.time() + (time_left() / 1000 if time_left else 2 * PASS_SECONDS)
    for_events, count, errors = _FOR_EVENTS in event or bool(starts), 0, dict[str, None]()
    # Nothing leaves a sandbox, which is what an endpoint of its own means.
    is_sandbox = "AWS_ENDPOINT_URL" in os.environ
    for outcome in serve(
        clients,
        lambda: job_queue(os.environ, clients, _client),
        deadline=deadline,
        for_events=for_events,
        may_linger=bool(time_left),
        monitor=Monitor.deployed(os.environ, clients, _client, is_sandbox=is_sandbox),
        broker=Broker.deployed(os.environ, clients, _client),
    ):
        for action in outcome.actions:
            print(action, flush=True)
        if outcome.is_heartbeat:
            print(heartbeat_record(os.environ["FLEET_BUCKET"], time.time()), flush=True)
        count += len(outcome.actions)
        errors |= dict.fromkeys(outcome.errors)
    if time_left and not for_events and not is_sandbox:
        _copy_runners(clients, time.time() // _COPY_EVERY_SECONDS)
    if errors:
        # So that it shows in the function's Errors metric.
        raise RuntimeError("\n".join(errors))
    return {"actions": count}


def _pass_on_start(clients: FleetClients, key: str) -> None:
    """Makes an event of what S3 says that a worker has written, for whoever holds the lease."""
    text, now = read_tail(clients.s3, {"Bucket": clients.bucket, "Key": key}, LONGEST_START), time.time()
    with suppress(UnreadableMessageError):
        start, instance = JobStart.parse(text or b""), key.rpartition(USER_ID_SEPARATOR)[2]
        post_event(clients, asdict(StartEvent(instance, start.repository, start.run, now)), now)


def _answer_webhook(event: dict[str, Any], context: Any, clients: FleetClients) -> dict[str, Any]:
    def start_pass(at: float) -> None:
        payload = json.dumps({_FOR_EVENTS: at})
        _client("lambda").invoke(FunctionName=context.function_name, InvocationType="Event", Payload=payload)

    queue, now = deployed_queue(os.environ), time.time()
    if not (queue and (parameter := queue.settings.get("webhook_secret_parameter"))):
        return NO_WEBHOOK
    return queue.answer(event, _webhook_secret(parameter, now // 60), clients, start_pass, now)


@lru_cache(maxsize=1)
def _copy_runners(clients: FleetClients, period: float) -> None:
    copy_new_releases(clients)


@lru_cache(maxsize=1)
def _webhook_secret(name: str, minute: float) -> str:
    """Reads the secret once a minute, so that a flood of requests does not reach Parameter Store."""
    return read_secret(_client("ssm"), name)


@cache
def _client(service: str, region: str | None = None) -> Any:
    make: Any = boto3.client
    return with_brief_instances(make(service, region, config=CLIENT_CONFIG.merge(_READ_TIMEOUT)))
