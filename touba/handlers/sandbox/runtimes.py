"""What a command needs in sight in order to start at all."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

_TOUBA = Path(__file__).absolute().parents[2]
_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs")
_SYSTEM = (
    *("/etc/ld.so.cache", "/usr/share/zoneinfo"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/usr/share/ca-certificates"),
    *("/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust", "/etc/ca-certificates"),
)
_DNS = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/gai.conf", "/etc/services")


def system_paths(executable: Path, network: bool) -> list[Path]:
    """The libraries, the certificates, and the executable with its installation."""
    paths = [executable, *Path("/").glob("lib*"), *Path("/usr").glob("lib*")]
    paths += map(Path, _SYSTEM + _DNS * network)
    if re.fullmatch(r"python[\d.]*t?", executable.name):
        paths += _python_environment(executable)
    if executable.name == "node":
        paths += _node_installation(executable.resolve().parent.parent)
    return [it for it in paths if it.exists()]


def script_paths(arguments: Sequence[str], cwd: Path) -> Iterator[Path]:
    """The scripts among the arguments, and each `package.json` above them."""
    for script in (cwd / it for it in arguments if it.endswith(_SCRIPT_SUFFIXES)):
        if os.path.isfile(script):
            yield script
            manifests = (it / "package.json" for it in script.resolve().parents)
            yield from (it for it in manifests if it.is_file())


def javascript_sdk_paths(scripts: Sequence[Path]) -> Iterator[Path]:
    """Where a script would find Touba's SDK, whether as a copy or as a link to this one."""
    for folder in {
        parent for it in scripts if it.suffix != ".py" for parent in it.resolve().parents
    }:
        sdk = folder / "node_modules/@touba/sdk"
        if sdk.is_dir() and sdk.resolve() in (sdk, _TOUBA.resolve() / "sdk/javascript"):
            yield sdk


def module_paths(function: str, folder: Path) -> list[Path]:
    """The module or the whole package that holds a function. Nothing is imported."""
    top = function.partition(":")[0].partition(".")[0]
    spec = PathFinder.find_spec(top, [str(folder)])
    if spec is None or spec.origin is None:  # A bare folder gives way to a real module.
        with suppress(ValueError):
            installed = find_spec(top)
            spec = installed if spec is None or (installed and installed.origin) else spec
    if spec is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or ""] * spec.has_location
    return [Path(it).absolute() for it in places]


def _python_environment(executable: Path) -> Iterator[Path]:
    """Not each prefix whole: one may be the project's folder, or all of `/usr`."""
    prefixes = {executable.parent.parent, executable.resolve().parent.parent}
    with suppress(OSError, ValueError):
        settings = (executable.parent.parent / "pyvenv.cfg").read_text()
        prefixes |= {Path(it).parent for it in re.findall(r"(?m)^home\s*=\s*(/.*?)\s*$", settings)}
    if executable.parent == Path(sys.executable).parent:
        prefixes |= {Path(sys.prefix), Path(sys.base_prefix)}
        yield from (Path(it) for it in sys.path if it.endswith(("site-packages", "dist-packages")))
        yield from (_TOUBA, _TOUBA.with_name("touba_sdk.py"))  # An editable install is elsewhere.
    for prefix in prefixes:
        yield from (prefix / name for name in ("pyvenv.cfg", "lib", "lib64", "ssl/cert.pem"))


def _node_installation(prefix: Path) -> list[Path]:
    """conda keeps Node's libraries in `lib`, and Debian some of its modules in `share`."""
    return [prefix / "lib", prefix / "share/nodejs"]
