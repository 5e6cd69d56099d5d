"""Rules on the CUDA release and where it comes from."""

from collections.abc import Iterator
from itertools import chain

from provisioner import catalog
from provisioner.catalog import CudaRelease, CudaSeries
from provisioner.spec.diagnostics import Fix
from provisioner.toolchain import fits
from provisioner.toolchain.fits import Served
from provisioner.toolchain.rules.registry import Finding, Subject, cuda_rule, rule


def _same_series(subject: Subject) -> list[Fix]:
    return [{"cuda": ".".join((subject.pool.default_cuda or "").split(".")[:2])}]


def _other_sources(subject: Subject) -> Iterator[Fix]:
    other_source = "nvidia" if subject.pool.cuda_source == "conda" else "conda"
    return chain(
        _same_series(subject), [{"cuda_source": other_source}], subject.other_cuda(), subject.other_os()
    )


def _vendor(subject: Subject) -> str:
    return "conda-forge" if subject.pool.cuda_source == "conda" else "NVIDIA"


def _served_range(subject: Subject) -> str:
    served = [
        name
        for name, series in catalog.load().cuda.items()
        if any(fits.served(release, subject.pool.cuda_source, subject.target) for release in series.releases)
    ]
    return f"{served[0]} to {served[-1]}" if served else "none"


def _lacks_installer(subject: Subject, cuda: CudaRelease) -> bool:
    return subject.pool.is_windows and subject.pool.cuda_source == "nvidia" and not cuda.windows_installer


@rule("cuda-unknown", waivable=False, each_cuda=True)
def unknown(subject: Subject) -> Iterator[Finding]:
    if subject.pool.default_cuda and not subject.picks.cuda:
        message = (
            f"CUDA {subject.pool.default_cuda} is not a release in the catalog of {catalog.load().date}."
        )
        fixes = chain(_same_series(subject), subject.other_cuda())
        yield Finding("cuda", message, fixes, "If the release is newer than that, upgrade gpu-fleet.")


@rule("cuda-twice", waivable=False)
def twice(subject: Subject) -> Iterator[Finding]:
    first: dict[str, CudaRelease] = {}
    for release in subject.picks.cudas:
        if release.series in first:
            message = (
                f"cuda has {first[release.series].version} and {release.version}, "
                f"which would both install into the folder of {release.series}."
            )
            series = list(dict.fromkeys(each.series for each in subject.picks.cudas))
            yield Finding("cuda", message, [{"cuda": series}])
        first[release.series] = release


@rule("cuda-list-conda", waivable=False)
def list_from_conda(subject: Subject) -> Iterator[Finding]:
    pool = subject.pool
    if len(pool.cudas) > 1 and pool.is_windows and pool.cuda_source == "conda":
        message = "On Windows, conda's CUDA is a part of the job's environment, which holds one version."
        yield Finding("cuda", message, [{"cuda_source": "nvidia"}, {"cuda": [pool.default_cuda]}])


@cuda_rule("cuda-no-installer", waivable=False)
def no_installer(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    if _lacks_installer(subject, cuda):
        message = f"The catalog has no Windows installer for CUDA {cuda.version}."
        yield Finding("cuda", message, _other_sources(subject))


@cuda_rule("cuda-not-served")
def not_served(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    served = fits.served(cuda, subject.pool.cuda_source, subject.target)
    if served is Served.YES or _lacks_installer(subject, cuda):
        return
    if served is Served.MAYBE:
        message = (
            f"It is not confirmed that {_vendor(subject)} serves CUDA {cuda.version} for {subject.target}."
        )
        yield Finding("cuda", message, _other_sources(subject), unsure=True)
        return
    if subject.pool.cuda_source == "conda":
        outcome = 'conda would stop at "PackagesNotFoundError"'
    else:
        outcome = "it is unsupported there" if subject.pool.is_windows else subject.missing_package()
    message = (
        f"{_vendor(subject)} does not serve CUDA {subject.pool.default_cuda} for {subject.target} "
        f"(it has {_served_range(subject)}): {outcome}."
    )
    yield Finding("cuda", message, _other_sources(subject))
