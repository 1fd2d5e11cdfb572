# A bounded study: one epsilon covers all that the sites send; see docs/explanation/privacy.md.
extends: exact
arms: [local, exact]
privacy: {bounded: true, epsilon: 4, delta: 1.0e-5, secure_sum: true}
