"""Writing a file whole, or not at all."""

import uuid
from pathlib import Path


def write(path: Path, content: bytes | memoryview) -> None:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}")
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
