"""The tree compilers that ours is timed against. Their builds are slow, so each is kept under its model's hash."""

import hashlib
import json
import subprocess
import sys
from itertools import accumulate
from pathlib import Path

import numpy as np
import onnxruntime
import tl2cgen
import treelite
from onnx import TensorProto, helper, numpy_helper

from rating_engine.plan.schema import Forest

ROOT = Path(__file__).parents[1]
BUILDS = ROOT / "build" / "trees"
LLEAVES = ROOT / "build" / "lleaves"
LLEAVES_PACKAGES = ["lleaves==1.3.0", "llvmlite==0.43.*"]  # an older llvmlite than Numba's
_AT_MOST, _MEMBER = 0, 6  # of ONNX's node modes


def model_file(text: str) -> Path:
    BUILDS.mkdir(parents=True, exist_ok=True)
    path = BUILDS / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.txt"
    path.write_text(text, "utf-8")
    return path


def lleaves_times(model: Path, rows: np.ndarray, threads: int) -> tuple[np.ndarray, dict[str, float]]:
    """Its answers, and its times for the book and for 1,000 quotes."""
    if not (LLEAVES / "installed").exists():
        print(f"Installing lleaves in {LLEAVES}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", LLEAVES], check=True)
        subprocess.run([LLEAVES / "bin" / "pip", "install", "-q", "--no-compile", *LLEAVES_PACKAGES], check=True)
        (LLEAVES / "installed").touch()
    np.save(BUILDS / "rows.npy", rows)
    files = [model, model.with_suffix(".o"), BUILDS / "rows.npy", BUILDS / "answers.npy"]
    command = [LLEAVES / "bin" / "python", "-m", "benchmarks.lleaves_peer", *files, str(threads)]
    times = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT).stdout)
    return np.load(files[-1]), times


def tl2cgen_predictor(model: Path, rows: np.ndarray, threads: int) -> tl2cgen.Predictor:
    """Built with the likelier side of each split marked, from some of the rows."""
    if not (library := model.with_suffix(".so")).exists():
        trees, counts = treelite.frontend.load_lightgbm_model(model), model.with_suffix(".json")
        tl2cgen.annotate_branch(trees, tl2cgen.DMatrix(rows[:20_000]), counts)
        tl2cgen.export_lib(trees, "gcc", library, {"parallel_comp": 8, "quantize": 1, "annotate_in": str(counts)})
    return tl2cgen.Predictor(library, nthread=threads)


def onnx_session(forest: Forest, threads: int) -> onnxruntime.InferenceSession:
    """exp of the forest, on a matrix of its features, with a level as its position."""
    nodes: dict[str, list[int]] = {}
    roots, thresholds, leaves, members = [], [], [], []
    for tree in forest.trees:
        count, first, ends = len(tree.features), len(thresholds), [0, *accumulate(tree.level_counts)]
        for split, feature in enumerate(tree.features):
            fields = {"featureids": feature, "modes": _MEMBER if forest.features[feature].levels else _AT_MOST}
            for side, child in (("true", tree.left[split]), ("false", tree.right[split])):
                fields[f"{side}leafs"] = int(child >= count)
                fields[f"{side}nodeids"] = first + child if child < count else len(leaves) + child - count
            for name, value in fields.items():
                nodes.setdefault(f"nodes_{name}", []).append(value)
            if fields["modes"] == _MEMBER:
                members += [*tree.levels[ends[split] : ends[split + 1]], np.nan]
        roots.append(first)
        thresholds += tree.thresholds
        leaves += tree.leaves
    arrays = {"nodes_splits": thresholds, "leaf_weights": leaves, "membership_values": members}
    ensemble = helper.make_node(
        "TreeEnsemble",
        ["rows"],
        ["sum"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=roots,
        leaf_targetids=[0] * len(leaves),
        nodes_modes=numpy_helper.from_array(np.array(nodes.pop("nodes_modes"), np.uint8)),
        **{name: numpy_helper.from_array(np.array(values, float)) for name, values in arrays.items()},
        **nodes,
    )
    graph = helper.make_graph(
        [ensemble, helper.make_node("Exp", ["sum"], ["mean"])],
        "forest",
        [helper.make_tensor_value_info("rows", TensorProto.DOUBLE, [None, len(forest.features)])],
        [helper.make_tensor_value_info("mean", TensorProto.DOUBLE, [None, 1])],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it would take a core from the next peer
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
