"""Checking the whole store, backing it up and restoring it."""

from collections.abc import Iterator

from neurond.v1 import service_pb2 as pb
from neurond_server.common.processes import ProcessTask
from neurond_server.service.base import Services
from neurond_server.service.calls import Call
from neurond_server.store.backup import open_backup, write_backup
from neurond_server.store.checking import check_store
from neurond_server.store.copying import contents_of, copy_into
from neurond_server.store.scratch import staged
from neurond_server.store.snapshot import snapshot_of


class Upkeep(Services):
    def CheckStore(self, request: pb.CheckStoreRequest, _: Call) -> Iterator[pb.CheckStoreResponse]:
        for findings in check_store(self.store, reclaim=request.reclaim):
            yield pb.CheckStoreResponse(findings=findings)

    def Backup(self, _request: pb.BackupRequest, _: Call) -> Iterator[pb.BackupResponse]:
        with snapshot_of(self.store) as snapshot:
            for chunk in filter(None, write_backup(snapshot)):
                yield pb.BackupResponse(chunk=chunk)
            yield pb.BackupResponse(contents=contents_of(snapshot))

    def Restore(self, requests: Iterator[pb.RestoreRequest], _: Call) -> pb.RestoreResponse:
        chunks = (request.chunk for request in requests)
        with staged(self.store.blobs.folder, chunks) as path, open_backup(path) as snapshot:
            copy_into(self.store, snapshot)
            contents = contents_of(snapshot)
        self.catch_up()
        self.processes.notify(ProcessTask.START_JOBS)
        return pb.RestoreResponse(contents=contents)
