"""The kernel × σ × λ table behind `usps`, `letters` and `compare`."""
