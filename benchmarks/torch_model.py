"""A `Network`'s training step in PyTorch, with its weights and a backward pass written by hand."""

import warnings
from typing import Any

import numpy as np
import tensorflow as tf
import torch
from torch.nn import functional

from expert_rows import ExpertRows
from models import Network
from timing import Function

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
aten = torch.ops.aten

Grads = dict[int, torch.Tensor]  # By the id of the Keras weight.
Traced = tuple[torch.Tensor, Function]  # An output, and what takes its gradient back.


def _by_bags(matrix: tf.SparseTensor) -> Function:
    """The product with a sparse matrix, as an `embedding_bag`."""
    cells, values = (torch.tensor(each.numpy()) for each in (matrix.indices, matrix.values))
    csr = torch.sparse_coo_tensor(cells.T, values, list(matrix.shape)).to_sparse_csr()
    members, starts, weights = csr.col_indices(), csr.crow_indices(), csr.values()
    return lambda x: functional.embedding_bag(
        members, x, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class Blas:
    @staticmethod
    def forward(x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return torch.addmm(bias, x, kernel)

    @staticmethod
    def backward(x: torch.Tensor, kernel: torch.Tensor, grad: torch.Tensor) -> list[torch.Tensor]:
        return [grad @ kernel.T, x.T @ grad]


class OneDnn:
    """The same products as convolutions, which on some CPUs are faster than PyTorch's BLAS."""

    @staticmethod
    def forward(x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return _rows(functional.conv2d(_image(x), _filters(kernel), bias))

    @staticmethod
    def backward(x: torch.Tensor, kernel: torch.Tensor, grad: torch.Tensor) -> list[torch.Tensor]:
        settings = None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True, True, False]
        of_x, of_filters, _ = aten.convolution_backward(
            _image(grad), _image(x), _filters(kernel), *settings
        )
        return [_rows(of_x), of_filters[:, :, 0, 0].T]


def _image(rows: torch.Tensor) -> torch.Tensor:
    """One row of pixels, with the channels last, is the fastest layout."""
    return rows.view(1, 1, *rows.shape).permute(0, 3, 1, 2)


def _rows(image: torch.Tensor) -> torch.Tensor:
    return image.permute(0, 2, 3, 1).reshape(-1, image.shape[1])


def _filters(kernel: torch.Tensor) -> torch.Tensor:
    return kernel.T.contiguous().view(kernel.shape[1], 1, 1, -1).permute(0, 3, 1, 2)


class Step:
    def __init__(self, network: Network, rows: ExpertRows, products: type[Blas | OneDnn]) -> None:
        self.network, self.products, self.leaves = network, products, rows.leaves
        self.gather, self.scatter = map(_by_bags, (rows.patches, tf.sparse.transpose(rows.patches)))
        starts = np.searchsorted(rows.items, range(len(network.trees.sizes)))
        self.labels, *self.bags = (
            torch.tensor(x).long() for x in (rows.labels, rows.members, starts)
        )
        self.weights = {id(each): torch.tensor(each.numpy()) for each in network.weights}

    def __call__(self) -> list[torch.Tensor]:
        grads, table = {}, self.network.embedding.embeddings
        x, ways_back = self.weights[id(table)].index_select(0, self.labels), []
        for conv, norm in self.network.blocks:
            x, back = self._block(x, conv, norm, grads)
            ways_back.append(back)
        output, _, _, winners = aten._embedding_bag(x, *self.bags, False, 2)
        grad = torch.zeros_like(x).scatter_add_(0, winners, torch.ones_like(output))
        for back in reversed(ways_back):
            grad = back(grad)
        grads[id(table)] = torch.zeros(tuple(table.shape)).index_add_(0, self.labels, grad)
        return [output, *map(grads.get, self.weights)]

    def _block(self, x: torch.Tensor, conv: Any, norm: Any, grads: Grads) -> Traced:
        y, back = self._convolve(x, conv, grads)
        if norm is None:
            return y.relu_(), lambda grad: back(aten.threshold_backward(grad, y, 0))
        gamma, beta = self.weights[id(norm.gamma)], self.weights[id(norm.beta)]
        z, mean, scale = torch.native_layer_norm(y, gamma.shape, gamma, beta, norm.epsilon)

        def back_through_both(grad: torch.Tensor) -> torch.Tensor:
            sloped = aten.threshold_backward(grad, z, 0)
            of_y, grads[id(norm.gamma)], grads[id(norm.beta)] = aten.native_layer_norm_backward(
                sloped, y, gamma.shape, mean, scale, gamma, beta, [True] * 3
            )
            return back(of_y).add_(grad)

        return x + z.relu_(), back_through_both

    def _convolve(self, x: torch.Tensor, conv: Any, grads: Grads) -> Traced:
        kernel, bias = self.weights[id(conv.kernel)], self.weights[id(conv.bias)]
        blocks = kernel.transpose(0, 1).flatten(0, 1)
        of_leaves = x[: self.leaves], blocks[-x.shape[1] :]
        of_others = self.gather(x).view(-1, len(blocks)), blocks

        def back(grad: torch.Tensor) -> torch.Tensor:
            to_leaves, to_top = self.products.backward(*of_leaves, grad[: self.leaves])
            to_patches, to_blocks = self.products.backward(*of_others, grad[self.leaves :])
            to_blocks[-x.shape[1] :] += to_top
            grads[id(conv.kernel)] = to_blocks.unflatten(0, (3, -1)).transpose(0, 1)
            grads[id(conv.bias)] = grad.sum(0)
            to_x = self.scatter(to_patches.view(-1, x.shape[1]))
            to_x[: self.leaves] += to_leaves
            return to_x

        parts = [self.products.forward(*each, bias) for each in (of_leaves, of_others)]
        return torch.cat(parts), back


def steps(network: Network, rows: ExpertRows) -> dict[str, Function]:
    return {"BLAS": Step(network, rows, Blas), "oneDNN": Step(network, rows, OneDnn)}
