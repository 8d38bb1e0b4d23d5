"""Hold back downloads, such as Android's NDK, whose terms only the user can accept."""

from opkiln.catalogue.container import Container
from opkiln.errors import MachineError
from opkiln.settings import Settings


def require_acceptance(container: Container, settings: Settings) -> None:
    """Refuse a container whose terms are not accepted. Call it before fetching any of its files."""
    terms = container.terms
    if terms and terms.name.lower() not in settings.accepted_licenses:
        raise MachineError(
            f"{container.name} comes under the {terms.name} licence, which has not been accepted here",
            mend=f"read {terms.url} and, if you agree, set OPKILN_ACCEPT_LICENSES={terms.name}"
            + (f"; or {terms.instead}" if terms.instead else ""),
        )
