"""The spec's `alerts`: where a fleet's alarms go, and at which figures they are raised."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.capacity import Duration
from provisioner.spec.values import InvalidValueError, Model

# As infra/modules/alerts names them. There is one POOL_ALARM for each pool.
POOL_ALARM, SPEND_ALARM = "pool-stopped", "spend"
RECONCILER_ALARMS = ("reconciler-failing", "reconciler-silent")
# These need a job queue that the reconciler reads.
QUEUE_ALARMS = ("job-waiting", "job-unmatched", "credential-refused")
ALARMS = (POOL_ALARM, *QUEUE_ALARMS, *RECONCILER_ALARMS, SPEND_ALARM)
DEFAULT_WAIT = "30m"


def _with_lower_case_domain(address: str) -> str:
    name, at, domain = address.removeprefix("mailto:").rpartition("@")
    return name + at + domain.lower()


def _standard_topic(text: str) -> str:
    if text.strip().endswith(".fifo"):
        raise InvalidValueError("CloudWatch cannot send alarms to a FIFO topic.", "Name a standard topic.")
    return text


Email = Annotated[
    str,
    v.matching(
        r"(?=.{1,254}$)[\w.!#$%&'*+/=?^{|}~-]+@([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z0-9-]{2,}",
        "an e-mail address",
        "Write the address alone, such as ci@example.com, or a list of them in brackets.",
        _with_lower_case_domain,
    ),
]
Topic = Annotated[
    str,
    AfterValidator(_standard_topic),
    v.matching(
        r"(arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:)?[\w-]{1,256}",
        "an SNS topic",
        "Write its name, or its ARN: arn:aws:sns:REGION:ACCOUNT:NAME.",
    ),
]
AlarmName = Annotated[str, *v.one_of(ALARMS, "an alarm")]
_RECIPIENTS = b.widens("alarms go to other recipients")


class Alerts(Model):
    email: Annotated[tuple[Email, ...], Field(max_length=50), v.ONE_OR_MORE, v.DISTINCT, _RECIPIENTS] = Field(
        (), description="An address, or a list. Each has to confirm the mail that AWS sends after the apply."
    )
    topic: Annotated[Topic | None, _RECIPIENTS] = Field(
        None, description="An SNS topic that exists in the fleet's region, by name or by ARN."
    )
    spend: Annotated[Annotated[float, Field(gt=0, le=1e9, allow_inf_nan=False)] | None, b.NO_BEARING] = Field(
        None, description="USD. An alarm is raised when the calendar month's estimated cost passes it."
    )
    wait: Annotated[Duration, b.NO_BEARING] = Field(
        DEFAULT_WAIT, description="An alarm is raised when a job has been queued this long. Default: 30m."
    )
    mute: Annotated[v.Distinct[AlarmName], b.NO_BEARING] = Field(
        (), description="Alarms to leave out, such as job-unmatched where other runners take those jobs."
    )

    @model_validator(mode="after")
    def _has_a_recipient(self) -> Self:
        if not (self.email or self.topic):
            raise InvalidValueError("The alarms would go to nobody.", "Give alerts an email or a topic.")
        return self

    def alarms(self, *, has_job_queue: bool) -> list[str]:
        """The names of the alarms that the fleet gets."""
        left_out = {*self.mute, *(() if has_job_queue else QUEUE_ALARMS)}
        return [name for name in ALARMS if name not in left_out and (self.spend or name != SPEND_ALARM)]

    def require_region(self, region: str) -> None:
        if self.topic and ":" in self.topic and (own := self.topic.split(":")[3]) != region:
            raise InvalidValueError(
                f"The topic is in {own}, and an alarm can only notify a topic in its own region.",
                f"Name a topic in {region}.",
                "topic",
            )
