"""The SQL's linters, which `make lint` runs."""

import re
import subprocess
import sys
from pathlib import Path

from pglast import ast, parse_sql
from pglast.stream import RawStream

from .harness.cluster import ROOT


def for_pgspot(statement):
    """pgspot reads neither a standard SQL body nor an assignment to a record's field."""
    if not isinstance(statement, ast.CreateFunctionStmt):
        return [statement]
    options = {option.defname: option for option in statement.options}
    has_path = any(option.defname == "set" and option.arg.name == "search_path" for option in statement.options)
    if body := statement.sql_body:
        # Such a body is bound when it is created, so it is checked as part of the script.
        assert has_path or "security" not in options
        if isinstance(body, ast.ReturnStmt):
            return [ast.SelectStmt(targetList=[ast.ResTarget(val=body.returnval)], op=0, limitOption=0)]
        return list(body[0])
    if has_path and options["language"].arg.sval == "plpgsql":
        # Under a safe path, which pgspot does check, it has nothing to say of the body.
        options["as"].arg = (ast.String(sval="BEGIN END"),)
    return [statement]


def test_pgspot():
    script = subprocess.check_output(["scripts/sql-script", "sql/install.sql"], cwd=ROOT, text=True).split("\n", 1)[1]
    readable = ";\n".join(RawStream()(each) for raw in parse_sql(script) for each in for_pgspot(raw.stmt))
    # A procedure that commits can have no SET clause. Its body is checked name by name.
    waiting = next(line for line in run_pgspot(readable).stdout.splitlines() if "angarium.wait_for" in line)
    done = run_pgspot(
        readable, "--proc-without-search-path", waiting[waiting.index("angarium.") : waiting.rindex(")") + 1]
    )
    assert (done.returncode, done.stdout.strip()) == (0, "Errors: 0 Warnings: 0 Unknown: 0"), done.stdout + done.stderr


def run_pgspot(script, *options):
    program = Path(sys.executable).with_name("pgspot")
    return subprocess.run([program, *options], input=script, capture_output=True, text=True)


def test_plpgsql_check(db):
    db.run("CREATE EXTENSION plpgsql_check")
    findings = db.run("""
        SELECT p.proname, c.lineno, c.message
        FROM pg_proc p, plpgsql_check_function_tb(p.oid, fatal_errors => false, anyelememttype => 'text',
            relid => CASE p.proname WHEN 'stamp_delivery' THEN 'angarium_internal.queue'::regclass
                                    WHEN 'stamp_change' THEN 'angarium_internal.endpoint_changes' ELSE 0 END,
            anycompatibletype => 'text', extra_warnings => false) c
        WHERE p.pronamespace::regnamespace::text ^@ 'angarium'
          AND p.prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
          -- An untyped literal is taken for text, and Citus's own objects are not here.
          AND c.message <> 'target type is different type than source type'
          AND (c.level <> 'error' OR p.prosrc !~ 'pg_dist_|citus_|run_command|get_shard_id')""")
    assert not findings, "\n".join(map(str, findings))


def test_no_string_depends_on_standard_conforming_strings():
    files = [
        file
        for folder in ("sql", "src", "crates")
        for file in (ROOT / folder).rglob("*.sql")
        if "releases" not in file.parts
    ]
    pieces = re.compile(r"--.*|\\(?:ir|echo) .*|\bE'(?:[^'\\]|\\.|'')*'|('(?:[^']|'')*')")
    plain = [(file.name, text) for file in files for text in pieces.findall(file.read_text())]
    assert [found for found in plain if "\\" in found[1]] == []
