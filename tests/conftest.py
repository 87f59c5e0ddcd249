import itertools
import re
import ssl
from contextlib import ExitStack
from functools import partial

import pytest
import trustme

from .harness import citus
from .harness.cluster import Cluster, scratch, stage
from .harness.database import Database
from .harness.nameserver import Nameserver
from .harness.programs import angarium
from .harness.receiver import Receiver

NUMBERS = itertools.count()

# Whatever a test does, the server's log must never show one of these.
TROUBLE = re.compile(r".*(PANIC|terminated by signal (6|11)|panicked at|TRAP:|leak:|was not closed).*")


def pytest_addoption(parser):
    parser.addoption("--citus", action="store_true", help="run on a Citus coordinator with two nodes")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--citus"):
        items[:] = [item for item in items if citus.applies_to(item)]


@pytest.fixture(scope="session")
def installation():
    with scratch() as folder:
        yield stage(folder)


@pytest.fixture(scope="session")
def running_nameserver():
    return Nameserver()


@pytest.fixture
def nameserver(running_nameserver):
    running_nameserver.zone.clear()
    running_nameserver.queries.clear()
    return running_nameserver


def started(stack, installation, nameserver, limits=None, **settings):
    settings = {"angarium.nameservers": nameserver.address, "max_prepared_transactions": 4, **settings}
    cluster = Cluster(installation, stack.enter_context(scratch()), **settings)
    cluster.limits = limits or {}
    # glibc then overwrites what is freed, so that a read of it shows.
    cluster.variables["MALLOC_PERTURB_"] = "65"
    return stack.enter_context(cluster)


@pytest.fixture(scope="session")
def shared_cluster(request, installation, running_nameserver):
    with ExitStack() as stack:
        start = partial(started, stack, installation, running_nameserver)
        if not request.config.getoption("--citus"):
            yield start()
            return
        with citus.create_database(citus.start_servers(start), "app") as db:
            db.call("distribute")
        yield db.cluster


@pytest.fixture
def own_cluster(installation, nameserver):
    """Starts a cluster that the test may stop, crash or set up differently."""
    clusters = []

    def start(**settings):
        clusters.append(started(stack, installation, nameserver, **settings))
        return clusters[-1]

    with ExitStack() as stack:
        yield start
        assert not [line for cluster in clusters for line in TROUBLE.findall(cluster.log())]


@pytest.fixture
def cluster(shared_cluster, nameserver):
    """The shared cluster, with an empty log. Its databases, roles and settings are reset afterwards."""
    servers = [shared_cluster, *shared_cluster.nodes]
    for server in servers:
        server.log_file.write_text("")
    yield shared_cluster
    log = "".join(server.log() for server in servers)
    for server in servers:
        server.execute("ALTER SYSTEM RESET ALL")
    if shared_cluster.nodes:
        citus.empty_database(shared_cluster)
    else:
        for (name,) in shared_cluster.execute("SELECT quote_ident(datname) FROM pg_database WHERE oid >= 16384"):
            shared_cluster.execute(f"DROP DATABASE {name} (FORCE)")
        for (name,) in shared_cluster.execute("SELECT quote_ident(rolname) FROM pg_roles WHERE oid >= 16384"):
            shared_cluster.execute(f"DROP ROLE {name}")
    shared_cluster.configure()
    print(*re.findall(r".*WARNING.*", log), sep="\n")
    assert not TROUBLE.search(log) and "will try again" not in log, log[-3000:]


@pytest.fixture
def db(cluster):
    with Database(cluster, "app") if cluster.nodes else Database.create(cluster, f"test_{next(NUMBERS)}") as database:
        yield database


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def tls_receiver(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("app.test", "127.0.0.1").configure_cert(context)
    with Receiver(tls=context) as receiver:
        yield receiver


@pytest.fixture
def ca_file(cluster, authority):
    path = cluster.home / "ca.pem"
    path.write_bytes(authority.cert_pem.bytes())
    path.chmod(0o644)
    return path


@pytest.fixture
def server(db):
    """The origin of `angarium serve`, connected as a role with the serve level. No URL can leave loopback."""
    db.run("CREATE ROLE web LOGIN; SELECT angarium.allow('web', 'serve')")
    db.configure(allowed_hosts="localhost, 127.0.0.1, *.test")
    url = db.cluster.url(db.name, "web")
    with angarium("serve", "--database-url", url, "--listen", "127.0.0.1:0") as (_, origin):
        yield origin


@pytest.fixture
def app(db):
    """A session that acts as a NOLOGIN role with the manage level. It owns the table seen, and not private."""
    db.run(f"CREATE ROLE app; SELECT angarium.allow('app', 'manage'); GRANT CREATE ON DATABASE {db.name} TO app")
    db.run("GRANT CREATE ON SCHEMA public TO app; CREATE TABLE private (n int)")
    with db.another() as session:
        session.run("SET ROLE app; CREATE TABLE seen (event jsonb, role text)")
        yield session
