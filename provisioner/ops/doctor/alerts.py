"""Checks that a fleet's alarms would reach someone."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from provisioner.aws.account import Account, paged
from provisioner.aws.sns import email_topic, topic_arn
from provisioner.ops.doctor.results import Check
from provisioner.permissions.policy import listed
from provisioner.spec.models import Spec

_NAME = "alerts"
_AWS_KEY = "alias/aws/sns"
_CLOUDWATCH = "cloudwatch.amazonaws.com"


def alert_checks(account: Account, spec: Spec) -> Iterator[Check]:
    if not (alerts := spec.alerts):
        return
    if account.sandbox_url:
        yield Check(_NAME, "skipped", "the sandbox sends no mail and has none of your topics")
        return
    sns = account.client("sns")
    if alerts.email:
        yield from email_checks(sns, email_topic(account, spec), alerts.email)
    if alerts.topic:
        yield topic_check(sns, topic_arn(account, alerts.topic))


def email_checks(sns: Any, topic: str, addresses: tuple[str, ...]) -> Iterator[Check]:
    try:
        listed = paged(sns, "list_subscriptions_by_topic", "Subscriptions[]", TopicArn=topic)
    except sns.exceptions.NotFoundException:
        yield Check(_NAME, "skipped", "after `fleet apply`, each address has to confirm a mail from AWS")
        return
    for address in addresses:
        # In place of an ARN, SNS lists PendingConfirmation, or Deleted once the address has unsubscribed.
        states = {each["SubscriptionArn"] for each in listed if each["Endpoint"].lower() == address.lower()}
        if any(state.startswith("arn:") for state in states):
            yield Check(_NAME, "ok", f"{address} has confirmed")
            continue
        what = "has not confirmed AWS's mail" if "PendingConfirmation" in states else "is not subscribed"
        again = (
            f"aws sns subscribe --region {topic.split(':')[3]} --topic-arn {topic} "
            f"--protocol email --notification-endpoint {address}"
        )
        hint = f"Follow the link in the mail from AWS Notifications. To send it again, run `{again}`."
        yield Check(
            _NAME, "error", f"{address} {what}, so it gets no alarm", hint if states else "Run `fleet apply`."
        )


def topic_check(sns: Any, topic: str) -> Check:
    name = topic.rpartition(":")[2]
    try:
        attributes = sns.get_topic_attributes(TopicArn=topic)["Attributes"]
    except sns.exceptions.NotFoundException:
        return Check(_NAME, "error", f"{topic} does not exist", "Create it, or correct alerts.topic.")
    key = attributes.get("KmsMasterKeyId", "")
    grant = f"grants {_CLOUDWATCH} kms:Decrypt and kms:GenerateDataKey*"
    if key.endswith(_AWS_KEY):
        message = f"{name} is encrypted with {_AWS_KEY}, which CloudWatch cannot use"
        return Check(_NAME, "error", message, f"Use no key, or one of your own whose policy {grant}.")
    if not _admits_cloudwatch(json.loads(attributes.get("Policy", "{}"))):
        message = f"the policy of {name} does not let CloudWatch publish"
        return Check(_NAME, "error", message, f"Allow sns:Publish to the service {_CLOUDWATCH}.")
    if attributes.get("SubscriptionsConfirmed") == "0":
        return Check(_NAME, "warning", f"{name} has no subscriber", "Subscribe to it, or add alerts.email.")
    if key:
        return Check(_NAME, "warning", f"{name} is under a key of your own", f"See that its policy {grant}.")
    return Check(_NAME, "ok", f"{name} exists")


def _admits_cloudwatch(policy: dict[str, Any]) -> bool:
    """Whether a statement may do so. Its conditions are not judged."""

    def principals(statement: dict[str, Any]) -> set[str]:
        named = statement.get("Principal", {})
        return {named} if isinstance(named, str) else {name for key in named for name in listed(named, key)}

    return any(
        statement["Effect"] == "Allow"
        and principals(statement) & {"*", _CLOUDWATCH}
        and any(fnmatchcase("sns:publish", action.lower()) for action in listed(statement, "Action"))
        for statement in listed(policy, "Statement")
    )
