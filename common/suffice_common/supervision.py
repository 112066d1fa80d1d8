"""What the label column really says about the class."""

from typing import Literal

from suffice_common.schema import Document


class Clean(Document):
    """The label is the class. Rows with a blank label are left out."""

    kind: Literal["clean"] = "clean"


Supervision = Clean
