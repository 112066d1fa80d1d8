"""Network addresses, written HOST:PORT."""

import re
from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
"""The hosts that mean "every interface", and how to reach each from its own machine."""


def host_and_port(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"([A-Za-z0-9_.-]{1,253}|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", address)
    if not found or int(found[2]) > 65_535:
        raise ValueError("write a host and a port, HOST:PORT, as in hub.example:7701 or [::1]:7701")
    return found[1].strip("[]"), int(found[2])


def spell(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def from_here(listen: str) -> str:
    """Where a server that listens there is reached from its own machine."""
    host, port = host_and_port(listen)
    return spell(WILDCARDS.get(host, host), port)


def is_loopback(address: str) -> bool:
    host, _ = host_and_port(address)
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _checked(address: str) -> str:
    host_and_port(address)
    return address


Address = Annotated[str, AfterValidator(_checked)]
Proxy = Annotated[str, StringConstraints(pattern=r"^http://\S+$")]
