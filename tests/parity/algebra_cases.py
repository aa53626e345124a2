"""Products, linear algebra and ml."""

import torch
from cases import function
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from torch import linalg

function("matmul", torch.matmul)
function("matmul with itself", lambda x: x @ x.T)

# The rest of the rows follow tests/ops/rows_algebra.cpp.
EQUATIONS = [
    *("ij,jk->ik", "ji, kj", "ii", "iji->ji", "bij,bjk->kbi", "i,j->ji", "ab,bc,cd,da->", "...ij,...jk->...ik"),
    *("i...,i->", "ia,ib,ic->abc", "aabc,bd,->ad", "iii,ij->j"),
]


def einsum(*arguments):
    *operands, number = arguments
    widened = [x if x.is_floating_point() else x.long() for x in operands]
    return torch.einsum(EQUATIONS[number], *widened).to(operands[0].dtype)


def steps(count):
    return torch.arange(1, count + 1)


def lifted(x):
    return x + torch.eye(*x.shape[-2:]) * steps(x.shape[-1]) * 6


def symmetric(x):
    return lifted(x) + lifted(x).mT


def side_by_side(a, b):
    return torch.cat([a.flatten(-2), b.flatten(-2)], -1)


def lstsq(a, b, *_):
    if b.ndim == 1:
        return lstsq(a, b[:, None])[:, 0]
    return linalg.lstsq(lifted(a), b[(None,) * (a.ndim - b.ndim)], driver="gelsd").solution


def qr(x):
    q, r = linalg.qr(lifted(x))
    signs = r.diagonal(0, -2, -1).sign()
    return side_by_side(q * signs.unsqueeze(-2), r * signs.unsqueeze(-1))


def lu(x):
    p, lower, upper = linalg.lu(lifted(x))
    return side_by_side(p @ lower, upper)


def reweighted(left, values, right):
    return left * (values + steps(values.shape[-1])).unsqueeze(-2) @ right


def eigh(x):
    values, vectors = linalg.eigh(symmetric(x))
    return reweighted(vectors, values, vectors.mT)


function("einsum", einsum)
function("solve", lambda a, b, *_: linalg.solve(lifted(a), b))
function(
    "solve_triangular",
    lambda a, b, upper, unit: linalg.solve_triangular(lifted(a), b, upper=bool(upper), unitriangular=bool(unit)),
)
function("lstsq", lstsq)
function("inv", lambda x: linalg.inv(lifted(x)))
function("pinv", lambda x: linalg.pinv(lifted(x)))
function("det", lambda x: linalg.det(lifted(x)))
function("slogdet", lambda x: linalg.slogdet(-lifted(x)).sign * linalg.slogdet(lifted(x)).logabsdet)
function("cholesky", lambda x: linalg.cholesky(symmetric(x)))
function("qr", qr)
function("lu", lu)
function("eigh", eigh)
function("svd", lambda x: reweighted(*linalg.svd(lifted(x), full_matrices=False)))


def squared_vectors(factors):
    most = max(x.ndim for x in factors)
    return [x.square() if x.ndim == most else x for x in factors]


def deficient_lstsq(a, b):
    fit = linalg.lstsq(torch.cat([a, a], 1).double(), b.double(), 1e-10, driver="gelsd")
    return fit.solution, fit.rank


function("lu with pivoting", lambda x: linalg.lu(x.double()))
function("qr in general", lambda x: linalg.qr(x.double()))
function("svd in general", lambda x: squared_vectors(linalg.svd(x.double(), full_matrices=False)))
function("eigh of a triangle", lambda x: squared_vectors(linalg.eigh(x.double(), "U")))
function("cholesky of a triangle", lambda x: linalg.cholesky(x + 6 * torch.eye(3), upper=True))
function("slogdet in general", lambda x: [*linalg.slogdet(x.double()), linalg.det(x.double())])
function("lstsq of deficient rank", deficient_lstsq)


# reel decomposes float32 samples in float64 too.
def pca(x, **options):
    model = PCA(svd_solver="full", **options)
    points = model.fit_transform(x.double().numpy())
    learnt = ["components_", "mean_", "explained_variance_", "explained_variance_ratio_", "singular_values_"]
    results = [points, model.inverse_transform(points), *(getattr(model, name) for name in learnt)]
    return [torch.tensor(result.copy()).to(x.dtype) for result in results]


def kmeans(*inputs):
    x, init, others = (each.double().numpy() for each in inputs)
    model = KMeans(len(init), init=init, n_init=1).fit(x)
    return [
        *(model.cluster_centers_, model.labels_.astype("int64"), torch.tensor(model.inertia_, dtype=torch.float64)),
        *(model.n_iter_, model.predict(others).astype("int64"), model.transform(others)),
    ]


function("PCA", lambda x: pca(x, n_components=3))
function("PCA whitened, by variance", lambda x: pca(x, n_components=0.7, whiten=True))
function("KMeans", kmeans)
