"""The keys of fleet's own tags in AWS. The Terraform modules spell the same ones."""

PREFIX = "fleet:"

# On everything of a fleet, and of a pool.
NAME = "fleet:name"
POOL = "fleet:pool"

# On a pool's group, and on the instances that it launches.
BUNDLE = "fleet:bundle"  # the SHA-256 of what they run
OS = "fleet:os"
LABELS = "fleet:labels"  # only where the reconciler matches jobs to pools

# On a pool's group alone.
REPORTS = "fleet:reports"  # BUCKET/workers/ROLE-ID
BOOT_MINUTES = "fleet:boot-minutes"
SIZE = "fleet:size"  # MIN-MAX as the spec has it, which a schedule can override

# On the group of a pool that the reconciler scales. All but the first are left out where the spec has the default.
HOURLY = "fleet:hourly"  # a worker's price on demand, so that the cheapest pool wins
SPARE = "fleet:spare"
IDLE_SECONDS = "fleet:idle-seconds"
JOB_SECONDS = "fleet:job-seconds"
# Only where there is room for it: without a lock file, only Terraform knows which image it is.
IMAGE = "fleet:image"
BAKED = "fleet:baked"  # its workers install nothing, so they can be registered as they are launched

# On the on-demand group of a pool with `spot: prefer`, in place of REPORTS: the name of the pool's own group.
FALLBACK_FOR = "fleet:fallback-for"
# There too: the least that `max` exceeds a `min` above 0 by, in `size` and in the schedule.
HEADROOM = "fleet:headroom"

# On throwaway hosts and builders.
PURPOSE = "fleet:purpose"  # host or builder; state on the state bucket
EXPIRES = "fleet:expires"  # when it is terminated
HOST = "fleet:host"
OWNER = "fleet:owner"
HELD = "fleet:held"  # on a host that was a worker: when `fleet hold` took it out of CI

# On a host that can stop, and is terminated only once it has.
STOPS = "fleet:stops"  # its deadline
STOPPED = "fleet:stopped"  # when it was found stopped. One from before its last start does not count.
IDLE = "fleet:idle"  # the seconds without use after which it stops itself; 0 for never
TYPES = "fleet:types"  # those that its disk can start on, in the order to try them
SPENT = "fleet:spent"  # the dollars that it cost before its last start

# On baked images. An apply's builders have the first two too.
RECIPE = "fleet:recipe"
DISK = "fleet:disk"
EMULATED = "fleet:emulated"
MADE_BY = "fleet:made-by"  # apply: no lock file pins it, so an apply may prune it
LEFT = "fleet:left"  # on such an image, with POOL: when that pool moved to another

# In the booted sandbox, on an instance or an image that the container engine holds: its name there.
CONTAINER = "fleet:container"

# On a CI system's own server.
ROLE = "fleet:role"
