"""Fits models in R and asks for their predictions, by a route of its own: text files of hexadecimal doubles."""

import os
import subprocess

import numpy as np
import pandas as pd

_READ = """
suppressMessages({library(splines)})
read_rows <- function(path) {
  rows <- read.csv(path, colClasses = "character", check.names = FALSE, na.strings = "", encoding = "UTF-8")
  readers <- list(f = as.numeric, i = as.integer, b = as.logical, O = factor)
  columns <- Map(function(x, kind) readers[[kind]](x), rows, substr(names(rows), 1, 1))
  list2DF(setNames(columns, substring(names(rows), 2)))
}
"""


def run_r(folder, code, rows):
    """Runs code in the folder, with the rows as `d`."""
    columns = {}
    for name, values in rows.items():
        kind = values.dtype.kind
        columns[kind + name] = values.map(float.hex, na_action="ignore") if kind == "f" else values
    pd.DataFrame(columns).to_csv(folder / "rows.csv", index=False)
    (folder / "script.R").write_text(f"{_READ}\nd <- read_rows('rows.csv')\n{code}\n", encoding="utf-8")
    done = subprocess.run(
        ["Rscript", "--vanilla", "script.R"],
        cwd=folder,
        capture_output=True,
        text=True,
        env={**os.environ, "LC_ALL": "C.UTF-8"},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def save_fits(folder, calls, rows, before=""):
    """The file of each fit, by name. One R process makes them all."""
    paths = {name: folder / f"fit{number}.rds" for number, name in enumerate(calls)}
    run_r(
        folder,
        "\n".join(
            ["library(mgcv)", before, *(f"saveRDS({calls[name]}, '{path.name}')" for name, path in paths.items())]
        ),
        rows,
    )
    return paths


def r_predictor(path, kind="response"):
    def predict(rows):
        code = f"""fit <- readRDS('{path.name}')
        for (package in intersect(sub('gam', 'mgcv', class(fit)), c('mgcv', 'rpart', 'earth'))) loadNamespace(package)
        for (name in names(Filter(is.character, as.list(fit$data)))) d[[name]] <- as.character(d[[name]])
        cat(sprintf('%a', predict(fit, d, type = '{kind}')))"""
        return np.array([float.fromhex(text) for text in run_r(path.parent, code, rows).split()])

    return predict
