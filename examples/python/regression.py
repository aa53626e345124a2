"""Fits a linear model with reel, on NumPy's data and in NumPy's memory.

Usage: REEL_LIBRARY=build/release/libreel.so python3 examples/python/regression.py
"""

import numpy as np
import reel_ctypes as reel


def main() -> None:
    generator = np.random.default_rng(0)
    features = generator.normal(size=(200, 3))
    targets = features @ [2.0, -1.0, 0.5] + generator.normal(scale=0.1, size=200)
    fitted = np.zeros(3)

    # Nothing is copied, so each step changes `fitted` itself.
    x, y = reel.from_dlpack(features), reel.from_dlpack(targets)
    weights = reel.from_dlpack(fitted).requires_grad_()
    optimizer = reel.Optimizer("SGD", [weights], lr=0.1, momentum=0.5)
    for _ in range(100):
        optimizer.zero_grad()
        reel.call("mse_loss", reel.call("matmul", x, weights), y).backward()
        optimizer.step()

    errors = np.from_dlpack(reel.call("sub", reel.call("matmul", x, weights), y))
    print("reel:          ", fitted.round(4))
    print("least squares: ", np.linalg.lstsq(features, targets)[0].round(4))
    print(f"standard error: {errors.std():.3f}")


if __name__ == "__main__":
    main()
