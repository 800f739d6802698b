"""The allowlist of hosts, and validation of the addresses that they resolve to."""

import re
from collections.abc import Collection, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

DEFAULT_PORTS = {"http": 80, "https": 443}

_ALLOWLIST_ENTRY = re.compile(r"(\[[^\]]+\]|[^:/@\[\]]+)(?::(\d{1,5}))?", re.A)
# Resolvers read 2130706433, 0x7f.1 and 127.1 as addresses. No real name ends in such a label.
_HOSTNAME = re.compile(r"(?:[\w-]{1,63}\.)*(?!(?:\d+|0x[\da-f]*)$)[\w-]{1,63}", re.A)

# Mapped and NAT64 addresses lie outside this range, and so do the local and multicast ones.
_GLOBAL_UNICAST = ip_network("2000::/3")
# Networks that `is_global` accepts in some or all Python versions.
_NON_PUBLIC_NETWORKS = (
    ip_network("168.63.129.16/32"),  # Azure's platform services
    ip_network("192.0.0.0/24"),  # Protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("224.0.0.0/4"),  # Multicast
    ip_network("2001::/23"),  # Protocol assignments, including Teredo
    ip_network("2002::/16"),  # 6to4
    ip_network("3fff::/20"),  # Documentation
)


class Endpoint(NamedTuple):
    host: str
    port: int


def parse_allowed_host(entry: str) -> list[Endpoint]:
    """Return the endpoints of an allowlist entry: its explicit port, or else 80 and 443."""
    match = _ALLOWLIST_ENTRY.fullmatch(entry)
    if not match:
        raise ValueError(
            "must be a host with no scheme or path, such as www.example.org, "
            "www.example.org:8080 or [2001:db8::1]"
        )
    ports = [int(match[2])] if match[2] else list(DEFAULT_PORTS.values())
    if not 0 < ports[0] < 2**16:
        raise ValueError("must have a port from 1 to 65535")
    return [Endpoint(canonicalise_host(match[1]), port) for port in ports]


def parse_allowlist(entries: Iterable[str]) -> frozenset[Endpoint]:
    return frozenset(endpoint for entry in entries for endpoint in parse_allowed_host(entry))


def canonicalise_host(host: str) -> str:
    """Return the canonical form of a name or an address. IPv6 addresses are in brackets."""
    name = host.lower().removesuffix(".")
    if _HOSTNAME.fullmatch(name):
        return name
    try:
        return _format_host(IPv6Address(name[1:-1]) if name.startswith("[") else IPv4Address(name))
    except ValueError:
        raise ValueError(
            "must be one host name in ASCII (xn-- for other letters, and no wildcard), or an "
            "address in its usual spelling, such as 192.0.2.7"
        ) from None


def is_address_allowed(address: str, port: int, allowlist: Collection[Endpoint]) -> bool:
    """Whether the resolved `address` is public, or is itself in `allowlist`."""
    parsed = ip_address(address)
    return _is_public(parsed) or Endpoint(_format_host(parsed), port) in allowlist


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _NON_PUBLIC_NETWORKS)


def _format_host(address: IPv4Address | IPv6Address) -> str:
    return f"[{address}]" if address.version == 6 else str(address)
