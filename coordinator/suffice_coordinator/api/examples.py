"""The request bodies that the OpenAPI document shows. A test sends each of them."""

from fastapi.openapi.models import Example

STUDIES = {
    "vertical": Example(
        summary="Different columns, without matching people",
        value={
            "peers": ["bank", "insurer"],
            "layout": "vertical",
            "label": "defaulted",
            "shared": ["age_band"],
        },
    ),
    "horizontal": Example(
        summary="The same columns about different people, on a smaller budget",
        value={
            "peers": ["bank", "insurer"],
            "layout": "horizontal",
            "label": "defaulted",
            "features": ["age_band"],
            "epsilon": 1.5,
        },
    ),
}
REFITS = {
    "penalty": Example(summary="Another penalty", value={"penalty": 0.1}),
    "peers": Example(summary="One peer alone", value={"peers": ["bank"]}),
}
CASES = {
    "one": Example(
        summary="One applicant",
        value={"rows": [{"age_band": "30-39", "income": 41_000, "claims": 2}]},
    ),
}
TOKENS = {
    "viewer": Example(summary="For a dashboard", value={"name": "dashboard", "role": "viewer"})
}
INVITATIONS = {"outbound": Example(summary="A peer that opens no port", value={"peer": "hospital"})}
