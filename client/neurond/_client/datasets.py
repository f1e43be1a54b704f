"""The client's methods that upload, preview, list and delete tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from neurond._client.base import ClientBase
from neurond.results import Dataset, Listing, TablePreview
from neurond.results.messages import convert


class DatasetMethods(ClientBase):
    def upload(self, data: Any) -> Dataset:
        """Store rows on the server, to use more than once."""
        return self._upload(data, "data")

    def preview(
        self,
        inputs: Any,
        *,
        target: str | Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        network: str | None = None,
    ) -> TablePreview:
        """Upload a table, and say how training would read it. `columns` gives kinds, as for `train`."""
        table = self._uploaded_table(inputs, "inputs")
        targets = [target] if isinstance(target, str) else target
        reply = self._request("PreviewTable", network=network, inputs=table, target=targets, columns=columns)
        return convert(reply, TablePreview)

    def get_dataset(self, dataset_id: str) -> Dataset:
        return convert(self._request("GetDataset", id=dataset_id).dataset, Dataset)

    def list_datasets(self) -> Listing[Dataset]:
        return self._list("Datasets", Dataset)

    def delete_dataset(self, dataset_id: str) -> None:
        self._request("DeleteDataset", id=dataset_id)
