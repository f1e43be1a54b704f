"""Everything that the client raises."""


class NeurondError(Exception):
    """`reason` is stable enough to branch on. `field` names the argument at fault, if one was."""

    def __init__(self, message: str, reason: str = "", field: str = "") -> None:
        super().__init__(message)
        self.reason, self.field = reason, field


class InvalidInputError(NeurondError, ValueError):
    """An argument, some data or a model file cannot be used."""


class DivergedError(NeurondError):
    """Training drove the weights to infinity."""


class NotFoundError(NeurondError, LookupError):
    """There is no such network, version, dataset or job."""


class AlreadyExistsError(NeurondError):
    """The name is taken."""


class PreconditionError(NeurondError):
    """Something else must happen first, such as a training or a promotion."""


class LimitError(NeurondError):
    """One of the server's limits was reached, or its disk is full."""


class DamagedError(NeurondError):
    """Something in the store is missing or has been altered. `Client.check` finds all that is."""


class AccessError(NeurondError):
    """The token is absent, wrong or too weak, or cannot be sent safely."""


class UnavailableError(NeurondError):
    """The server cannot be reached, or did not answer in time."""


class JobError(NeurondError):
    """A job ended without a version: it was interrupted, or cancelled with no weights to keep."""


def invalid(field: str, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{field}: {problem}", "INVALID_INPUT", field)


def closed() -> PreconditionError:
    return PreconditionError("this client has been closed; open another", "CLOSED")
