"""Opening and closing a client, and the ways of calling that its methods share."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Self, TypeAlias, TypeVar

import grpc
from google.protobuf.message_factory import GetMessageClass

from neurond._inputs.requests import build
from neurond._inputs.tables import FileBytes, Pieces, can_repeat, options_of, pieces_of
from neurond._transport.connection import connect, connect_locally, tls_files
from neurond.protocol.addresses import addresses_in, store_folder
from neurond.protocol.files import is_stream, output_file
from neurond.results import Dataset, Listing, Result
from neurond.results.messages import convert
from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Table

PathLike: TypeAlias = str | os.PathLike[str]
Reply = TypeVar("Reply")
Item = TypeVar("Item", bound=Result)

_METHODS = pb.DESCRIPTOR.services_by_name["NetworkService"].methods_by_name


class ClientBase:
    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        ca: PathLike | None = None,
        cert: PathLike | None = None,
        key: PathLike | None = None,
        insecure: bool | None = None,
        home: PathLike | None = None,
        timeout: float = 60.0,
    ) -> None:
        """Connect to `server`, HOST:PORT. With none, start one privately on the store in `home`.

        A server of the store in `home` needs no `token`, since the client finds it there.
        `ca` is a certificate to trust, and turns TLS on, as does https:// before the address. `cert`
        and `key` identify this client. `insecure` lets a token go unencrypted to another machine. Each
        argument defaults to its variable, such as NEUROND_SERVER. `timeout` is for single calls.
        """
        server = server or (None if home else os.environ.get("NEUROND_SERVER"))
        if server:
            files = tls_files(ca=ca, cert=cert, key=key)
            if insecure is None:
                insecure = os.environ.get("NEUROND_INSECURE", "").lower() in ("1", "true", "yes")
            token = token or os.environ.get("NEUROND_TOKEN", "")
            home = None if token else store_folder(home)
            self._connection = connect(server, timeout, token, insecure, files, home)
            self.location = f"the server at {server}"
            self._host = addresses_in(server)[0].rpartition(":")[0]
        else:
            self._connection = connect_locally(store_folder(home), timeout)
            self.location = f"the local store in {store_folder(home)}"
            self._host = "127.0.0.1"
        self._stub, self._call = self._connection.stub, self._connection.call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """In local mode this stops the private server, and interrupts any job of its own."""
        self._connection.close()

    def _attempt(self, action: Callable[[], Reply], *tables: Pieces | None) -> Reply:
        """Run a streaming call, with retries if its tables can be read a second time."""
        return self._connection.retrying(action) if can_repeat(*tables) else action()

    def _request(self, method: str, **fields: Any) -> Any:
        """Call the unary RPC of this name, with a request that has these fields."""
        request_type = GetMessageClass(_METHODS[method].input_type)
        return self._call(getattr(self._stub, method), build(request_type, **fields))

    def _list(self, things: str, kind: type[Item], **fields: Any) -> Listing[Item]:
        pages = self._pages(f"List{things}", **fields)
        return Listing(convert(item, kind) for page in pages for item in getattr(page, things.lower()))

    def _pages(self, method: str, **fields: Any) -> list[Any]:
        pages = [self._request(method, **fields)]
        while token := pages[-1].next_page_token:
            pages.append(self._request(method, page_token=token, **fields))
        return pages

    def _download(self, method: Any, request: object, path: PathLike | IO[bytes], mode: int = 0o666) -> Any:
        """Write the chunks of a stream, and return its last message."""

        def write(file: IO[bytes]) -> Any:
            for reply in self._connection.receive(method, request):
                file.write(reply.chunk)
            file.flush()
            return reply

        if not isinstance(path, str | os.PathLike):
            return write(path)

        def write_file() -> Any:
            with output_file(path, mode) as file:
                return write(file)

        return write_file() if is_stream(Path(path).expanduser()) else self._connection.retrying(write_file)

    def _send(
        self, method: "grpc.StreamUnaryMultiCallable[Any, Reply]", first: Any, **tables: Pieces | None
    ) -> Reply:
        """Stream `first`, and then each table's pieces in the request field of its name."""

        def requests() -> Iterator[object]:
            yield first
            for field, pieces in tables.items():
                yield from (type(first)(**{field: piece}) for piece in pieces or ())

        return self._attempt(lambda: self._connection.send(method, requests()), *tables.values())

    def _send_file(
        self, method: "grpc.StreamUnaryMultiCallable[Any, Reply]", first: Any, path: PathLike | IO[bytes]
    ) -> Reply:
        """Stream `first`, and then a file in the requests' `chunk`."""
        file = FileBytes(path, "path")

        def requests() -> Iterator[object]:
            yield first
            yield from (type(first)(chunk=chunk) for chunk in file.chunks())

        return self._attempt(lambda: self._connection.send(method, requests()), file)

    def _upload(self, data: Any, field: str) -> Dataset:
        if isinstance(data, Dataset):
            return data
        pieces = pieces_of(data, field)

        def send() -> pb.UploadDatasetResponse:
            return self._connection.send(
                self._stub.UploadDataset, (pb.UploadDatasetRequest(table=t) for t in pieces)
            )

        return convert(self._attempt(send, pieces).dataset, Dataset)

    def _uploaded_table(self, data: Any, field: str) -> Table:
        """Upload rows, and return a table that refers to them."""
        return Table(dataset=self._upload(data, field).id, options=options_of(data))
