"""Each folder includes only those that docs/architecture.md allows it."""

import re

DECISIONS = {"protocol", "cluster", "budget", "estimates", "scheduling", "cooling"}
ALLOWED = {
    "estimates": {"protocol", "cluster"},
    "scheduling": {"protocol", "cluster", "budget", "estimates"},
    "cooling": {"protocol"},
    "sim": DECISIONS,
    "io": {"io"},
    "adapters": DECISIONS | {"sim", "io"},
    "client": {"protocol"},
    "services": DECISIONS | {"sim", "io", "adapters", "client"},
    "plugin": {"client"},
    "prolog": {"client"},
}
PROGRAMS = {"agent", "cli", "controller", "controller-stub", "daemon"}


def owner(path):
    """Each adapter and each service is a folder of its own."""
    parts = path.removeprefix("lib/").split("/")
    return tuple(parts[:2] if parts[0] in ("adapters", "services") else parts[:1])


def may_include(folder, other):
    if other[0] in PROGRAMS or other[0] == "..":
        return False
    return folder == other or other[0] == "core" or folder[0] in PROGRAMS or other[0] in ALLOWED.get(folder[0], ())


def test_no_folder_includes_one_that_it_may_not(root):
    sources = [file for top in ("lib", "plugin", "prolog", *PROGRAMS) for file in (root / top).rglob("*.[ch]*")]
    includes = [
        (str(file.relative_to(root)), header)
        for file in sources
        for header in re.findall(r'^#include "(.*/.*)"', file.read_text(), re.M)
    ]
    assert len(includes) > 300
    assert [(file, header) for file, header in includes if not may_include(owner(file), owner(header))] == []


def test_the_rule_refuses_what_it_should():
    for file, header in [
        ("lib/scheduling/holds.cpp", "io/http/client.hpp"),
        ("lib/adapters/slurm/reader.cpp", "adapters/json/daemon_side.hpp"),
        ("cli/check.cpp", "daemon/main.hpp"),
        ("cli/check.cpp", "../prolog/chain.hpp"),
    ]:
        assert not may_include(owner(file), owner(header))
