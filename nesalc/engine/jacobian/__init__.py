"""Goals on two calls of one network that follow from its Jacobian: monotonicity and Lipschitz bounds."""
