"""Describing and deleting uploaded rows."""

from neurond.v1 import service_pb2 as pb
from neurond_server.service.base import Services
from neurond_server.service.calls import Call
from neurond_server.store import Catalogue


class Datasets(Services):
    def GetDataset(self, request: pb.GetDatasetRequest, _: Call) -> pb.GetDatasetResponse:
        with self.store.read() as catalogue:
            return pb.GetDatasetResponse(dataset=catalogue.datasets.get(request.id).message)

    def ListDatasets(self, request: pb.ListDatasetsRequest, call: Call) -> pb.ListDatasetsResponse:
        with self.store.read() as catalogue:
            datasets, token = catalogue.datasets.page(
                request.page_size, request.page_token, call.caller.networks
            )
        return pb.ListDatasetsResponse(datasets=datasets, next_page_token=token)

    def DeleteDataset(self, request: pb.DeleteDatasetRequest, _: Call) -> pb.DeleteDatasetResponse:
        def act(catalogue: Catalogue) -> None:
            catalogue.datasets.delete(request.id, catalogue.jobs.needed_datasets())

        return self.erase(request.request_id, request.id, pb.DeleteDatasetResponse, act)
