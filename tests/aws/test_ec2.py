from types import SimpleNamespace

from botocore.awsrequest import AWSResponse

from provisioner.aws.account import Account
from provisioner.aws.ec2 import brief_instances

ONE = """<item><instanceId>i-{0}</instanceId>
<blockDeviceMapping><item><deviceName>/dev/sda1</deviceName></item></blockDeviceMapping>
<tagSet><item><key>note</key><value>&lt;networkInterfaceSet&gt;</value></item></tagSet>
<networkInterfaceSet>
  <item><networkInterfaceId>eni-{0}</networkInterfaceId></item>
</networkInterfaceSet>
<ipAddress>192.0.2.{0}</ipAddress></item>"""
ANSWER = f"""<DescribeInstancesResponse><reservationSet><item>
<instancesSet>{ONE.format(1)}{ONE.format(2)}</instancesSet>
</item></reservationSet></DescribeInstancesResponse>"""


def test_brief_instances_lack_only_their_devices_and_only_where_that_is_asked_for():
    ec2, body = (
        Account("us-east-1", "http://127.0.0.1:1").ec2,
        SimpleNamespace(stream=lambda: [ANSWER.encode()]),
    )
    ec2.meta.events.register("before-send", lambda **_: AWSResponse("", 200, {}, body))
    with brief_instances():
        brief = ec2.describe_instances()["Reservations"][0]["Instances"]
    whole = ec2.describe_instances()["Reservations"][0]["Instances"]
    assert len(whole) == 2
    for each in whole:
        del each["BlockDeviceMappings"], each["NetworkInterfaces"]
    assert brief == whole
