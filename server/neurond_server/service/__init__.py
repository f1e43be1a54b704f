"""The RPCs of NetworkService, a module to each subject."""

from neurond_server.service.answers import Answers
from neurond_server.service.base import Services
from neurond_server.service.datasets import Datasets
from neurond_server.service.jobs import Jobs
from neurond_server.service.learning import Learning
from neurond_server.service.networks import Networks
from neurond_server.service.upkeep import Upkeep
from neurond_server.service.versions import Versions

__all__ = ["NetworkService", "Services"]


class NetworkService(Networks, Versions, Datasets, Jobs, Learning, Answers, Upkeep):
    """Handlers raise domain errors, and the gate in front of them turns those into statuses."""
