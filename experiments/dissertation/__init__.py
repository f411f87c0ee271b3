"""What only run_lexical.py needs: a shared space of vectors, and the tables of Dalli (2020)."""
