"""How each question is answered: the fit, the learners, the searches and the attacks."""
