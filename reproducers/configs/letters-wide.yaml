# More learners on a part of LETTERS, as docs/learners.md explains.
version: 1
seed: 0
kernels: [sign, gaussian, laplace, erf, arc-cosine, relu]
losses: [squared, logistic, hinge]    # the last two for the first kernel only
learners: [ordinary-network, affine-network, convex-network, learned-prior]
lambdas: [1, 0.1, 1e-2, 1e-3, 1e-4, 1e-6]
margin_lambdas: [1e-3, 1e-5]          # for the logistic and hinge losses
bias: true
theta: exact
sigmas: [2, 3, 5, 20]
units: [48]
decays: [0.3, 0.1]                    # for the networks
standardize: true
runs: 5                               # random splits
train_size: 800
validation_size: 2000
test_size: 4000
