"""What the compiler, the readers and the kernel all agree on: array types, and the NaNs that have a meaning."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.int64]
Reals = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Codes = NDArray[np.uint32]

# The bits of NaNs with a meaning, found only in the slots that inputs are loaded into.
MARKS = tuple(0x7FFC_5EED_0000_0000 + index for index in range(1, 9))
MISSING = MARKS[0]
NOT_PADDED = 0.5  # the identities of texts are whole numbers
