# The paper's table for a file of your own.
version: 1
seed: 0                 # shuffles the rows
kernels: [sign, gaussian]
sigmas: null            # null: 1/8 to 2 times the typical distance between rows
lambdas: [1, 0.1, 1e-3, 1e-9]
runs: 10                # folds of the training rows
bias: true              # an unpenalised bias
theta: exact            # or paper, for eq. 20
standardize: true       # numeric columns only
test_share: 0.2         # the rows that are kept out of the folds
max_rows: 10000         # a larger table is subsampled
target: null            # null: the last column
task: null              # classification or regression; null: inferred
drop: []
categorical: []
group: null             # a column whose rows stay together, such as a subject
time: null              # a column of numbers or dates: validate and test on later rows
missing: []             # values that stand for an empty cell, such as -9999
