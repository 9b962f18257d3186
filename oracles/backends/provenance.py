"""Whether this TVM is what its version says. A patched one keeps the version of its release."""

from __future__ import annotations

import base64
import hashlib
import os
from importlib import metadata
from pathlib import Path

import tvm

_PACKAGE = Path(tvm.__file__).resolve().parent


def sources_digest() -> str:
    """Of its Python. Its libraries differ from one platform to the next."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


def _is_intact(file: metadata.PackagePath) -> bool:
    if not file.hash:
        return True
    digest = hashlib.new(file.hash.mode, file.read_binary()).digest()
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == file.hash.value


def is_published_wheel() -> bool:
    """Apache's, from an index, with every file as it was installed."""
    try:
        wheel = metadata.distribution("apache-tvm")
        return (
            Path(str(wheel.locate_file("tvm"))).resolve() == _PACKAGE
            and not wheel.read_text("direct_url.json")
            and not os.environ.get("TVM_LIBRARY_PATH")
            and all(map(_is_intact, wheel.files or ()))
        )
    except (metadata.PackageNotFoundError, OSError):
        return False
