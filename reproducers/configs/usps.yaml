# Table 1 of the paper, under the protocol that docs/protocol.md explains.
version: 1
seed: 0                 # used only with shuffle_folds
kernels: [sign, gaussian]
sigmas: [1, 2, 4, 6, 7]
lambdas: [1e-3, 1e-12]
runs: 10                # folds of the 7,291 training rows
bias: true              # an unpenalised bias
theta: exact            # or paper, for eq. 20
standardize: false
blur: true              # the smoothed images that LIBSVM distributes
shuffle_folds: false
