"""Kill writers and let them compete, on SQLite and on PostgreSQL if a test URL is set.

python benchmarks/ledger_faults.py

Each run asserts that no acknowledged commitment is lost or doubled, that no batch is partial, and
that the ledger verifies.
"""

from ledger_cases import POSTGRES_URL, postgres_schema, sqlite_file
from ledger_stress import compete, kill_writers

if __name__ == "__main__":
    places = {"SQLite": sqlite_file} | ({"PostgreSQL": postgres_schema} if POSTGRES_URL else {})
    with sqlite_file() as location:
        result = kill_writers(location, kills=100, size=500, while_writing=True)
        print("SQLite 100 kills while writing:", result, flush=True)
    for name, place in places.items():
        with place() as location:
            print(name, "100 kills:", kill_writers(location, kills=100, size=500), flush=True)
        with place() as location:
            print(
                name, "8 writers:", compete(location, writers=8, batches=25, size=100), flush=True
            )
