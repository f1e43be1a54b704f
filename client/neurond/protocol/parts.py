"""Which files of a folder or an archive hold rows."""

from pathlib import PurePosixPath


def is_table_part(name: str) -> bool:
    """False for hidden files, and for the markers and checksums that exports leave, such as _SUCCESS."""
    parts = PurePosixPath(name).parts
    return not any(part.startswith((".", "_", "~$")) and "=" not in part for part in parts)
