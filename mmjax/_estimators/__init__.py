"""What the scikit-learn estimators share. They stay in `mmjax.estimators`, where their pickles look for them."""
