"""All the RPCs together."""

from typing import Self

from neurond_server.models.cache import VersionCache
from neurond_server.prediction.log_buffer import LogBuffer
from neurond_server.prediction.watching.watcher import Watcher
from neurond_server.service.base import Services
from neurond_server.service.catalogue_service import CatalogueService
from neurond_server.service.describing import Describing
from neurond_server.service.evaluating import Evaluating
from neurond_server.service.learning import Learning
from neurond_server.service.model_files import ModelFiles
from neurond_server.service.monitoring import Monitoring
from neurond_server.service.outcomes import Outcomes
from neurond_server.service.predicting import Predicting
from neurond_server.service.thresholds import Thresholds
from neurond_server.service.training import Training
from neurond_server.service.weights import Weights


class NetworkService(
    Weights,
    ModelFiles,
    Training,
    Learning,
    Predicting,
    Evaluating,
    Monitoring,
    Thresholds,
    Describing,
    Outcomes,
    CatalogueService,
):
    """Each method takes a request message, or an iterator of them, and a `Call`, and gives reply messages.

    It raises the errors of common/errors.py or of the core, which a transport turns into statuses.
    """

    @classmethod
    def extending(cls, part: Services) -> Self:
        store = part.store
        return cls(
            **vars(part), cache=VersionCache(store), log_buffer=LogBuffer(store), watcher=Watcher(store)
        )
