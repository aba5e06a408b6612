# The paper's lemma, corollary and theorems, checked numerically.
version: 1
seed: 0
networks: 200                         # random networks for Lemma 1, eq. 7 and 8, and §2.5
cases: 5000                           # random cases for Theorem 1
pieces: [16, 32, 64, 128, 256, 512]   # h, for Theorem 2 and Corollary 1: even numbers
dimensions: [1, 2, 3, 16, 256]        # Theorem 3
units: 200000                         # Theorem 3: random sign units in each dimension
train_size: 120                       # Theorem 3: rows that the three machines are fitted to
