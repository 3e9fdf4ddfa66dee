"""Why a model or a rate manual cannot become a plan."""

from rating_engine.errors import RatingError


class ExportError(RatingError):
    """An export, build or shaping operation was refused. The message names the term, file or cell."""
