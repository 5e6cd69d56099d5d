"""Why EC2 refuses a launch: a place that is empty, a quota that is used up, or neither."""

from typing import Literal

Shortage = Literal["drought", "quota"]

# Auto Scaling's activities have a message and no code, and not every message names the code.
_SIGNS: dict[Shortage, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "quota": (
        ("VcpuLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded"),
        ("vcpu limit", "max spot instance count exceeded", "your quota allows for", "maximum fleet requests"),
    ),
    "drought": (
        (
            "InsufficientInstanceCapacity",
            "InsufficientCapacity",
            "InsufficientFreeAddressesInSubnet",
            "ReservationCapacityExceeded",
            "SpotMaxPriceTooLow",
            "UnfulfillableCapacity",
            "Unsupported",
        ),
        (
            "do not have sufficient",
            "no spot capacity available",
            "not enough free addresses",
            "not supported in your requested availability zone",
        ),
    ),
}


def shortage_of(code: str, message: str = "") -> Shortage | None:
    """A drought is one type's in one zone. A quota is the region's, so no other zone will do."""
    for kind, (codes, phrases) in _SIGNS.items():
        is_named = any(each == code or f"{each} -" in message for each in codes)
        if is_named or any(each in message.lower() for each in phrases):
            return kind
    return None
