"""The RPCs of NetworkService, a module to each subject."""

from neurond_server.service.answers import Answers
from neurond_server.service.base import Services
from neurond_server.service.comparing import Comparing
from neurond_server.service.datasets import Datasets
from neurond_server.service.describing import Describing
from neurond_server.service.jobs import Jobs
from neurond_server.service.learning import Learning
from neurond_server.service.monitoring import Monitoring
from neurond_server.service.networks import Networks
from neurond_server.service.outcomes import Outcomes
from neurond_server.service.signing_in import SigningIn
from neurond_server.service.thresholds import Thresholds
from neurond_server.service.tokens import NamedTokens
from neurond_server.service.upkeep import Upkeep
from neurond_server.service.versions import Versions

__all__ = ["NetworkService", "Services"]


class NetworkService(
    Networks,
    Versions,
    Datasets,
    Jobs,
    Learning,
    Answers,
    Comparing,
    Monitoring,
    Thresholds,
    Describing,
    NamedTokens,
    SigningIn,
    Upkeep,
    Outcomes,
):
    """Each method takes a request message, or an iterator of them, and a `Call`, and gives reply messages.

    It raises the errors of common/errors.py or of the core, which a transport turns into statuses.
    """
