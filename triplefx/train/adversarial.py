"""Adversarial training, by the fast gradient method (Miyato et al. 2017)."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

PERTURBATION_SCALE = 0.04  # relative to the norm of a window's embeddings


@contextmanager
def perturb_second_pass(embedding: nn.Module) -> Iterator[None]:
    """Perturb the embeddings of a batch's second pass along the gradient of its first pass.

    The first pass's `backward` must run between the two.
    """
    clean_vectors: list[Tensor] = []

    def perturb(_: nn.Module, __: object, vectors: Tensor) -> Tensor:
        if not clean_vectors:
            vectors.retain_grad()
            clean_vectors.append(vectors)
            return vectors
        gradient = clean_vectors[0].grad
        assert gradient is not None
        norm, gradient_norm = (
            x.norm(dim=(1, 2), keepdim=True) for x in (vectors.detach(), gradient)
        )
        perturbed: Tensor = vectors + PERTURBATION_SCALE * norm * gradient / (gradient_norm + 1e-12)
        return perturbed

    with embedding.register_forward_hook(perturb):
        yield
