"""The client's methods that check, back up and restore a whole store."""

from collections import Counter
from typing import IO

from neurond._client.base import ClientBase, PathLike
from neurond.results import StoreCheck, StoreContents
from neurond.results.messages import convert
from neurond.v1 import resources_pb2
from neurond.v1 import service_pb2 as pb


class StoreMethods(ClientBase):
    def check(self, *, reclaim: bool = False) -> StoreCheck:
        """Verify the whole store: see `.damaged`.

        `reclaim` deletes the files that this catalogue does not use, which damages any copy of it that does.
        """

        def gather() -> StoreCheck:
            total, counts = resources_pb2.StoreCheck(), Counter[str]()
            for reply in self._connection.receive(
                self._stub.CheckStore, pb.CheckStoreRequest(reclaim=reclaim)
            ):
                total.MergeFrom(reply.findings)
                counts.update(files=reply.findings.files, size_bytes=reply.findings.size_bytes)
            total.files, total.size_bytes = counts["files"], counts["size_bytes"]
            return convert(total, StoreCheck)

        return self._connection.retrying(gather)

    def backup(self, path: PathLike | IO[bytes]) -> StoreContents:
        """Write the whole store to a file, as it stands now. A failure leaves any earlier file whole."""
        last = self._download(self._stub.Backup, pb.BackupRequest(), path, mode=0o600)
        return convert(last.contents, StoreContents)

    def restore(self, path: PathLike | IO[bytes]) -> StoreContents:
        """Put a backup into this store, which must be empty."""
        return convert(self._send_file(self._stub.Restore, pb.RestoreRequest(), path).contents, StoreContents)
