"""Real servers on a folder that changes under them. REPLICA_SEEDS and REPLICA_STEPS lengthen the long run."""

import json
import os
import random
import re
import shutil
import signal
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import rating_engine
from rating_engine.client.books import to_ipc
from rating_engine.errors import RatingError
from rating_engine.generated import service_pb2 as pb
from rating_engine.server.folder import PlanFolder, find_by_hash
from rating_engine.server.ledger import read_entries
from rating_engine.server.publishing import promote, publish, withdraw
from tests.server.plans import POLICY, motor, premium, write
from tests.server.running import serve, wait_until

FAST = ("--reload-seconds", 0.02, "--no-log-calls")
FIRST_RELEASE = Path(__file__).with_name("first_release")
LABELS = range(1, 9)
REQUESTS = [
    {"plan": "flat"},
    *({"plan": name, "version": str(label)} for name in ("flat", "dated") for label in LABELS),
    *({"plan": "dated", "effective_date": f"2027-{m:02}-15", "renewal": m % 3 == 0} for m in range(1, 11)),
]


def price(server, request):
    status, reply, _ = server.http("/v1/quote", request | {"policy": POLICY})
    assert status in (200, 400, 404, 503), reply
    return reply["outputs"]["premium"] if status == 200 else None


class History:
    """Random changes to a folder, and what is known from outside the server of what they did."""

    def __init__(self, root, scratch, chance, with_ledger):
        self.root, self.scratch, self.chance = root, scratch, chance
        self.bases, self.markers = count(100), count(1)
        self.prices = {}  # by content hash
        self.pristine = {}  # the bytes that the commands wrote for each hash in the ledger
        self.labels = {}  # the price that each label in the ledger was given
        self.changes = [self.copy_in] * 3 + [self.edit, self.delete, self.damage, self.move, self.remove_damaged]
        if with_ledger:
            self.changes += [self.publish] * 6 + [self.withdraw, self.promote] * 2 + [self.damage_ledger, self.delete]

    def change(self):
        change = self.chance.choice(self.changes)
        with suppress(RatingError):
            change()
        for entry in read_entries(self.root):
            if entry.content_hash not in self.pristine and entry.content_hash in self.prices:
                self.pristine[entry.content_hash] = find_by_hash(self.root, entry.content_hash).read_bytes()
                assert self.labels.setdefault((entry.plan, entry.version), entry.content_hash) == entry.content_hash
        return change.__name__

    def surviving(self):
        present = {path.read_bytes() for path in self.files()}
        return [content_hash for content_hash, data in self.pristine.items() if data in present]

    def files(self):
        found = (path for path in self.root.rglob("*") if path.suffix in (".json", ".pb"))
        return sorted(path for path in found if "marker" not in path.name and not is_marker(path))

    def plan(self, path, name=None, label=None):
        name, label = name or self.chance.choice(["flat", "dated"]), label or self.chance.choice(LABELS)
        base, month = next(self.bases), self.chance.randrange(1, 10)
        dates = [f"2027-{month:02}-01", f"2027-{month + 1:02}-01"] if name == "dated" else ()
        write(path, motor(str(label), base, dates, name=name))
        self.prices[rating_engine.load(path).content_hash] = str(premium(base))
        return path

    def some_file(self):
        if not (files := self.files()):
            raise RatingError("the folder is empty")
        return self.chance.choice(files)

    def some_version(self):
        return self.chance.choice(sorted(self.labels) or [("flat", "1")])

    def publish(self):
        source = self.plan(self.scratch / self.chance.choice(["new.json", "new.pb"]))
        publish(source, self.root, candidate=self.chance.random() < 0.3, allow_breaking=True)

    def withdraw(self):
        withdraw(self.root, *self.some_version())

    def promote(self):
        promote(self.root, *self.some_version(), allow_breaking=True)

    def copy_in(self):
        self.plan(self.root / f"copied-{self.chance.randrange(6)}.{self.chance.choice(['json', 'pb'])}")

    def edit(self):
        path = self.some_file()
        held = rating_engine.load(path).plan
        self.plan(path, held.name, held.version)

    def delete(self):
        self.some_file().unlink()

    def damage(self):
        data = (path := self.some_file()).read_bytes()
        path.write_bytes(self.chance.choice([b"", data[: len(data) // 2], data[:20], b"\0" * len(data)]))

    def remove_damaged(self):
        for path in self.files():
            try:
                rating_engine.load(path)
            except RatingError:
                path.unlink()

    def move(self):
        if ".archive" not in (path := self.some_file()).parts:
            (target := self.root / self.chance.choice(["withdrawn", "."])).mkdir(exist_ok=True)
            path.replace(target / path.name)

    def damage_ledger(self):
        if (path := self.root / "ledger.jsonl").exists():
            path.write_bytes(path.read_bytes()[: self.chance.randrange(path.stat().st_size + 1)])

    def settle(self, servers):
        """A server has seen every change once it lists a file written after them, and has loaded what it lists."""
        label = str(next(self.markers))
        write(self.root / "marker.json", motor(label, name="marker"))
        for server in servers:
            wait_until(lambda server=server: has_settled(server, label))


def is_marker(path):
    return b"marker" in path.read_bytes()


def has_settled(server, label):
    listed = {each["content_hash"]: each for each in server.http("/v1/plans")[1]["plans"]}
    lines = server.http("/metrics")[1].decode().splitlines()
    held = dict(re.findall(r'content_hash="(\w+)".*state="(\w+)"', "\n".join(lines)))
    served = {
        key: "withdrawn" if one["withdrawn"] else "candidate" if one["candidate"] else "active"
        for key, one in listed.items()
    }
    return held == served and ("marker", label) in {(each["plan"], each["version"]) for each in listed.values()}


def check_replicas(tmp_path, seed, steps, restarts, with_ledger=True):
    chance, root, seen = random.Random(seed), tmp_path / "live", Counter()
    root.mkdir()
    history, done = History(root, tmp_path, chance, with_ledger), []
    history.settle([])
    with ExitStack() as first, ExitStack() as second:
        servers = [first.enter_context(serve(root, *FAST)), second.enter_context(serve(root, *FAST))]
        restarts = set(chance.sample(range(steps // 3, steps), restarts))
        for step in range(steps):
            # A replica that is paused misses the states in between.
            paused = chance.choice(servers).process
            paused.send_signal(signal.SIGSTOP)
            try:
                done.append(history.change())
                history.settle([each for each in servers if each.process is not paused])
                done += [history.change() for _ in range(chance.randrange(2))]
            finally:
                paused.send_signal(signal.SIGCONT)
            if step in restarts:
                (folder := PlanFolder(root)).scan()
                for path in folder.conflicts:  # a server does not start on these
                    path.unlink()
                stack = (first, second)[index := chance.randrange(2)]
                stack.close()
                servers[index] = stack.enter_context(serve(root, *FAST))
            history.settle(servers)
            for request in REQUESTS:
                prices = [price(server, request) for server in servers]
                assert len(set(prices) - {None}) < 2, (request, prices, done)
                if content_hash := history.labels.get((request["plan"], request.get("version"))):
                    assert set(prices) <= {history.prices[content_hash], None}, (request, prices, done)
                seen["pinned" if "version" in request else "chosen", 2 - prices.count(None)] += 1
            for content_hash in history.surviving():
                replayed = [price(server, {"content_hash": content_hash}) for server in servers]
                replayed.append(str(rating_engine.load(find_by_hash(root, content_hash)).quote(POLICY)["premium"]))
                assert replayed == [history.prices[content_hash]] * 3, (content_hash, done)
                seen["replayed"] += 1
    print(len(done), "changes", dict(seen))
    assert min(seen["chosen", 2], seen["pinned", 2]) > steps / 2
    assert seen["replayed"] > steps or not with_ledger


def test_two_servers_never_give_two_prices(tmp_path):
    check_replicas(tmp_path, seed=1, steps=15, restarts=1)


@pytest.mark.system
@pytest.mark.parametrize("with_ledger", [True, False])
@pytest.mark.parametrize("seed", range(2, 2 + int(os.environ.get("REPLICA_SEEDS", 2))))
def test_two_servers_never_give_two_prices_in_a_long_run(tmp_path, seed, with_ledger):
    check_replicas(tmp_path, seed, int(os.environ.get("REPLICA_STEPS", 60)), restarts=4, with_ledger=with_ledger)


def test_a_folder_of_the_first_release_keeps_its_prices_and_replies_say_what_is_not_in_force(tmp_path):
    """Release 0.1.0 wrote the folder with `publish` and `withdraw`, and its server gave the answers."""
    root = shutil.copytree(FIRST_RELEASE / "plans", tmp_path / "live")
    recorded = json.loads((FIRST_RELEASE / "answers.json").read_text())

    def check_answers():
        for request, then in recorded:
            now = server.http("/v1/quote", request | {"policy": POLICY})[1]
            assert {key: now.get(key) for key in then} == then

    with serve(root, *FAST) as server, server.client() as client, server.stub() as stub:
        check_answers()
        publish(write(tmp_path / "new.json", motor("4", 400)), root, candidate=True)
        wait_until(lambda: any(each.candidate for each in client.plans()))
        check_answers()
        assert len(read_entries(root)) == len(client.plans()) == 7

        book = to_ipc(pa.Table.from_pylist([POLICY]))
        for label, withdrawn, candidate in (("2", False, False), ("3", True, False), ("4", False, True)):
            pin, flags = {"plan": "motor", "version": label}, {"withdrawn": withdrawn, "candidate": candidate}
            replies = [
                next(stub.Score(iter([pb.ScoreRequest(arrow=book, **pin)]))),
                client.quote(POLICY, **pin),
                client.explain(POLICY, **pin).quote,
                *client.quote_batch([POLICY], **pin),
                client.describe(**pin),
            ]
            assert {(each.withdrawn, each.candidate) for each in replies} == {(withdrawn, candidate)}
            for path, body in (("quote", {"policy": POLICY}), ("quote-batch", {"policies": [POLICY]})):
                reply = server.http(f"/v1/{path}", pin | body)[1]
                assert {flag: reply.get(flag, False) for flag in flags} == flags
            headers = server.http(f"/v1/plans/motor/score?version={label}", book)[2]
            assert {flag: f"x-rating-{flag}" in headers for flag in flags} == flags

        promote(root, "motor", "4")
        wait_until(lambda: client.quote(POLICY, "motor")["premium"] == premium(400))
        withdraw(root, "motor", "4")
        wait_until(lambda: any(each["version"] == "4" for each in server.events("plan_released")))
        assert client.score(pl.DataFrame([POLICY]), "motor", version="4")["premium"].to_list() == [premium(400)]


@pytest.mark.system
def test_a_server_that_starts_on_a_damaged_folder_is_not_ready_until_it_is_repaired(tmp_path):
    write(tmp_path / "january.json", motor("jan", 300, ["2027-01-01"]))
    july = write(tmp_path / "july.json", motor("jul", 400, ["2027-07-01"]))
    whole, august = july.read_bytes(), {"effective_date": "2027-08-01"}
    july.write_bytes(whole[:500])
    with serve(tmp_path, *FAST) as server:
        assert (server.http("/readyz")[0], price(server, august)) == (503, None)
        july.write_bytes(whole)
        assert wait_until(lambda: price(server, august)) == str(premium(400))
        wait_until(lambda: server.http("/readyz")[0] == 200)
