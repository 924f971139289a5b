"""The files by which a kubelet tells a pod its name and its name server."""

import contextlib
import re
from pathlib import Path

from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import host_names, layout
from fake_apiserver._node.local.network import services


def of(pod: Object, *, hides_metadata: bool) -> dict[str, str]:
    """Returns the content of each, by its name in /etc."""
    names = dict.fromkeys((host_names.full_name(pod), host_names.short_name(pod)))
    hosts = [
        ("127.0.0.1", "localhost"),
        ("::1", "localhost", "ip6-localhost", "ip6-loopback"),
        (pod["status"]["podIP"], *names),
        *((each["ip"], *each.get("hostnames", ())) for each in pod["spec"].get("hostAliases", ())),
    ]
    if hides_metadata:
        hosts.append((layout.METADATA_ADDRESS, layout.METADATA_NAME))
    return {
        "hostname": f"{host_names.hostname(pod)}\n",
        "hosts": "".join("\t".join(row) + "\n" for row in hosts),
        "resolv.conf": _resolver_settings(pod),
        "nsswitch.conf": _name_services(),
        # Debian's resets PATH, so `bash -l` would lose the user's Python.
        **({"profile": ""} if Path("/etc/profile").is_file() else {}),
    }


def _resolver_settings(pod: Object) -> str:
    config, domain = pod["spec"].get("dnsConfig", {}), layout.DOMAIN
    searches, options = [], {}
    if services.uses_cluster_dns(pod) and pod["spec"].get("dnsPolicy") != "None":
        searches = [f"{pod['metadata']['namespace']}.svc.{domain}", f"svc.{domain}", domain]
        options = {"ndots": "5"}
    searches += config.get("searches", ())
    options |= {each["name"]: each.get("value", "") for each in config.get("options", ())}
    words = (f"{name}:{value}" if value else name for name, value in options.items())
    search = " ".join(searches) or "."
    return f"search {search}\nnameserver {layout.GATEWAY}\noptions {' '.join(words)}\n"


def _name_services() -> str:
    """Users are looked up as on this machine. Hosts are not, as systemd would answer for them."""
    own = ""
    with contextlib.suppress(OSError):
        own = Path("/etc/nsswitch.conf").read_text(errors="replace")
    return re.sub(r"(?m)^\s*hosts:.*$", "", own) + "\nhosts: files dns\n"
