# A feeble Stillinger-Weber potential with the cutoff of water-0.pb, 5 A.
# epsilon sigma a lambda gamma cos(theta0) A B p q tol
X X X 0.001 0.5 10 1 1 -0.3 1 1 4 0 0
