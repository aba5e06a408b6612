# Six kernels on the folds of Table 1, as docs/learners.md explains.
version: 1
seed: 0                 # used only with shuffle_folds
kernels: [sign, gaussian, laplace, erf, arc-cosine, relu]
lambdas: [1e-2, 1e-3, 1e-4]
sigmas: [4, 5, 6]       # for the Gaussian, around its best
laplace_sigmas: [20]    # as σ grows, it becomes the sign kernel
runs: 10                # folds of the 7,291 training rows
bias: true
theta: exact
standardize: false
blur: true
shuffle_folds: false
