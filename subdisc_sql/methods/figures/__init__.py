"""From a learner's draft to rules with counted figures."""
