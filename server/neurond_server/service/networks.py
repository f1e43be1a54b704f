"""Describing and deleting networks."""

from neurond.v1 import service_pb2 as pb
from neurond_server.service.base import Services
from neurond_server.service.calls import Call
from neurond_server.store import Catalogue


class Networks(Services):
    def GetNetwork(self, request: pb.GetNetworkRequest, _: Call) -> pb.GetNetworkResponse:
        with self.store.read() as catalogue:
            return pb.GetNetworkResponse(
                network=catalogue.networks.describe(catalogue.networks.get(request.network))
            )

    def ListNetworks(self, request: pb.ListNetworksRequest, call: Call) -> pb.ListNetworksResponse:
        with self.store.read() as catalogue:
            networks, token = catalogue.networks.page(
                request.page_size, request.page_token, call.caller.networks
            )
        return pb.ListNetworksResponse(networks=networks, next_page_token=token)

    def DeleteNetwork(self, request: pb.DeleteNetworkRequest, _: Call) -> pb.DeleteNetworkResponse:
        def act(catalogue: Catalogue) -> None:
            catalogue.delete_network(catalogue.networks.get(request.network))

        return self.erase(request.request_id, request.network, pb.DeleteNetworkResponse, act)
