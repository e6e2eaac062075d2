"""Save the vector of each image that a run has computed anyway, for the user's own analyses."""

import io

import numpy as np

from labelmend.steps.outliers import LAST_CLASS_TOKEN, image_vectors
from labelmend.steps.run import Run

FILE = "embeddings.npz"


def embedding_files(run: Run) -> dict[str, bytes]:
    """Return the file by its name, or nothing if the run has no vectors of whole images."""
    if not (vectors := image_vectors(run)):
        return {}
    samples, file = run.dataset.samples, io.BytesIO()
    np.savez(
        file,
        images=np.array([sample.image for sample in samples]),
        embeddings=vectors.load(samples, run.features)[:, LAST_CLASS_TOKEN],
    )
    return {FILE: file.getvalue()}
