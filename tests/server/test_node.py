import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server.plans import HOUSEHOLD, POLICY

HERE = Path(__file__).parent


@pytest.mark.system
def test_a_node_client_made_from_the_protos_gets_the_same_premium(server, client, tmp_path):
    folder = shutil.copytree(HERE / "node", tmp_path / "node")
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)

    def quote(plan, policy):
        command = ["node", "quote.js", HERE.parents[1] / "proto", server.target, plan, json.dumps(policy)]
        return json.loads(subprocess.check_output(command, cwd=folder, timeout=30))

    reply, expected = quote("motor", POLICY), client.quote(POLICY, "motor")
    assert reply["outputs"] == {"premium": {"amount": "225.00"}, "risk": {"number": expected["risk"]}}
    assert reply["contentHash"] == expected.priced_by.content_hash
    assert quote("household", HOUSEHOLD)["outputs"]["premium"] == {"amount": "550.00"}
    assert quote("motor", POLICY | {"age": 3})["code"] == "INVALID_ARGUMENT"
