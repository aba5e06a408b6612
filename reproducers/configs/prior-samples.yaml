# Figures 1 and 3 of the paper, and Neal's limit. The paper's text gives none of these values.
version: 1
seed: 0
sigma_u: [5, 20, 100]             # Figure 1: standard deviations of the input weights
widths: [2, 10, 100, 10000]       # Figure 1: hidden units
draws: 2                          # Figure 1: functions in each panel
bias_ratio: 1                     # σ_a/σ_u, for the input biases
sigma_v: 1                        # output weights have the standard deviation σ_v/√h
sigma_b: 0.1                      # the output bias
sign_widths: [10, 100, 10000]     # the finite sign networks that are drawn
limit_units: [tanh, erf, sign, affine]  # Neal's limit; relu is available too
limit_widths: [4, 8, 16, 32, 64, 128]
limit_sigma_u: 5
samples: 30000                    # random draws behind each estimate
