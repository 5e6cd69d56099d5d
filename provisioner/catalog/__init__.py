"""Dated, sourced facts about instance types, GPUs, CUDA, compilers, drivers and libraries."""

from provisioner.catalog.loader import load, systems
from provisioner.catalog.model import (
    Catalog,
    CudaRelease,
    CudaSeries,
    Download,
    Driver,
    Family,
    Gpu,
    Instance,
    LibraryBuild,
    OsKind,
    Platform,
    System,
    Toolset,
    WindowsDriver,
    version_key,
)
