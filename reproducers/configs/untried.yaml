# The forms of V that the paper names and leaves untried. docs/networks-and-priors.md has the methods.
version: 1
seed: 0
runs: 16                      # paired seeds
tasks: [steps, bump, spiral]  # those in two dimensions, where the parameter counts can be matched
parameters: 29                # each network has as many units as fit in this
steps: 10000                  # the cap on iterations of L-BFGS
patience: 200                 # a run has settled when its last so many losses
tolerance: 0.01               # all lie within this share of the least of them
floor: 1                      # a test error of at most this percentage counts as a fit
train_size: 200
test_size: 1000
degrees: [2, 3]               # of the polynomials whose rate is set against the affine one's
pieces: [8, 16, 32, 64]
