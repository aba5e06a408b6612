# Six kernels on the splits of Table 2, as docs/learners.md explains.
version: 1
seed: 0
kernels: [sign, gaussian, laplace, erf, arc-cosine, relu]
lambdas: [1e-2, 1e-3, 1e-4]
sigmas: [2, 2.5, 3]     # for the Gaussian, around its best
laplace_sigmas: [5]     # as σ grows, it becomes the sign kernel
runs: 10                # random splits of the 20,000 rows
bias: true
theta: exact
standardize: true
train_size: 6000
validation_size: 4000
test_size: 10000
