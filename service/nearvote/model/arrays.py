"""Short names for array types."""

import numpy as np
from numpy.typing import NDArray

Float32s = NDArray[np.float32]
Floats = NDArray[np.float64]
Int32s = NDArray[np.int32]
Keys = NDArray[np.uint32]
Digests = NDArray[np.uint64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
