"""A JSON object, as the database, the jobs and the API pass them around."""

from typing import Any

Document = dict[str, Any]
