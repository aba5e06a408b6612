# The experiments that the paper argues for and does not run. docs/claims.md gives their methods.
version: 1
seed: 0
parts: [units, stuck, l1, influence, protocol, theta]
training:                     # shared by units and stuck
  runs: 16                    # paired seeds
  tasks: [wave, steps, bump, friedman, spiral, letters]
  optimizers: [lbfgs]         # or adam, which seldom settles at a fixed learning rate
  steps: 10000                # the cap on full-batch iterations
  budgets: [30, 100, 300, 1000, 3000]   # a run is also measured after these steps
  patience: 200               # a run has settled when its last so many losses
  tolerance: 0.01             # all lie within this share of the least of them
  learning_rate: 0.05         # Adam's
  train_size: 300             # rows of a synthetic target
  letters_train_size: 1000
  test_size: 2000
units:
  counts: [4, 16]
  letters_weight_decay: 0.1   # the synthetic targets have no noise, and get none
  floor: 1                    # a test error of at most this percentage counts as a fit
stuck:
  units: 8
  init_scales: [1, 10, 100]   # the smallest is the reference
  reference_steps: 300        # the goal is the median loss after these, plus the margin
  margin: 0.05                # of a constant predictor's loss
l1:
  runs: 10
  sizes: [8, 16, 32, 64]
influence:
  runs: 10
  dimensions: [1, 2, 4, 8, 16, 32, 64]
  widths: [0.125, 0.25, 0.5, 1, 2, 4]   # σ over the typical distance between examples
  weight_decay: 1e-3          # λ, for both kernels
  train_size: 100
  queries: 200
  least_percent: 10           # of the absolute weight, to count as using a group of examples
protocol:
  data_sets: [usps, letters]
  switches: [bias, blur, standardize]
  usps:                       # on the table's ten folds
    kernels: [sign, gaussian]
    sigmas: [1, 2]
    lambdas: [1e-3]
  letters:
    kernels: [sign, gaussian]
    sigmas: [4, 8]
    lambdas: [1e-9]
    runs: 3                   # the first of the table's splits
theta:
  data_sets: [usps, letters]
  letters_runs: 10            # USPS has the table's ten folds
