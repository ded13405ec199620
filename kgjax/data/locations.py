"""Where kgjax keeps and ships files."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """The folder for downloads and other files that can be made again; it may not exist yet."""
    if chosen := os.environ.get("KGJAX_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("kgjax")


def example_path() -> Path:
    """The bundled graph of countries, derived from GeoNames."""
    return Path(__file__).parent / "example" / "countries.tsv"
