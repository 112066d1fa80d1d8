"""The route that adds up peers' parts of a score."""

from typing import Annotated

from fastapi import Body

from suffice_coordinator.access import Role
from suffice_coordinator.api.guard import Coordinator, router_for
from suffice_coordinator.predictions import Parts, Predictions, add_parts

router = router_for(Role.ANALYST)

_PART = {"reference": "A-17", "model": "m5d1c0e8b7a694f32", "shared": [0, -1.2]}
_PARTS = [
    _PART | {"peer": "bank", "joint": [0, 0.61], "alone": [0, 0.68]},
    _PART | {"peer": "insurer", "joint": [0, -0.2], "alone": [0, -0.25]},
]


@router.post("/studies/{study_id}/combine", tags=["models"])
def combine(
    service: Coordinator,
    study_id: str,
    parts: Annotated[Parts, Body(openapi_examples={"one case": {"value": {"parts": _PARTS}}})],
) -> Predictions:
    """Add the parts that peers scored on their own columns, by reference. Nothing is stored."""
    return add_parts(service.model(study_id), parts)
