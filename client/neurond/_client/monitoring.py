"""The client's methods that compare live traffic with training."""

from neurond._client.base import ClientBase
from neurond.results import DriftPeriod, Listing, Monitoring, NetworkTraffic
from neurond.results.messages import convert


class MonitoringMethods(ClientBase):
    def monitor(self, network: str, *, window_hours: float | None = None) -> Monitoring:
        """Compare a version's live traffic with its training rows. By default, its latest day of traffic."""
        return convert(self._request("Monitor", network=network, window_hours=window_hours), Monitoring)

    def list_traffic(self) -> Listing[NetworkTraffic]:
        """Each network's rows in the last 24 hours, its recent calls, and what has drifted."""
        return self._list("Traffic", NetworkTraffic)

    def list_drift(self, network: str) -> Listing[DriftPeriod]:
        """What drifted in each of a version's latest hours or days of traffic, the oldest first."""
        reply = self._request("ListDrift", network=network)
        return Listing(convert(each, DriftPeriod) for each in reply.periods)
