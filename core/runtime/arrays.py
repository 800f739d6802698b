"""Type aliases for NumPy arrays."""

import numpy as np
from numpy.typing import NDArray

type Indexes = NDArray[np.int32]
type Integers = NDArray[np.int64]
type Floats = NDArray[np.float32]
type Mask = NDArray[np.bool_]
