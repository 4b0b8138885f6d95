"""Deblur a photograph four ways: `python examples/deblurring.py [PICTURE]`."""

import sys

import numpy as np
import PIL.Image
from matplotlib import cbook
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator

import wellposed as wp

with PIL.Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as photograph:
    truth = np.array(photograph.convert("L").crop((0, 0, 512, 512)).reduce(2), float)


def blur(pixels):
    """With reflecting borders, a symmetric blur is its own adjoint."""
    return gaussian_filter(pixels.reshape(truth.shape), 2.0).ravel()


operator = LinearOperator((truth.size, truth.size), matvec=blur, rmatvec=blur, dtype=float)
data = blur(truth).reshape(truth.shape) + np.random.default_rng(0).normal(0, 2, truth.shape)

images = {"photograph": truth, "blurred, with noise": data}
for penalty in ("l2", "gradient", "early-stopping", "tv"):
    fit = wp.invert(operator, data, penalty)
    images[penalty] = fit.coef
    print(f"{penalty}: alpha {fit.alpha:.2g}, noise {fit.noise:.2f}, gap {fit.gap:.0g}")

figure = Figure(figsize=(8.4, 6.1), layout="constrained")
for axes, (name, image) in zip(figure.subplots(2, 3).flat, images.items()):
    error = np.sqrt(np.mean((image - truth) ** 2))
    axes.imshow(image, cmap="gray", vmin=0, vmax=255)
    axes.set_title(f"{name}: error {error:.1f}" if error else name, fontsize=10)
    axes.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "deblurring.jpg", dpi=100)
