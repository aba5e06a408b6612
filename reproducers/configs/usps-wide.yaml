# More learners on a part of USPS, as docs/learners.md explains.
version: 1
seed: 0
kernels: [sign, gaussian, laplace, erf, arc-cosine, relu]
losses: [squared, logistic, hinge]    # the last two for the first kernel only
learners: [ordinary-network, affine-network, convex-network, learned-prior]
lambdas: [1, 0.1, 1e-2, 1e-3, 1e-4, 1e-6]
margin_lambdas: [1e-3, 1e-5]          # for the logistic and hinge losses
bias: true
theta: exact
sigmas: [4, 6, 10, 20, 80]
units: [32]
decays: [1, 0.1]                      # for the networks
standardize: false
blur: true
runs: 3                               # folds
train_size: 1200                      # a random sample of the 7,291 training rows
