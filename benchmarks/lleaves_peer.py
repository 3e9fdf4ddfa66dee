"""Times lleaves, in an environment of its own: `python -m benchmarks.lleaves_peer MODEL CACHE ROWS ANSWERS THREADS`."""

import json
import sys

import lleaves
import numpy as np

from benchmarks.timing import race

model_file, cache, rows_file, answers_file, threads = sys.argv[1:]
model = lleaves.Model(model_file)
model.compile(cache=cache)
rows = np.load(rows_file)
singles = [row[None] for row in rows[:1_000]]
np.save(answers_file, model.predict(rows))
runners = {
    "book": lambda: model.predict(rows, n_jobs=int(threads)),
    "quotes": lambda: [model.predict(row, n_jobs=1) for row in singles],
}
print(json.dumps(race(runners)))
